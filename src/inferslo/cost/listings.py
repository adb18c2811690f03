"""Turns genai-prices' entries into tariffs, and its rules for names into quick look-ups."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from typing import Any

from msgspec import Struct

from inferslo.cost.price import Price, Tariff, Tier, When
from inferslo.units import DAY

_SHAPES = {"equals": r"{}\Z", "starts_with": "{}", "ends_with": r".*{}\Z", "contains": ".*{}"}
_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?=[-:]|$)")


class Names(Struct, frozen=True):
    """The lower-case names that one entry answers to."""

    exact: tuple[str, ...]
    pattern: str

    @classmethod
    def of(cls, clause: Any) -> "Names":
        parts = list(_alternatives(clause))
        exact = tuple(part.equals.lower() for part in parts if hasattr(part, "equals"))
        return cls(exact, "|".join(_pattern(part) for part in parts if not hasattr(part, "equals")))


class Index:
    """Finds the first of many entries that answers to a name, in a few microseconds."""

    def __init__(self, entries: Sequence[Names]) -> None:
        self._exact = {name: at for at, entry in reversed(list(enumerate(entries))) for name in entry.exact}
        loose = [f"(?:{entry.pattern})(?P<_{at}>)" for at, entry in enumerate(entries) if entry.pattern]
        self._loose = re.compile("|".join(loose) or "(?!)", re.DOTALL)

    def find(self, name: str) -> int | None:
        exact, found = self._exact.get(name), self._loose.match(name)
        if found is None or found.lastgroup is None:
            return exact
        loose = int(found.lastgroup[1:])
        return loose if exact is None else min(exact, loose)


def with_dashed_date(model: str) -> str:
    """Spell `gpt-5.2-20251211`, as gateways log it, the way that price lists do."""
    return _COMPACT_DATE.sub(r"-\1-\2-\3", model)


def tariff_of(provider: str, model: Any) -> Tariff | None:
    """Return None for a model that is sold by something that no log line counts, such as the second."""
    if isinstance(model.prices, list):
        listed = [(getattr(each, "constraint", None), each.prices) for each in model.prices]
    else:
        listed = [(None, model.prices)]
    prices = []
    for constraint, rates in listed:
        when, price = _when(constraint), _price(provider, model.id, rates)
        if when is None or price is None:
            return None
        prices.append((when, price))
    return Tariff(tuple(prices)) if prices else None


def _alternatives(clause: Any) -> Iterator[Any]:
    if hasattr(clause, "or_"):
        for part in clause.or_:
            yield from _alternatives(part)
    elif clause is not None:
        yield clause


def _pattern(clause: Any) -> str:
    if hasattr(clause, "or_"):
        return "|".join(map(_pattern, clause.or_))
    if hasattr(clause, "and_"):
        return "".join(f"(?={_pattern(part)})" for part in clause.and_)
    if hasattr(clause, "regex"):
        anchored = clause.regex.startswith("^") and "|" not in clause.regex
        return f"{'' if anchored else '.*'}(?:{clause.regex})"
    for kind, shape in _SHAPES.items():
        if hasattr(clause, kind):
            return shape.format(re.escape(getattr(clause, kind).lower()))
    return "(?!)"


def _when(constraint: Any) -> When | None:
    if constraint is None:
        return When()
    if hasattr(constraint, "start_date"):
        return When(since=datetime.combine(constraint.start_date, time(), UTC).timestamp())
    if hasattr(constraint, "start_time"):
        return When(daily=(_second_of_day(constraint.start_time), _second_of_day(constraint.end_time)))
    return None


def _second_of_day(clock: time) -> float:
    return datetime.combine(date(1970, 1, 2), clock, clock.tzinfo or UTC).timestamp() % DAY


def _price(provider: str, model: str, listed: Any) -> Price | None:
    rates = {key: rate for key, rate in vars(listed).items() if rate is not None}
    if rates and rates.keys().isdisjoint(("input_mtok", "output_mtok", "requests_kcount")):
        return None
    each = [rates.get("input_mtok", 0), rates.get("output_mtok", 0)]
    each += [rates.get("cache_read_mtok", each[0]), rates.get("cache_write_mtok", each[0])]
    each.append(rates.get("cache_write_1h_mtok", each[-1]))
    starts = sorted({tier.start for rate in each for tier in getattr(rate, "tiers", ())})
    tiers = tuple(Tier(start, *(_rate(rate, start + 1) for rate in each)) for start in starts)
    inputs, outputs, cached, written, written_1h = (_rate(rate, 0) for rate in each)
    per_request = _rate(rates.get("requests_kcount", 0), 0) / 1000
    return Price(provider, model, inputs, outputs, cached, written, written_1h, per_request, tiers)


def _rate(rate: Any, input_tokens: int) -> float:
    passed = [tier for tier in getattr(rate, "tiers", ()) if input_tokens > tier.start]
    return float(max(passed, key=lambda tier: tier.start).price if passed else getattr(rate, "base", rate))
