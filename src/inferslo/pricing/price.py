"""The arithmetic of a price by the token, on whole columns."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from inferslo.records import Floats, Mask
from inferslo.units import DAY


class Tier(Struct, frozen=True):
    """Rates for the whole of a request whose prompt is longer than `above_input_tokens`."""

    above_input_tokens: int
    input_per_million: float
    output_per_million: float
    cached_input_per_million: float


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars."""

    provider: str | None
    model: str | None
    input_per_million: float
    output_per_million: float
    cached_input_per_million: float
    """The same as for input where there is no discount."""
    per_request: float = 0.0
    tiers: tuple[Tier, ...] = ()
    """In rising order."""

    def usd(self, inputs: ArrayLike, outputs: ArrayLike, cached: ArrayLike = 0.0) -> Floats:
        """Return each request's cost: NaN where a count that is charged for is unknown.

        Cached tokens are part of `inputs`, and unknown ones are taken as none. Where there are more of
        them than input tokens, the log must have counted them apart, as Anthropic's API does.
        """
        inputs, outputs = np.asarray(inputs, dtype=np.float64), np.asarray(outputs, dtype=np.float64)
        cached = np.fmax(np.asarray(cached, dtype=np.float64), 0.0)
        fresh = np.where(cached > inputs, inputs, inputs - cached)
        usd = _charge(self, fresh, outputs, cached)
        for tier in self.tiers:
            if (long := fresh + cached > tier.above_input_tokens).any():
                usd = np.where(long, _charge(tier, fresh, outputs, cached), usd)
        return usd + self.per_request

    def times(self, factor: float) -> "Price":
        def scaled(rates: "Price | Tier") -> tuple[float, float, float]:
            each = (rates.input_per_million, rates.output_per_million, rates.cached_input_per_million)
            return each[0] * factor, each[1] * factor, each[2] * factor

        tiers = tuple(Tier(tier.above_input_tokens, *scaled(tier)) for tier in self.tiers)
        return replace(
            Price(self.provider, self.model, *scaled(self)),
            per_request=self.per_request * factor,
            tiers=tiers,
        )


class When(Struct, frozen=True):
    since: float = -np.inf
    daily: tuple[float, float] = (0, DAY)
    """From and until which second of the UTC day. It may pass midnight."""

    def holds(self, ts: Floats) -> Mask:
        holds = ts >= self.since
        if self.daily != (0, DAY):
            (start, stop), second = self.daily, ts % DAY
            after, before = second >= start, second < stop
            holds &= after | before if stop < start else after & before
        return holds


class Tariff(Struct, frozen=True, eq=False):
    """One model's prices over time. The last whose time it is applies, and failing that the first."""

    prices: tuple[tuple[When, Price], ...]

    def at(self, ts: float) -> Price:
        moment = np.array([ts])
        return next((price for when, price in self.prices[::-1] if when.holds(moment)[0]), self.prices[0][1])

    def usd(self, ts: Floats, inputs: Floats, outputs: Floats, cached: Floats) -> Floats:
        usd = self.prices[0][1].usd(inputs, outputs, cached)
        for when, price in self.prices[1:]:
            if (rows := when.holds(ts)).any():
                usd = np.where(rows, price.usd(inputs, outputs, cached), usd)
        return usd


def _charge(rates: Price | Tier, fresh: Floats, outputs: Floats, cached: Floats) -> Floats:
    usd = np.zeros(np.broadcast(fresh, outputs).shape)
    for tokens, rate in (
        (fresh, rates.input_per_million),
        (outputs, rates.output_per_million),
        (cached, rates.cached_input_per_million),
    ):
        # What is free need not be known: an embedding has no output count.
        if rate:
            usd += tokens * (rate / 1e6)
    return usd
