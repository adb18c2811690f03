"""What the ledger remembers of the configuration, so that it can be reported on by itself."""

from dataclasses import dataclass, replace

from msgspec import json

from inferslo.config.schema import Config
from inferslo.cost.hardware import Hardware
from inferslo.cost.spend.budget import SpendBudget
from inferslo.ledger.store import Ledger
from inferslo.slo.objective import Objective

_KEY = "profile"


@dataclass(frozen=True, slots=True)
class Profile:
    service: str
    instance: str
    """Names this agent in alerts. It is chosen once, so that a replaced pod keeps its alerts."""
    objectives: tuple[Objective, ...]
    counted_since: dict[str, float | None]
    """By definition, when its unbroken count began; None if with the ledger."""
    timezone: str = "UTC"
    hardware: tuple[Hardware, ...] = ()
    spend: tuple[SpendBudget, ...] = ()

    @classmethod
    def of(cls, config: Config) -> "Profile":
        zone = config.timezone or "UTC"
        return cls(
            config.service, "", config.objectives, {}, zone, config.cost.machines, config.spend_budgets
        )


def read_profile(ledger: Ledger) -> Profile | None:
    stored = ledger.kv.get(_KEY)
    return None if stored is None else json.decode(stored, type=Profile)


def store_profile(ledger: Ledger, profile: Profile) -> None:
    ledger.kv.set(_KEY, json.encode(profile))


def has_profile(ledger: Ledger) -> bool:
    return ledger.kv.get(_KEY) is not None


def update_profile(ledger: Ledger, config: Config, now: float) -> Profile:
    before, profile = read_profile(ledger), Profile.of(config)
    since = {
        o.definition: before.counted_since.get(o.definition, now) if before else None
        for o in profile.objectives
    }
    instance = before.instance if before else config.default_instance
    profile = replace(profile, instance=instance, counted_since=since)
    store_profile(ledger, profile)
    return profile
