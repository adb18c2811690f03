"""Entries of `objectives:`."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from inferslo.config.base import (
    OutcomeWord,
    Seconds,
    Section,
    Share,
    TimeZone,
    WholeMinutes,
    as_list,
    one_of,
    suggest,
)
from inferslo.config.choices import GroupBy, Label, Name, Patterns, as_match
from inferslo.config.maintenance import MaintenanceEntry
from inferslo.records import MEASURES, Outcome
from inferslo.slo.alerts import Severity
from inferslo.slo.objective import FAILURES, Kind, Limit, Objective, Tier
from inferslo.slo.windows import Calendar, Window
from inferslo.units import DAY, HOUR, MINUTE, parse_duration

Policy = Literal["auto", "workbook", "off"]

RETENTION_SECONDS = 400 * DAY


def _window(value: object) -> str | int:
    text = str(value).lower()
    if text in get_args(Calendar):
        return text
    try:
        seconds = parse_duration(text)
    except ValueError:
        raise ValueError("write a duration such as 30d, or day, week, month or quarter") from None
    if not HOUR <= seconds <= RETENTION_SECONDS or seconds % MINUTE:
        raise ValueError("must be whole minutes from 1h to 400d; write 30d, for example")
    return int(seconds)


Measure = Annotated[str, AfterValidator(one_of("a measure", MEASURES))]


class LimitEntry(Section):
    base: Seconds = 0.0
    """A plain duration, as in `ttft: 800ms`, sets only this."""
    per_input_token: Seconds = 0.0
    per_output_token: Seconds = 0.0

    @model_validator(mode="before")
    @classmethod
    def _plain_duration(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"base": value}

    @model_validator(mode="after")
    def _above_zero(self) -> Self:
        if not (self.base or self.per_input_token or self.per_output_token):
            raise ValueError("no request can meet a limit of zero; write one such as 3s")
        return self


class TierEntry(Section):
    severity: Severity = "page"
    long: WholeMinutes
    short: WholeMinutes
    burn: float = Field(gt=0, allow_inf_nan=False)
    """The burn rate that both windows must exceed."""
    min_bad: int = Field(default=1, ge=1)
    """The fewest bad requests that the long window must hold."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.short > self.long:
            raise ValueError("short is longer than long; swap them")
        if self.long > 7 * DAY:
            raise ValueError("long may be at most 7d; shorten it")
        return self


class ObjectiveEntry(Section):
    name: Name
    kind: Kind
    target: Share
    """The share of requests that must be good, below 100%."""
    window: Annotated[Calendar | int, BeforeValidator(_window)] = 30 * DAY
    """Rolling, from 1h to 400d, or a calendar period."""
    timezone: TimeZone | None = None
    """For a calendar window. By default the file's."""
    limits: dict[Measure, LimitEntry] = Field(default_factory=dict)
    """For `latency` and `goodput`: any of `latency`, `ttft`, `tpot` and `queue_wait`."""
    match: dict[Label, Patterns] = Field(default_factory=dict)
    """Labels and their allowed values. By default every request."""
    group_by: GroupBy = ()
    """Labels whose every combination gets its own budget and alerts."""
    bad_outcomes: Annotated[tuple[OutcomeWord, ...], BeforeValidator(as_list), Field(min_length=1)] = FAILURES
    """For `availability` and `goodput`. Other failures are not counted."""
    maintenance: tuple[MaintenanceEntry, ...] = ()
    """On top of the file's own."""
    alerts: tuple[TierEntry, ...] | Policy = "auto"
    """A policy, or a list of tiers."""
    traffic: Literal["real", "probes"] = "real"

    @field_validator("target")
    @classmethod
    def _leaves_a_budget(cls, target: float) -> float:
        if target >= 1:
            raise ValueError("100% leaves no error budget to burn; write a lower target, such as 99.9%")
        if target > 0.9999999:
            raise ValueError("this leaves too small a budget to measure; write at most 99.99999%")
        return target

    @field_validator("bad_outcomes")
    @classmethod
    def _ok_is_good(cls, outcomes: tuple[Outcome, ...]) -> tuple[Outcome, ...]:
        if Outcome.OK in outcomes:
            raise ValueError("ok cannot be bad; remove it, and remap statuses on the source instead")
        return tuple(sorted(set(outcomes)))

    @field_validator("alerts", mode="before")
    @classmethod
    def _known_policy(cls, value: object) -> object:
        if not isinstance(value, list) and value not in get_args(Policy):
            raise ValueError(f"must be a policy or a list of tiers; {suggest(str(value), get_args(Policy))}")
        return value

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind == "availability" and self.limits:
            raise ValueError("an availability objective takes no limits; remove them, or use kind: goodput")
        if self.kind != "availability" and not self.limits:
            raise ValueError(
                f"a {self.kind} objective needs limits; add, for example, limits: {{latency: 3s}}"
            )
        if self.kind == "latency" and "bad_outcomes" in self.model_fields_set:
            raise ValueError("a latency objective takes no bad_outcomes; remove them, or use kind: goodput")
        return self

    def build(self, default_timezone: str, shared: tuple[MaintenanceEntry, ...]) -> Objective:
        timezone = self.timezone or default_timezone
        window = self.window
        return Objective(
            name=self.name,
            kind=self.kind,
            target=self.target,
            window=Window(window) if isinstance(window, int) else Window.of_calendar(window, timezone),
            limits=tuple(
                Limit(measure, limit.base, limit.per_input_token, limit.per_output_token)
                for measure, limit in self.limits.items()
            ),
            match=as_match(self.match),
            group_by=tuple(dict.fromkeys(self.group_by)),
            bad_outcomes=self.bad_outcomes,
            maintenance=(
                *(entry.build(default_timezone) for entry in shared),
                *(entry.build(timezone) for entry in self.maintenance),
            ),
            alerts=self.alerts if isinstance(self.alerts, str) else tuple(map(_tier, self.alerts)),
            synthetic=self.traffic == "probes",
        )


def _tier(entry: TierEntry) -> Tier:
    return Tier(entry.severity, int(entry.long), int(entry.short), entry.burn, entry.min_bad)


DEFAULT_OBJECTIVES = (
    Objective(name="availability", kind="availability", target=0.999),
    Objective(name="latency", kind="latency", target=0.95, limits=(Limit("latency", 3.0),)),
)

# Probes that keep failing page as `hung`. A page from their budget as well would wake someone twice.
PROBE_OBJECTIVE = Objective(
    name="probes",
    kind="availability",
    target=0.99,
    group_by=("route",),
    alerts=(Tier("ticket", DAY, 2 * HOUR, 3, min_bad=30),),
    synthetic=True,
)
