"""Machines that are paid for by the hour, whatever they serve."""

from dataclasses import dataclass

from inferslo.slo.matching import Match

HOURS_A_MONTH = 730
"""A twelfth of a year, as clouds reckon it."""


@dataclass(frozen=True, slots=True)
class Hardware:
    name: str
    usd_per_hour: float
    """All told: every machine, with storage, network and operating overhead."""
    match: Match = ()
    """The requests that it serves, as for an objective. If empty, those that have no other price."""
    count: int = 1
