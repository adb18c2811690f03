"""Everything that a plan is computed from."""

from dataclasses import dataclass, replace
from typing import Literal

from inferslo.cost.hardware import HOURS_A_MONTH
from inferslo.units import HOUR

Origin = Literal["measured", "stated", "listed", "assumed"]
"""`listed` is a vendor's published price."""
Place = Literal["api", "gpu", "cpu"]

DAYS_A_MONTH = HOURS_A_MONTH / 24


def rounded(value: float, digits: int = 4) -> float:
    """Figures are rounded before they are used, so that each total follows from what is printed."""
    return float(f"{value:.{digits}g}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiPrice:
    """In dollars: a million tokens of each kind, and each request."""

    name: str
    origin: Origin
    input: float = 0.0
    cached_input: float = 0.0
    output: float = 0.0
    request: float = 0.0

    def times(self, factor: float) -> "ApiPrice":
        rates = (self.input, self.cached_input, self.output, self.request)
        fresh, cached, output, request = (rate * factor for rate in rates)
        return replace(self, input=fresh, cached_input=cached, output=output, request=request)


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    name: str
    rate: float
    """Requests a second, during the hours that have traffic."""
    input_tokens: float | None
    output_tokens: float | None
    price: ApiPrice | None
    cached_share: float = 0.0
    batch: bool = False
    private: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """A p95 latency that was seen."""

    p95_seconds: float
    source: str
    input_tokens: float | None = None
    output_tokens: float | None = None
    load: float = 1.0
    """The share of a machine's capacity that was in use."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    """One replica. Its speeds are for the whole machine and the planned model."""

    name: str
    kind: Literal["gpu", "cpu"]
    usd_per_hour: float | None
    price_origin: Origin
    input_tokens_per_second: float
    output_tokens_per_second: float
    requests_per_second: float | None = None
    """If known, it stands for requests of any size."""
    speed_origin: Origin = "assumed"
    fastest: float = 1.0
    """How many times faster the top of the catalogue's range is."""
    fits: bool = True
    """Whether the model fits in its memory."""
    evidence: Evidence | None = None

    def token_seconds(self, input_tokens: float | None, output_tokens: float | None) -> float | None:
        """Return how long the machine spends reading one request's prompt and writing its reply."""
        if input_tokens is None or output_tokens is None:
            return None
        reading = input_tokens / self.input_tokens_per_second
        return reading + output_tokens / self.output_tokens_per_second or None

    def capacity(self, input_tokens: float | None, output_tokens: float | None) -> float | None:
        """Return the requests a second that it can serve."""
        seconds = self.token_seconds(input_tokens, output_tokens)
        return self.requests_per_second or (seconds and rounded(1 / seconds))

    def faster(self, factor: float) -> "Machine":
        return replace(
            self,
            input_tokens_per_second=rounded(self.input_tokens_per_second * factor),
            output_tokens_per_second=rounded(self.output_tokens_per_second * factor),
            requests_per_second=self.requests_per_second and self.requests_per_second * factor,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    routes: tuple[Route, ...]
    volume_known: bool
    """If not, the routes' rates only give their proportions."""
    hours_per_day: float
    burst_factor: float
    p95_seconds: float | None
    api_evidence: Evidence | None
    api_discount: float
    machines: tuple[Machine, ...]
    model_billions: float
    utilization: float
    spares: int
    always_on: bool
    discount: float
    engineering_hours: float
    engineering_usd_per_hour: float
    size_spread: float
    """How many times the mean request's work the 95th percentile's is."""
    patience_seconds: float
    """With no target, the longest that an interactive request may take on a CPU."""

    @property
    def rate(self) -> float:
        return sum(route.rate for route in self.routes)

    @property
    def requests_per_day(self) -> float:
        return self.rate * self.hours_per_day * HOUR

    @property
    def tokens_per_day(self) -> float | None:
        read, written = mean_sizes([(route, route.rate) for route in self.routes])
        return None if read is None or written is None else self.requests_per_day * (read + written)

    def requests_per_month(self, route: Route) -> float:
        return route.rate * self.hours_per_day * HOUR * DAYS_A_MONTH

    def at(self, requests_per_day: float) -> "Scenario":
        """Return the same traffic at another volume."""
        factor = requests_per_day / self.requests_per_day
        return replace(self, routes=tuple(replace(r, rate=r.rate * factor) for r in self.routes))


def mean_sizes(weighted: list[tuple[Route, float]]) -> tuple[float | None, float | None]:
    """Return the mean input and output tokens. Each is unknown if any route's is."""
    total = sum(weight for _, weight in weighted)

    def mean(sizes: list[float | None]) -> float | None:
        if None in sizes:
            return None
        if len(set(sizes)) == 1:
            return sizes[0]
        return rounded(sum((size or 0) * w for size, (_, w) in zip(sizes, weighted, strict=True)) / total, 5)

    return mean([r.input_tokens for r, _ in weighted]), mean([r.output_tokens for r, _ in weighted])
