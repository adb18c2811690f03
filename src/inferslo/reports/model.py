"""A report's content. The field names are the JSON keys, and None is unknown."""

import msgspec
from msgspec import Struct

from inferslo.reports.cost import Cost
from inferslo.reports.spend import SpendResult
from inferslo.reports.telemetry import Telemetry
from inferslo.slo.budget import State
from inferslo.slo.objective import FAILURES, Kind


class Percentiles(Struct):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Tokens(Struct):
    input: int | None
    output: int | None
    cached_input: int | None


class Traffic(Struct, kw_only=True):
    """Totals cover every outcome, and percentiles the successful requests."""

    requests: int
    outcomes: dict[str, int]
    tokens: Tokens
    latency_seconds: Percentiles
    ttft_seconds: Percentiles
    tpot_seconds: Percentiles
    queue_wait_seconds: Percentiles

    @property
    def failed(self) -> int:
        return sum(self.outcomes[outcome.word] for outcome in FAILURES)

    def percentiles(self, measure: str) -> Percentiles:
        found: Percentiles = getattr(self, f"{measure}_seconds")
        return found


class Route(Traffic, kw_only=True):
    route: str | None
    model: str | None


class Deployment(Struct, kw_only=True):
    """Where attempts were sent. One that failed spends no budget if its call went on to succeed."""

    provider: str | None
    model: str | None
    deployment: str | None
    attempts: int
    failed: int
    outcomes: dict[str, int]


class Excluded(Struct):
    good: int
    total: int


class Result(Struct, kw_only=True):
    state: State
    good: int
    total: int
    attainment: float | None
    budget_remaining: float | None
    exhausted_in_seconds: float | None
    excluded: Excluded
    blind_requests: int = 0
    """Left out of `total`, since their source could not have shown them bad."""
    reason: str | None = None
    """Why those could not be judged, and the fix."""


class GroupResult(Result, kw_only=True):
    group: dict[str, str]


class BudgetPoint(Struct, kw_only=True):
    """An objective from the start of its window up to `at`."""

    at: str
    good: int
    total: int
    budget_remaining: float
    """Of the budget that all the window's requests allow: it starts at 1 and ends at the objective's."""


class ObjectiveResult(Result, kw_only=True):
    name: str
    kind: Kind
    target: float
    promise: str
    match: dict[str, list[str]]
    window: str | None
    window_start: str | None
    window_covered: float | None = None
    """The share of the window, or of the chosen period, that there is data for."""
    first_request_at: str | None
    counted_since: str | None
    """Set if the objective was added or redefined within its window."""
    unmeasured: dict[str, int]
    limits_seconds: dict[str, float] = {}
    """By measure, those that do not grow with token counts."""
    groups: list[GroupResult]
    burn_down: list[BudgetPoint] = []

    @property
    def missed(self) -> bool:
        return any(result.state == "missed" for result in (self, *self.groups))


class Period(Struct, kw_only=True):
    """What the totals cover."""

    name: str
    """Such as "November 2026" or "the last 30 days"."""
    start: str
    end: str
    """The first instant that it does not hold. One that is still running ends now."""
    timezone: str
    """In which to show times to people."""
    chosen: bool = False
    """Whether it was asked for, so that objectives are judged over it instead of their own windows."""


class Step(Struct, kw_only=True):
    """One point of the charts. Steps are in order, and those without a request are there too."""

    start: str
    end: str
    requests: int
    failed: int
    latency_seconds: Percentiles
    ttft_seconds: Percentiles
    cost_usd: float | None


class Incident(Struct, kw_only=True):
    kind: str
    severity: str
    objective: str | None
    group: dict[str, str] | None
    """None as well where several groups were hit together."""
    started_at: str
    """When the incident began, which is before any alert could know."""
    alerted_at: str | None = None
    """None where the agent read its requests too late to alert."""
    ended_at: str | None
    summary: str
    cause: str | None
    diagnosis: str | None
    bad_requests: int | None
    budget_spent: float | None
    """The share of the objective's budget that those requests took."""


class Mode(Struct, kw_only=True):
    """One period in which an action was advised."""

    action: str
    cause: str
    title: str
    started_at: str
    ended_at: str | None


class Degraded(Struct, kw_only=True):
    served_seconds: float
    """The minutes in which some request was served degraded."""
    advised_seconds: float | None
    modes: list[Mode]


class Gap(Struct, kw_only=True):
    start: str
    end: str


class BlindSpot(Struct, kw_only=True):
    """Something that one source cannot see."""

    source: str
    hides: str
    reason: str
    fix: str
    requests: int


class Completeness(Struct, kw_only=True):
    """How far the figures can be trusted. Each objective has its own `excluded` and `unmeasured`."""

    lines_read: float | None
    """Requests, as a share of requests and rejected lines."""
    period_covered: float | None
    """The share of the period that lies after the first request ever seen and outside `gaps`."""
    covered: Gap | None = None
    """The part of the period from where the data begins to where it ends."""
    retained_from: str | None = None
    """Where a fleet's Prometheus begins, if that is within the period and the agents are older."""
    gaps: list[Gap]
    """Silences too long to be chance at this service's usual traffic."""
    undated_requests: int
    folded_requests: int
    """Counted under `other`, beyond the limit on routes and models."""
    source_gaps: int | None = None
    """How often an agent found that lines were gone before it had read them. None from logs."""
    breakdown: Gap | None = None
    """What routes and percentiles cover, if whole hours or days make that more than the period."""
    blind_spots: list[BlindSpot] = []


class EarlierObjective(Result, kw_only=True):
    name: str


class Previous(Traffic, kw_only=True):
    """The period before, of the same kind."""

    period: Period
    first_request_at: str | None = None
    """Long after the period's start if counting began within it, which makes totals hard to compare."""
    cost_usd: float | None
    objectives: list[EarlierObjective]
    incidents: int | None


class Report(Traffic, kw_only=True):
    service: str
    at: str | None
    """Where the windows end."""
    first_request_at: str | None
    rejected_lines: int
    degraded_requests: int | None = None
    probes_among_requests: int | None = None
    """At most so many of `requests` are the agent's probes, which their server's log cannot tell apart."""
    cost: Cost
    objectives: list[ObjectiveResult]
    routes: list[Route]
    deployments: list[Deployment] = []
    """From the lines that have a call id. Those with the most failures come first."""
    telemetry: Telemetry | None = None
    spend: list[SpendResult] = []
    period: Period | None = None
    """None, like what follows, where the source cannot tell."""
    steps: list[Step] | None = None
    incidents: list[Incident] | None = None
    degraded: Degraded | None = None
    completeness: Completeness | None = None
    previous: Previous | None = None


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
