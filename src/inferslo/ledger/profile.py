"""What the ledger remembers of the configuration, so that it can be reported on by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import json

from inferslo.ledger.store import Ledger
from inferslo.slo.objective import Objective

_NOTE = "profile"


@dataclass(frozen=True, slots=True)
class Profile:
    service: str
    instance: str
    """Names this agent in alerts. It is chosen once, so that a replaced pod keeps its alerts."""
    objectives: tuple[Objective, ...]
    counted_since: dict[str, float | None]
    """By definition, when its unbroken count began; None if with the ledger."""


def read_profile(ledger: Ledger) -> Profile | None:
    stored = ledger.note(_NOTE)
    return None if stored is None else json.decode(stored, type=Profile)


def update_profile(
    ledger: Ledger, service: str, instance: str, objectives: Sequence[Objective], now: float
) -> Profile:
    before = read_profile(ledger)
    since = {
        o.definition: before.counted_since.get(o.definition, now) if before else None for o in objectives
    }
    profile = Profile(service, before.instance if before else instance, tuple(objectives), since)
    ledger.set_note(_NOTE, json.encode(profile))
    return profile
