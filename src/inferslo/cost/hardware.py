"""Machines that are paid for by the hour, whatever they serve."""

from msgspec import Struct

from inferslo.slo.matching import Match

HOURS_A_MONTH = 730
"""A twelfth of a year, as clouds reckon it."""


class Hardware(Struct, frozen=True):
    name: str
    usd_per_hour: float
    """All told: every machine, with storage, network and operating overhead."""
    match: Match = ()
    """The requests that it serves, as for an objective. If empty, those that have no other price."""
    count: int = 1
