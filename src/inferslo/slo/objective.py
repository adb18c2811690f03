"""What a service promises."""

import json
from dataclasses import astuple, dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Literal

from msgspec import Struct

from inferslo.records import Outcome
from inferslo.slo.alerts import Severity
from inferslo.slo.matching import Match
from inferslo.slo.windows import Maintenance, Window
from inferslo.units import format_window

Kind = Literal["availability", "latency", "goodput"]

FAILURES = (Outcome.TIMEOUT, Outcome.OOM, Outcome.OVERLOADED, Outcome.ERROR)


@dataclass(frozen=True, slots=True)
class Limit:
    """The most that one measure may be, inclusive. It may grow with the request's token counts."""

    measure: str
    seconds: float
    seconds_per_input_token: float = 0.0
    seconds_per_output_token: float = 0.0

    @property
    def grows(self) -> bool:
        return bool(self.seconds_per_input_token or self.seconds_per_output_token)

    def __str__(self) -> str:
        parts = [format_window(self.seconds)]
        if self.seconds_per_input_token:
            parts.append(f"{format_window(self.seconds_per_input_token)} per input token")
        if self.seconds_per_output_token:
            parts.append(f"{format_window(self.seconds_per_output_token)} per output token")
        return f"{self.measure} within {' + '.join(parts)}"


class Tier(Struct, frozen=True):
    """Alert when both windows burn faster than `burn`, and the long one holds `min_bad` bad requests."""

    severity: Severity
    long_seconds: int
    short_seconds: int
    burn: float
    min_bad: int = 1


@dataclass(frozen=True, kw_only=True)
class Objective:
    name: str
    kind: Kind
    target: float
    window: Window = field(default_factory=Window)
    limits: tuple[Limit, ...] = ()
    match: Match = ()
    """Each label must have one of its values, in which `*` stands for any text."""
    group_by: tuple[str, ...] = ()
    bad_outcomes: tuple[Outcome, ...] = FAILURES
    maintenance: tuple[Maintenance, ...] = ()
    alerts: Literal["auto", "workbook", "off"] | tuple[Tier, ...] = "auto"
    synthetic: bool = False
    """Whether it judges the agent's probes instead of real traffic."""

    @cached_property
    def allowance(self) -> Fraction:
        """The share of requests that may be bad: exactly 1/1000 for 99.9%, which a float is not."""
        return 1 - Fraction(repr(self.target))

    @cached_property
    def definition(self) -> str:
        """Everything that decides which requests are good. Equal definitions share one count.

        The ledger stores this text, so an objective that does not use a new setting must keep its text.
        """
        return json.dumps(
            {
                "kind": self.kind,
                "limits": sorted((limit.measure, *map(float, astuple(limit)[1:])) for limit in self.limits),
                "match": sorted((label, sorted(values)) for label, values in self.match),
                "group_by": self.group_by,
                "bad": sorted(outcome.word for outcome in self.bad_outcomes if self.kind != "latency"),
                "synthetic": self.synthetic,
            },
            separators=(",", ":"),
        )

    @property
    def promise(self) -> str:
        """What a good request is, in words: `succeed, with ttft within 800ms`."""
        limits = " and ".join(map(str, self.limits))
        words = {"availability": "succeed", "latency": f"have {limits}", "goodput": f"succeed with {limits}"}
        return words[self.kind]
