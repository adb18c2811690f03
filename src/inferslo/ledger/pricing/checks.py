"""Prices and hardware that are valid, but probably not what their author meant."""

from collections.abc import Iterator

from inferslo.config.base import suggest
from inferslo.config.cost import CostSection, PriceEntry
from inferslo.cost.hardware import HOURS_A_MONTH
from inferslo.ledger.pricing.vendors import is_self_hosted, known_vendors, tariff_for, vendor_of
from inferslo.slo.matching import covers

_MIN_PER_MILLION = 0.001
_MAX_PER_HOUR = 150  # Eight of the dearest GPUs, on demand, cost less.


def warnings(section: CostSection) -> Iterator[str]:
    for index, entry in enumerate(section.prices):
        for warning in (*_of_rates(entry), *_of_provider(entry), *_unreached(section, index)):
            yield f"cost.prices, entry {index + 1}: {warning}"
    for index, machine in enumerate(section.hardware):
        if machine.usd_per_hour > _MAX_PER_HOUR:
            yield (
                f"hardware {machine.name}: ${machine.usd_per_hour:,.0f} an hour for one machine looks like "
                f"a monthly price; if it is, divide it by {HOURS_A_MONTH}"
            )
        for earlier in section.hardware[:index]:
            if bool(earlier.match) == bool(machine.match) and covers(earlier.patterns, machine.patterns):
                yield (
                    f"hardware {machine.name}: {earlier.name} takes all its requests, so it will look idle; "
                    "give it its own match, or make the two one entry"
                )
                break


def _of_rates(entry: PriceEntry) -> Iterator[str]:
    inputs, cached = entry.input_per_million or 0, entry.cached_input_per_million or 0
    if 0 < (dearest := max(inputs, entry.output_per_million or 0)) < _MIN_PER_MILLION:
        yield f"{dearest:g} looks like the price of one token; write that of a million, {dearest * 1e6:g}"
    if cached > inputs:
        yield "cached input costs more than other input; swap the two rates if that is a slip"


def _of_provider(entry: PriceEntry) -> Iterator[str]:
    if entry.provider is None:
        return
    if is_self_hosted(entry.provider):
        yield f"{entry.provider} has no list prices; give its hourly price under cost.hardware"
    elif (vendor := vendor_of(entry.provider, "")) is None:
        yield f"{entry.provider} is not in the price list; {suggest(entry.provider, known_vendors())}"
    else:
        for model in [entry.model] if entry.model else entry.match.get("model", ()):
            if "*" not in model and tariff_for(vendor, model) is None:
                yield f"{vendor} lists no price for {model}; say which it is with `model:`, or give rates"


def _unreached(section: CostSection, index: int) -> Iterator[str]:
    entry = section.prices[index]
    start, end = entry.period("UTC")
    for machine in section.hardware:
        if machine.match and covers(machine.patterns, entry.patterns):
            yield f"it is never used, since its requests run on {machine.name}; narrow that hardware's match"
            return
    for at, earlier in enumerate(section.prices[:index]):
        since, until = earlier.period("UTC")
        if since <= start and end <= until and covers(earlier.patterns, entry.patterns):
            yield f"it is never used, since entry {at + 1} takes all its requests; move it above that one"
            return
