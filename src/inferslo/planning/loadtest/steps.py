"""The load that a test applies, step by step, and the bounds on all of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inferslo.errors import UsageError
from inferslo.planning.loadtest.arrivals import poisson_arrivals


class Size(NamedTuple):
    input_tokens: int
    output_tokens: int


class Arrival(NamedTuple):
    offset_seconds: float
    size: Size


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One of `rate`, `speed` and `concurrency` is set. With the last, each reply starts a request."""

    seconds: float
    arrivals: Sequence[Arrival] = ()
    rate: float | None = None
    speed: float | None = None
    concurrency: int | None = None

    @property
    def name(self) -> str:
        if self.concurrency:
            return f"concurrency {self.concurrency}"
        return f"rate {self.rate:g}" if self.rate else f"speed {self.speed:g}"


@dataclass(frozen=True, slots=True)
class Bounds:
    """Requests and tokens are for all the steps together."""

    in_flight: int
    requests: int
    tokens: int

    def passed(self, requests: float, tokens: float) -> str | None:
        """Return the flag whose limit this much load would exceed, if any."""
        if requests > self.requests:
            return f"--max-requests ({self.requests:,})"
        return f"--max-total-tokens ({self.tokens:,})" if tokens > self.tokens else None

    def check(self, requests: float, tokens: float) -> None:
        if bound := self.passed(requests, tokens):
            raise UsageError(
                f"about {requests:,.0f} requests and {tokens:,.0f} tokens would pass {bound}; "
                "shorten --duration, lower the load, or raise that bound"
            )


def rate_steps(rates: Sequence[float], seconds: float, size: Size, seed: int, bounds: Bounds) -> list[Step]:
    expected = sum(rates) * seconds
    bounds.check(expected, expected * sum(size))
    steps = []
    for rate in rates:
        # A rate's arrivals do not depend on which other rates are run with it.
        offsets = poisson_arrivals(rate, seconds, f"{seed}/{rate:g}")
        steps.append(Step(seconds=seconds, rate=rate, arrivals=[Arrival(offset, size) for offset in offsets]))
    return steps


def concurrency_steps(counts: Sequence[int], seconds: float, bounds: Bounds) -> list[Step]:
    if max(counts) > bounds.in_flight:
        raise UsageError(
            f"--concurrency {max(counts)} is above --max-in-flight ({bounds.in_flight}); raise that"
        )
    return [Step(seconds=seconds, concurrency=count) for count in counts]
