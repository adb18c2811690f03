"""Decides how each request is paid for, and gives it its metered cost."""

import time
from dataclasses import replace
from enum import IntEnum

import numpy as np
from msgspec import Struct

from inferslo.config.cost import CostSection, PriceEntry
from inferslo.cost.codes import dense
from inferslo.cost.price import Price, Tariff, When
from inferslo.ledger.pricing.vendors import is_self_hosted, tariff_for, vendor_of
from inferslo.records import Batch, Floats, Ints, Mask, Request
from inferslo.slo.matching import matching
from inferslo.units import DAY

METERED = -1
"""In place of a machine's index."""


class Why(IntEnum):
    """Why a request has no cost. The ledger stores the names."""

    PRICED = 0
    NO_PROVIDER = 1
    NO_HARDWARE = 2
    UNKNOWN_PROVIDER = 3
    UNKNOWN_MODEL = 4
    NO_TOKENS = 5
    UNFINISHED = 6


class Bill(Struct, frozen=True):
    batch: Batch
    """With `cost_usd` filled in."""
    machine: Ints
    """For each row, an index into the section's hardware, or METERED."""
    why: Ints

    @property
    def hosted(self) -> Mask:
        return np.asarray(self.machine != METERED)

    @property
    def unpriced(self) -> Mask:
        return np.asarray(self.why != Why.PRICED.value)


class Pricer:
    def __init__(self, section: CostSection, timezone: str = "UTC") -> None:
        self._machines = section.machines
        self._prices = [
            (entry, entry.patterns, entry.period(timezone), _own(entry)) for entry in section.prices
        ]

    def priced(self, batch: Batch) -> Batch:
        """Fill in `cost_usd`. It stays unknown for what has no price, and for self-hosted requests."""
        return self.bill(batch).batch

    def bill(self, batch: Batch) -> Bill:
        machine, why = np.full(len(batch), METERED), np.zeros(len(batch), dtype=np.int64)
        if batch.synthetic:
            return Bill(batch, machine, why)
        for index, hardware in reversed(list(enumerate(self._machines))):
            if hardware.match:
                machine += (index - machine) * matching(hardware.match, batch)
        spare = next((index for index, each in enumerate(self._machines) if not each.match), None)
        # Gateways state a cost of 0 for the models that they have no price for, self-hosted ones above all.
        wanted = (np.isnan(batch.cost_usd) if spare is None else ~(batch.cost_usd > 0)) & (machine == METERED)
        if wanted.any():
            ts = _dated(batch.ts)
            chosen, choices = self._choose(batch, ts, wanted)
            why = np.array([each if isinstance(each, Why) else Why.PRICED for each in choices])[chosen]
            if spare is not None:
                machine[why != Why.PRICED.value] = spare
                why[:] = Why.PRICED
            if any(isinstance(each, tuple) for each in choices):
                batch = replace(batch, cost_usd=_metered(batch, ts, chosen, choices))
                untold = np.isnan(batch.cost_usd) & (machine == METERED) & (why == Why.PRICED.value)
                why[untold] = np.where(batch.ok[untold], Why.NO_TOKENS, Why.UNFINISHED)
        return Bill(batch, machine, why)

    def price_of(self, model: str, provider: str | None, at: float, route: str | None = None) -> Price | None:
        """Return the price by the token that such a request would get, leaving hardware aside."""
        batch = Batch.of([Request(model=model, provider=provider, route=route)])
        chosen, choices = self._choose(batch, np.array([at]), np.array([True]))
        choice = choices[chosen[0]]
        return choice[0].at(at).times(choice[1]) if isinstance(choice, tuple) else None

    def _choose(self, batch: Batch, ts: Floats, wanted: Mask) -> tuple[Ints, list["_Choice"]]:
        """Return each row's index into a list of tariffs and of reasons for having none."""
        # Arithmetic in place of masks, whose branches cannot be foreseen where models take turns.
        entry = wanted * (len(self._prices) + 1) - 1
        for index, (_, patterns, (start, end), _) in reversed(list(enumerate(self._prices))):
            entry += (index - entry) * (wanted & matching(patterns, batch) & (ts >= start) & (ts < end))
        providers, models = batch.label("provider"), batch.label("model")
        shape = (len(self._prices) + 2, len(providers.values), len(models.values))
        key, distinct = dense(((entry + 1) * shape[1] + providers.codes) * shape[2] + models.codes)
        choices: dict[_Choice, int] = {}
        codes = [
            choices.setdefault(self._choice(at - 1, providers.values[p], models.values[m]), len(choices))
            for at, p, m in zip(*(part.tolist() for part in np.unravel_index(distinct, shape)), strict=True)
        ]
        return np.array(codes)[key], list(choices)

    def _choice(self, index: int, provider: str, model: str) -> "_Choice":
        if index < 0:
            return Why.PRICED
        factor = 1.0
        if index < len(self._prices):
            entry, _, _, own = self._prices[index]
            factor -= entry.discount or 0
            if own is not None:
                return own, factor
            provider, model = entry.provider or provider, entry.model or model
        if (vendor := vendor_of(provider, model)) is None:
            if not provider:
                return Why.NO_PROVIDER
            return Why.NO_HARDWARE if is_self_hosted(provider) else Why.UNKNOWN_PROVIDER
        tariff = tariff_for(vendor, model)
        return Why.UNKNOWN_MODEL if tariff is None else (tariff, factor)


_Choice = tuple[Tariff, float] | Why
"""A tariff with what is left of it after a discount."""


def _own(entry: PriceEntry) -> Tariff | None:
    if entry.provider:
        return None
    inputs = entry.input_per_million or 0.0
    cached, written = (
        _or(rate, inputs) for rate in (entry.cached_input_per_million, entry.cache_write_per_million)
    )
    rates = (
        inputs,
        entry.output_per_million or 0.0,
        cached,
        written,
        _or(entry.cache_write_1h_per_million, written),
    )
    return Tariff(((When(), Price(None, None, *rates, entry.per_request or 0.0)),))


def _or(rate: float | None, otherwise: float) -> float:
    return otherwise if rate is None else rate


def _dated(ts: Floats) -> Floats:
    # Noon, so that a price by the time of day does not change with the hour at which a file is read.
    return ts if ts.min() > 0 else np.where(ts > 0, ts, time.time() // DAY * DAY + DAY / 2)


def _metered(batch: Batch, ts: Floats, chosen: Ints, choices: list[_Choice]) -> Floats:
    # A request that broke off before its first token wrote nothing, whether or not the log says so.
    silent = ~batch.ok & np.isnan(batch.output_tokens) & np.isnan(batch.ttft_seconds)
    cache = (batch.cached_input_tokens, batch.cache_write_tokens, batch.cache_write_1h_tokens)
    columns = (ts, batch.input_tokens, np.where(silent, 0.0, batch.output_tokens), *cache)
    usd = np.full(len(batch), np.nan)
    for code, choice in enumerate(choices):
        if isinstance(choice, tuple):
            rows = np.flatnonzero(chosen == code) if len(choices) > 1 else slice(None)
            usd[rows] = choice[0].usd(*(column[rows] for column in columns)) * choice[1]
    return np.where(np.isnan(batch.cost_usd), usd, batch.cost_usd)
