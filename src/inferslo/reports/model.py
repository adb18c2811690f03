"""A report's content. The field names are the JSON keys, and None is unknown."""

import msgspec
from msgspec import Struct

from inferslo.reports.telemetry import Telemetry
from inferslo.slo.budget import State
from inferslo.slo.objective import Kind


class Percentiles(Struct):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Tokens(Struct):
    input: int | None
    output: int | None
    cached_input: int | None


class Cost(Struct):
    usd: float | None
    unpriced_requests: int


class Traffic(Struct, kw_only=True):
    """Totals cover every outcome, and percentiles the successful requests."""

    requests: int
    outcomes: dict[str, int]
    tokens: Tokens
    latency_seconds: Percentiles
    ttft_seconds: Percentiles
    tpot_seconds: Percentiles
    queue_wait_seconds: Percentiles

    def percentiles(self, measure: str) -> Percentiles:
        found: Percentiles = getattr(self, f"{measure}_seconds")
        return found


class Route(Traffic, kw_only=True):
    route: str | None
    model: str | None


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


class GroupResult(Result, kw_only=True):
    group: dict[str, str]


class ObjectiveResult(Result, kw_only=True):
    name: str
    kind: Kind
    target: float
    promise: str
    match: dict[str, list[str]]
    window: str | None
    window_start: str | None
    first_request_at: str | None
    counted_since: str | None
    """Set if the objective was added or redefined within its window."""
    unmeasured: dict[str, int]
    groups: list[GroupResult]

    @property
    def missed(self) -> bool:
        return any(result.state == "missed" for result in (self, *self.groups))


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
    telemetry: Telemetry | None = None


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
