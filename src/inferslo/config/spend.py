"""The `spend:` section: budgets of dollars or tokens."""

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from inferslo.config.base import Section, TimeZone, one_of
from inferslo.config.choices import GroupBy, Label, Name, Patterns, SeverityOrOff, as_match, unless_off
from inferslo.cost.hardware import Hardware
from inferslo.cost.spend.budget import MAX_THRESHOLDS, USUAL_THRESHOLDS, SpendBudget, Threshold, Unit
from inferslo.slo.alerts import Severity
from inferslo.slo.windows import Window

_AMOUNT = re.compile(
    r"(?P<before>\$|us\$|usd)?\s*(?P<number>(?:[1-9]\d{0,2}(?:[,_]\d{3}){1,5}|\d{1,18})(?:\.\d{1,12})?)\s*"
    r"(?P<size>[kmb]|thousand|million|billion)?\s*(?P<after>\$|usd|dollars?|tokens?)?",
    re.ASCII,
)
_SIZES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "b": 10**9, "billion": 10**9}


def _limit(value: object) -> tuple[float, Unit]:
    text = str(value).strip()
    parts = _AMOUNT.fullmatch(text.lower())
    in_tokens = parts is not None and (parts["after"] or "").startswith("token")
    if parts is None or (in_tokens and parts["before"]):
        raise ValueError("write US dollars or tokens, such as $500, $1,200.50, 500 USD or 50M tokens")
    if not (parts["before"] or parts["after"]):
        raise ValueError(f"{text} has no unit; write ${text} or {text} tokens")
    amount = Fraction(re.sub("[,_]", "", parts["number"])) * _SIZES.get(parts["size"], 1)
    if not amount:
        raise ValueError("a limit of zero is passed before any request; write a small one, such as $0.01")
    return float(amount), "tokens" if in_tokens else "usd"


def _level(value: object) -> float:
    """Unlike a target, it may be over 100%."""
    text = str(value).strip()
    number = text.removesuffix("%").strip()
    if not re.fullmatch(r"\d{1,6}(\.\d{1,4})?", number, re.ASCII) or not float(number):
        raise ValueError(f"{text} is not a share of the limit; write a percentage above zero, such as 80%")
    if not text.endswith("%") and float(number) > 1:
        raise ValueError(f"{text} has no unit; write {text}% if you mean a share of the limit")
    return float(Fraction(number) / (100 if text.endswith("%") else 1))


def _levels(value: object) -> object:
    if value == "off":
        return {}
    listed = value if isinstance(value, list | dict) else [value]
    if len(listed) > MAX_THRESHOLDS:
        raise ValueError(f"has {len(listed)} thresholds; keep at most {MAX_THRESHOLDS}")
    return value if isinstance(value, dict) else dict.fromkeys(map(str, listed), "ticket")


class BurnEntry(Section):
    severity: SeverityOrOff = "page"
    rate: float = Field(default=SpendBudget.burn_rate, ge=1, allow_inf_nan=False)
    """A runaway spends over this many times the even pace."""

    @model_validator(mode="before")
    @classmethod
    def _plain_rate_or_severity(cls, value: object) -> object:
        """A bare number is the rate, as under `burn` in an objective's tier."""
        if isinstance(value, dict):
            return value
        return {"rate" if str(value)[:1].isdigit() else "severity": value}


class SpendEntry(Section):
    name: Name
    """Its alerts carry this as `objective`."""
    limit: Annotated[tuple[float, Unit], BeforeValidator(_limit)]
    """Such as `$500`, `500 USD`, `$2k` or `50M tokens`. Each group has the whole limit."""
    period: Annotated[
        Literal["day", "week", "month"],
        BeforeValidator(one_of("a calendar period", ("day", "week", "month"))),
    ]
    timezone: TimeZone | None = None
    match: dict[Label, Patterns] = Field(default_factory=dict)
    group_by: GroupBy = ()
    thresholds: Annotated[
        dict[Annotated[float, BeforeValidator(_level)], Severity], BeforeValidator(_levels)
    ] = Field(default_factory=lambda: {each.share: each.severity for each in USUAL_THRESHOLDS})
    """Up to 8 shares. A list makes tickets, a mapping gives each a severity, and `off` has none."""
    forecast: SeverityOrOff = "ticket"
    burn: BurnEntry = Field(default_factory=BurnEntry)
    uncounted: SeverityOrOff = "ticket"

    def build(self, timezone: str, machines: Iterable[Hardware] = ()) -> SpendBudget:
        return SpendBudget(
            name=self.name,
            limit=self.limit[0],
            unit=self.limit[1],
            window=Window.of_calendar(self.period, self.timezone or timezone),
            match=as_match(self.match),
            group_by=tuple(dict.fromkeys(self.group_by)),
            thresholds=tuple(Threshold(*pair) for pair in sorted(self.thresholds.items())),
            forecast_severity=unless_off(self.forecast),
            burn_severity=unless_off(self.burn.severity),
            burn_rate=self.burn.rate,
            uncounted_severity=unless_off(self.uncounted),
        ).with_hardware(machines)
