"""A load test's result. The field names are the JSON keys, and None is unknown."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["met", "missed", "too_few", "unfinished"]


class Spread(Struct):
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Alone(Struct, kw_only=True):
    """One request, with no other in flight."""

    outcome: str
    latency_seconds: float | None
    ttft_seconds: float | None
    input_tokens: float | None
    output_tokens: float | None


class Judged(Struct, kw_only=True):
    name: str
    target: float
    promise: str
    verdict: Verdict | Literal["no_data"]
    good: int
    total: int
    requests_needed: int
    """With fewer, the target allows no bad request at all, so meeting it proves little."""


class Generator(Struct, kw_only=True):
    fell_behind: bool
    max_lag_seconds: float
    held_requests: int


class Throughput(Struct, kw_only=True):
    """Token figures are of successful requests."""

    requests_per_second: float
    """As they really arrived."""
    goodput_per_second: float
    input_tokens_per_second: float | None
    output_tokens_per_second: float | None
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    mean_in_flight: float


class StepResult(Throughput, kw_only=True):
    name: str
    rate: float | None
    speed: float | None
    concurrency: int | None
    started_at: str
    elapsed_seconds: float
    requests: int
    outcomes: dict[str, int]
    latency_seconds: Spread
    ttft_seconds: Spread
    tpot_seconds: Spread
    verdict: Verdict
    objectives: list[Judged]
    queue_growing: bool
    generator: Generator
    notes: list[str]


class Capacity(Struct, kw_only=True):
    result: Literal["found", "all_met", "none_met", "unknown"]
    summary: str
    step: str | None = None
    """The name of the highest step that met the objectives, with none below it that missed them."""
    throughput: Throughput | None = None
    limited_by: list[str] = []
    caveats: list[str] = []


class LoadTest(Struct, kw_only=True):
    endpoint: str
    """Its host and port only, since the rest of a URL may be secret."""
    kind: str
    model: str | None
    stream: bool
    seed: int
    request_log: str
    interrupted: bool
    cold: Alone | None
    warm: Alone | None
    steps: list[StepResult]
    capacity: Capacity
