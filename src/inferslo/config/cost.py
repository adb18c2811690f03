"""The `cost:` section: the user's own prices, and the hardware that self-hosted models run on."""

import math
import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from inferslo.config.base import Section, Share
from inferslo.config.choices import Label, Patterns, as_match, refuse_repeats
from inferslo.config.maintenance import Moment, timestamp
from inferslo.cost.hardware import HOURS_A_MONTH, Hardware
from inferslo.slo.matching import Match


def _dollars(value: object) -> float:
    text = str(value).strip().removeprefix("$")
    # A comma must not be dropped where it may be a decimal one: 0,80 is not 80.
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    try:
        usd = float(text)
    except ValueError:
        usd = math.nan
    if not 0 <= usd < 1e9:
        raise ValueError("write an amount of US dollars, such as 0.80 or $1,200")
    return usd


Dollars = Annotated[float, BeforeValidator(_dollars)]


class _Scoped(Section):
    match: dict[Label, Patterns] = Field(default_factory=dict)
    """Which requests, as for an objective. The first entry that fits takes them."""

    @property
    def patterns(self) -> Match:
        return as_match(self.match)


class PriceEntry(_Scoped):
    """Rates of the user's own, or the name of a provider whose list prices apply."""

    input_per_million: Dollars | None = None
    """In US dollars. Give it with `output_per_million`."""
    output_per_million: Dollars | None = None
    cached_input_per_million: Dollars | None = None
    """By default the input rate."""
    cache_write_per_million: Dollars | None = None
    """By default the input rate."""
    cache_write_1h_per_million: Dollars | None = None
    """By default the rate for other writes."""
    per_request: Dollars | None = None
    """Alone, or on top of the tokens."""
    provider: str | None = Field(default=None, min_length=1)
    """Use this provider's list price instead of rates."""
    model: str | None = Field(default=None, min_length=1)
    """The listed model. By default the request's own."""
    discount: Share | None = None
    start: Moment | None = None
    """The first day on which it applies, such as `2026-03-01`."""
    end: Moment | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        cache = (self.cached_input_per_million, self.cache_write_per_million, self.cache_write_1h_per_million)
        by_token = (self.input_per_million, self.output_per_million, *cache)
        has_rates = any(rate is not None for rate in (*by_token, self.per_request))
        if has_rates and (self.provider or self.model):
            raise ValueError(
                "provider and model choose a list price, so they do not go with rates; "
                "to say which requests the rates are for, move them under match"
            )
        if self.model and not self.provider:
            raise ValueError("model needs its provider; add one, such as provider: openai")
        if not has_rates and not self.provider:
            raise ValueError(
                "has no price; give input_per_million and output_per_million, per_request, or a provider"
            )
        if any(rate is not None for rate in by_token) and None in by_token[:2]:
            missing = "input_per_million" if self.input_per_million is None else "output_per_million"
            raise ValueError(f"{missing} is missing; add it, as 0 if those tokens are free")
        start, end = self.period("UTC")
        if end <= start:
            raise ValueError("end is not after start; correct one of them")
        return self

    def period(self, timezone: str) -> tuple[float, float]:
        return (
            timestamp(self.start, timezone) if self.start else -math.inf,
            timestamp(self.end, timezone) if self.end else math.inf,
        )


class HardwareEntry(_Scoped):
    name: str = Field(min_length=1, max_length=100)
    usd_per_hour: Dollars
    """For one machine."""
    count: int = Field(default=1, ge=1, le=1_000_000)
    storage_usd_per_month: Dollars = 0.0
    """Like the next two, for the entry as a whole."""
    network_usd_per_month: Dollars = 0.0
    operations_usd_per_month: Dollars = 0.0

    def build(self) -> Hardware:
        monthly = self.storage_usd_per_month + self.network_usd_per_month + self.operations_usd_per_month
        usd_per_hour = self.usd_per_hour * self.count + monthly / HOURS_A_MONTH
        return Hardware(self.name, usd_per_hour, self.patterns, self.count)


class CostSection(Section):
    prices: tuple[PriceEntry, ...] = ()
    hardware: tuple[HardwareEntry, ...] = ()

    @field_validator("hardware")
    @classmethod
    def _distinct_names(cls, entries: tuple[HardwareEntry, ...]) -> tuple[HardwareEntry, ...]:
        message = "two entries are named {}; give each its own name, or use count"
        refuse_repeats((entry.name for entry in entries), message)
        return entries

    @property
    def machines(self) -> tuple[Hardware, ...]:
        return tuple(entry.build() for entry in self.hardware)
