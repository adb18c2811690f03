"""A plan. The field names are the JSON keys, and None is unknown."""

import math
from typing import Literal

from msgspec import Struct

from inferslo.planning.placement.scenario import Origin, Place

Choice = Literal["api", "gpu", "cpu", "hybrid"]
Verdict = Literal["likely", "uncertain", "unlikely", "unknown"]


class Figure(Struct):
    """Something that the plan rests on."""

    name: str
    value: float | str | None
    origin: Origin | None
    note: str | None = None


class Factor(Struct):
    value: float
    unit: str


class Item(Struct):
    """One line of a month's bill: `usd` is the product of its factors, to the cent."""

    name: str
    factors: list[Factor]
    usd: float

    @classmethod
    def of(cls, name: str, *factors: Factor) -> "Item":
        return cls(name, list(factors), round(math.prod(factor.value for factor in factors), 2))


class Latency(Struct):
    verdict: Verdict
    p95_seconds: float | None
    origin: Origin | None
    reason: str


class Pool(Struct, kw_only=True):
    """Machines of one kind."""

    machine: str
    kind: Literal["gpu", "cpu"]
    usd_per_hour: float
    price_origin: Origin
    peak_requests_per_second: float
    input_tokens: float | None
    output_tokens: float | None
    input_tokens_per_second: float | None
    output_tokens_per_second: float | None
    capacity_requests_per_second: float
    """Of one replica."""
    capacity_origin: Origin
    target_utilization: float
    spares: int
    replicas: int
    """Spares included."""
    mean_utilization: float
    """Over the hours that are paid for."""
    usd_per_request_at_capacity: float


class Placed(Struct):
    route: str
    place: Place


class Option(Struct, kw_only=True):
    name: Choice
    usd_per_month: float | None = None
    usd_per_thousand_requests: float | None = None
    ruled_out: str | None = None
    """Why it cannot be the answer, whatever it costs."""
    p95: Latency | None = None
    items: list[Item] = []
    pools: list[Pool] = []
    routes: list[Placed] = []


class Point(Struct):
    requests_per_day: float
    api_usd: float | None
    gpu_usd: float | None
    cpu_usd: float | None


class BreakEven(Struct, kw_only=True):
    """The least volume at which this option costs no more than the API. None if there is none."""

    option: Literal["gpu", "cpu"]
    requests_per_day: float | None
    tokens_per_day: float | None
    usd_per_month: float | None
    api_usd_per_request: float
    usd_per_request_at_scale: float
    """With so many machines that spares and engineering no longer count, but headroom and idle hours do."""
    same_bill_requests_per_day: float | None
    """Where the API's bill reaches this option's present one, even if its machines could not carry that."""


class Flip(Struct, kw_only=True):
    assumption: str
    now: float | str
    flips_at: float | str
    recommendation: Choice


class IdleGpu(Struct, kw_only=True):
    name: str
    mean_utilization: float
    origin: Literal["measured", "calculated"]


class RuleOfThumb(Struct):
    rule: str
    favours: Choice | None
    applies: bool


class Volume(Struct, kw_only=True):
    requests_per_day: float
    requests_per_month: float
    tokens_per_day: float | None


class RouteLoad(Struct, kw_only=True):
    route: str
    requests_per_month: float
    input_tokens: float | None
    output_tokens: float | None
    cached_share: float
    api_model: str | None
    workload: Literal["interactive", "batch"]
    third_parties: Literal["allowed", "banned"]


class Plan(Struct, kw_only=True):
    recommendation: Choice | None
    cannot_conclude: list[str]
    caveats: list[str]
    catalogue_date: str
    volume: Volume | None
    routes: list[RouteLoad]
    figures: list[Figure]
    options: list[Option]
    break_even: list[BreakEven]
    curve: list[Point]
    flips: list[Flip]
    idle_gpus: list[IdleGpu]
    rules_of_thumb: list[RuleOfThumb]
