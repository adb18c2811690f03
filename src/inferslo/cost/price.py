"""The arithmetic of a price by the token, on whole columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from inferslo.records import Floats, Mask
from inferslo.units import DAY

_RATES = tuple(
    f"{kind}_per_million" for kind in ("input", "output", "cached_input", "cache_write", "cache_write_1h")
)


class Tier(Struct, frozen=True):
    """Rates for the whole of a request whose prompt is longer than `above_input_tokens`."""

    above_input_tokens: int
    input_per_million: float
    output_per_million: float
    cached_input_per_million: float
    cache_write_per_million: float
    cache_write_1h_per_million: float


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars."""

    provider: str | None
    model: str | None
    input_per_million: float
    output_per_million: float
    cached_input_per_million: float
    """The same as for input where there is no discount. So are the next two where there is no surcharge."""
    cache_write_per_million: float
    cache_write_1h_per_million: float
    per_request: float = 0.0
    tiers: tuple[Tier, ...] = ()
    """In rising order."""

    def usd(
        self,
        inputs: ArrayLike,
        outputs: ArrayLike,
        cached: ArrayLike = 0.0,
        written: ArrayLike = 0.0,
        written_1h: ArrayLike = 0.0,
    ) -> Floats:
        """Return each request's cost: NaN where a count that is charged for is unknown.

        Cache reads and writes are part of `inputs`, and `written_1h` of `written`. Unknown ones are none.
        """
        inputs, outputs = np.asarray(inputs, dtype=np.float64), np.asarray(outputs, dtype=np.float64)
        read, write, hour = (np.fmax(part, 0.0) for part in (cached, written, written_1h))
        tokens = (np.maximum(inputs - read - write, 0.0), outputs, read, write - hour, hour)
        usd = _charge(self, tokens)
        for tier in self.tiers:
            if (long := inputs > tier.above_input_tokens).any():
                usd = np.where(long, _charge(tier, tokens), usd)
        return usd + self.per_request

    def times(self, factor: float) -> "Price":
        def scaled(rates: "Price | Tier") -> dict[str, Any]:
            return {name: getattr(rates, name) * factor for name in _RATES}

        tiers = tuple(Tier(tier.above_input_tokens, **scaled(tier)) for tier in self.tiers)
        return replace(self, per_request=self.per_request * factor, tiers=tiers, **scaled(self))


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
    """One model's prices over time. The last one whose time has come applies, or else the first."""

    prices: tuple[tuple[When, Price], ...]

    def at(self, ts: float) -> Price:
        moment = np.array([ts])
        return next((price for when, price in self.prices[::-1] if when.holds(moment)[0]), self.prices[0][1])

    def usd(self, ts: Floats, *tokens: Floats) -> Floats:
        """Take the counts that `Price.usd` takes."""
        usd = self.prices[0][1].usd(*tokens)
        for when, price in self.prices[1:]:
            if (rows := when.holds(ts)).any():
                usd = np.where(rows, price.usd(*tokens), usd)
        return usd


def _charge(rates: Price | Tier, tokens: tuple[Floats, ...]) -> Floats:
    usd = np.zeros(np.broadcast(*tokens).shape)
    for counts, name in zip(tokens, _RATES, strict=True):
        # What is free need not be known: an embedding has no output count.
        if rate := getattr(rates, name):
            usd += counts * (rate / 1e6)
    return usd
