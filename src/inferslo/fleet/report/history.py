"""How much of a period Prometheus holds. Its default retention is half the default window."""

from msgspec import Struct

from inferslo.fleet.report.growth import LOOKBACK_SECONDS, Fleet
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE


class History(Struct, frozen=True):
    span: Span
    """The minutes that the counters account for."""
    is_cut: bool
    """Whether agents were counting well before the first scrape that Prometheus has."""


def history_of(fleet: Fleet, period: Span) -> History:
    start, end = period.start * MINUTE, fleet.at
    if not fleet.scraped(start, end):
        return History(Span(period.stop, period.stop), False)
    stop = period.stop
    if not fleet.scraped(end - LOOKBACK_SECONDS, end):
        stop = minute_of(_nearest_scrape(fleet, end, start)) + 1
    if fleet.scraped(start - LOOKBACK_SECONDS, start):
        return History(Span(period.start, stop), False)
    first, born = _nearest_scrape(fleet, start, end), max(min(fleet.born.values(), default=end), start)
    is_cut = born < first - LOOKBACK_SECONDS
    return History(Span(minute_of(first if is_cut else min(born, first)), stop), is_cut)


def _nearest_scrape(fleet: Fleet, empty: float, held: float) -> float:
    """Bisect for the scrape nearest to `empty` on the way to `held`, and return its time to the minute."""
    while abs(held - empty) > MINUTE:
        middle = (empty + held) / 2
        if fleet.scraped(*sorted((empty, middle))):
            held = middle
        else:
            empty = middle
    return held
