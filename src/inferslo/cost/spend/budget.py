"""A spend budget: its limit, its period and what it covers."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from msgspec import Struct

from inferslo.cost.hardware import Hardware
from inferslo.records import Labels
from inferslo.slo.alerts import AlertKey, Severity
from inferslo.slo.matching import Match, covers
from inferslo.slo.windows import Span, Window
from inferslo.units import format_amount, format_share, format_usd

Unit = Literal["usd", "tokens"]

KIND = "spend"
BURN, FORECAST, UNCOUNTED = "burn", "forecast", "uncounted"
"""An alert's triggers, beside those of thresholds."""


class Threshold(Struct, frozen=True):
    share: float
    severity: Severity

    @property
    def trigger(self) -> str:
        return format_share(self.share, 6)


MAX_THRESHOLDS = 8
"""The fleet rules spell out a test for each."""
USUAL_THRESHOLDS = tuple(Threshold(share, "ticket") for share in (0.5, 0.8, 1.0))


@dataclass(frozen=True, kw_only=True)
class SpendBudget:
    name: str
    unit: Unit
    limit: float
    """For each group."""
    window: Window
    """A calendar one."""
    match: Match = ()
    group_by: tuple[str, ...] = ()
    thresholds: tuple[Threshold, ...] = USUAL_THRESHOLDS
    """The lowest first."""
    forecast_severity: Severity | None = "ticket"
    burn_severity: Severity | None = "page"
    burn_rate: float = 4.0
    """A runaway spends at least this many times faster than the limit, spread evenly, allows."""
    uncounted_severity: Severity | None = "ticket"
    hardware: tuple[tuple[Labels, Hardware], ...] = ()
    """The machines whose hours it includes, each with the group that pays."""

    @cached_property
    def definition(self) -> str:
        """Everything that decides what is counted. The ledger stores this text."""
        match = sorted((label, sorted(values)) for label, values in self.match)
        return json.dumps(
            {"unit": self.unit, "match": match, "group_by": self.group_by}, separators=(",", ":")
        )

    @property
    def period_name(self) -> str:
        zone = self.window.timezone
        return str(self.window) if zone == "UTC" else f"{self.window} in {zone}"

    def period(self, now: float) -> Span:
        period = self.window.period(now)
        assert period is not None
        return period

    def even_pace(self) -> float:
        """Return the amount a second that uses the limit up in a period of the usual length."""
        return self.limit / self.window.seconds

    def hardware_usd_per_minute(self, group: Labels) -> float:
        return sum(machine.usd_per_hour for payer, machine in self.hardware if payer == group) / 60

    def with_hardware(self, machines: Iterable[Hardware]) -> "SpendBudget":
        """Include the machines that serve this budget's requests only. An hour cannot be split exactly."""
        paid = ((self.payer(machine), machine) for machine in machines)
        return replace(self, hardware=tuple((group, machine) for group, machine in paid if group is not None))

    def payer(self, machine: Hardware) -> Labels | None:
        """Return the group that pays for a machine, or None if this budget does not."""
        if self.unit != "usd" or not covers(self.match, machine.match):
            return None
        served = dict(machine.match)
        group = tuple((label, exact_value(served.get(label, ()))) for label in self.group_by)
        return group if all(value for _, value in group) else None


def exact_value(patterns: tuple[str, ...]) -> str:
    """Return the only value that fits, or "" if there may be several."""
    return patterns[0] if len(patterns) == 1 and "*" not in patterns[0] else ""


def is_threshold(key: AlertKey) -> bool:
    return key.kind == KIND and re.fullmatch(r"\d[\d,]*(\.\d+)?%", key.trigger or "", re.ASCII) is not None


def spell(amount: float, unit: Unit) -> str:
    return format_usd(amount).removesuffix(".00") if unit == "usd" else f"{format_amount(amount)} tokens"
