"""Whether more is being asked of the service than usual, and by whom."""

from math import isnan, nan, sqrt

import numpy as np
from msgspec import Struct

from inferslo.advice.diagnosis.case import Case
from inferslo.advice.diagnosis.rows import logged, mean, quantile, ratio, share, totals
from inferslo.advice.rows import arrivals
from inferslo.advice.sample import MAX_PER_SLICE, SLICE_SECONDS, Sampled
from inferslo.records import Floats, Labels
from inferslo.units import MINUTE

_SPANS_SECONDS = (15, 30, 60, 120, 240)
_MIN_SURGE = 1.25
_MIN_GROWTH = 1.4
_MIN_SIGMAS = 4.0
_SENDERS = ("tenant", "route", "model")
_SERVED_MORE_SIGMAS, _SERVED_MORE_FACTOR = 1.5, 1.08
"""How far completions a second must rise above the usual for `served_more`."""
_MIN_SENDER_SHARE, _MIN_SENDER_RISE = 0.8, 0.3
"""A sender is blamed if it has this share of the rise, and that much more than its usual share."""


class Surge(Struct, frozen=True):
    factor: float
    """Arrivals over the usual, in the span that showed the surge. It may take in some calm at either end."""
    per_second: float
    """While the surge was at its height."""
    usual_per_second: float
    served_more: bool
    """Whether more requests ended, too. A jump in latency alone can look like a brief surge of arrivals."""
    sender: Labels


class LongPrompts(Struct, frozen=True):
    factor: float
    """The mean prompt's length over the usual."""
    from_tokens: int
    share: float
    usual_share: float
    median_tokens: float
    sender: Labels


def usual_rate(case: Case) -> float:
    return ratio(case.healthy.requests, case.healthy_seconds)


def surge(case: Case) -> Surge | None:
    """Find the span, from shortly before the burn, in which arrivals stand out most.

    A request is logged only when it ends, so the latest arrivals are missing and no fixed span would do.
    """
    usual = usual_rate(case)
    if isnan(usual) or usual <= 0:
        return None
    times = arrivals(case.recent.batch)
    order = np.argsort(times)
    sums = np.concatenate([[0], np.cumsum(case.recent.weight[order])])
    first = times[case.recent.batch.ts >= case.since].min() - MINUTE / 2
    starts = np.arange(max(first, case.now - 20 * MINUTE) // 5 * 5, case.now, 5.0)[:, None]
    spans = np.array(_SPANS_SECONDS, dtype=np.float64)
    before, until = (sums[np.searchsorted(times[order], edge)] for edge in (starts, starts + spans))
    rates = (until - before) / spans
    sigmas = np.where(rates >= _MIN_SURGE * usual, _sigmas(case, rates, spans), 0)
    if not sigmas.size or sigmas.max() < _MIN_SIGMAS:
        return None
    row, column = np.unravel_index(np.argmax(sigmas), sigmas.shape)
    start, span = float(starts[row, 0]), float(spans[column])
    burst = case.recent.where((times >= start) & (times < start + span))
    seconds = np.array([max(case.now - moment, 1.0) for moment in (start, case.since)])
    ended = (
        np.array([case.recent.weight[case.recent.batch.ts > case.now - s].sum() for s in seconds]) / seconds
    )
    clear = _sigmas(case, ended, seconds) >= _SERVED_MORE_SIGMAS
    served_more = bool((clear & (ended >= _SERVED_MORE_FACTOR * usual)).any())
    sender = _sender(burst, burst.weight / span, case.healthy, case.healthy.weight / case.healthy_seconds)
    return Surge(
        float(rates[row, column]) / usual, _peak_rate(case, burst, start, span), usual, served_more, sender
    )


def _peak_rate(case: Case, burst: Sampled, start: float, span: float) -> float:
    """Return the span's rate without the calm at its start, or the end whose requests are not logged yet."""
    edges = np.arange(start, start + span + 1, 5.0)
    sums = np.concatenate(
        [[0], np.cumsum(np.histogram(arrivals(burst.batch), edges, weights=burst.weight)[0])]
    )
    first, last = np.triu_indices(len(edges), 3)
    seconds = edges[last] - edges[first]
    rates = (sums[last] - sums[first]) / seconds
    return float(rates[np.argmax(_sigmas(case, rates, seconds))])


def growth(case: Case, field: str) -> float:
    """Return a token count's mean over its usual mean: 1 if chance explains a rise, NaN if unknown."""
    now, usual = getattr(case.current.batch, field), getattr(case.healthy.batch, field)
    if not (logged(now) and logged(usual)):
        return nan
    level, usual_level = mean(now, case.current.weight), mean(usual, case.healthy.weight)
    error = float(np.nanstd(usual)) * sqrt(
        sum(1 / np.count_nonzero(~np.isnan(part)) for part in (now, usual))
    )
    clear = level - usual_level >= _MIN_SIGMAS * error and level >= _MIN_GROWTH * usual_level
    return ratio(level, usual_level) if clear else 1.0


def long_prompts(case: Case) -> LongPrompts | None:
    factor = growth(case, "input_tokens")
    return None if isnan(factor) or factor == 1 else longer_than(case.current, case.healthy, factor)


def longer_than(now: Sampled, usual: Sampled, factor: float) -> LongPrompts:
    """Find the length that best parts the prompts behind the extra tokens from the usual ones."""
    tokens, usual_tokens = (np.nan_to_num(part.batch.input_tokens) for part in (now, usual))
    # Round lengths, so that the answer holds still while the sample changes.
    lengths = np.outer(10.0 ** np.arange(1, 7), [1, 2, 5]).ravel()
    above, usual_above = (
        (sizes >= lengths[:, None]) @ part.weight / part.requests
        for sizes, part in ((tokens, now), (usual_tokens, usual))
    )
    gain = above - 3 * usual_above if (above > 3 * usual_above).any() else above - usual_above
    length = lengths[np.flatnonzero(gain >= gain.max() - 0.1 * abs(gain.max()))[-1]]
    long, usual_long = tokens >= length, usual_tokens >= length
    return LongPrompts(
        factor,
        int(length),
        share(now, long),
        share(usual, usual_long),
        quantile(tokens[long], now.weight[long]),
        _sender(now, now.weight * long / now.requests, usual, usual.weight * usual_long / usual.requests),
    )


def _sigmas(case: Case, rates: Floats, seconds: Floats) -> Floats:
    """Return how far these rates are above the usual, in standard deviations of a Poisson count."""
    usual = usual_rate(case)
    # Heavy traffic is burstier than Poisson, and its sample holds only so many rows.
    seconds = min(1, MAX_PER_SLICE / SLICE_SECONDS / usual) / (1 / seconds + 1 / case.healthy_seconds)
    return np.asarray(2 * (np.sqrt(rates * seconds) - np.sqrt(usual * seconds)))


def _sender(now: Sampled, amounts: Floats, usual: Sampled, usual_amounts: Floats) -> Labels:
    """Return the label value behind nearly all of a rise, unless it always was most of the traffic."""
    rise = amounts.sum() - usual_amounts.sum()
    found = []
    for name in _SENDERS:
        before, traffic = (
            totals(usual, name, usual_amounts),
            totals(usual, name, usual.weight / usual.requests),
        )
        for value, amount in totals(now, name, amounts).items():
            part, usual_part = ratio(amount - before.get(value, 0), rise), traffic.get(value, 0)
            if value and part >= max(_MIN_SENDER_SHARE, usual_part + _MIN_SENDER_RISE):
                found.append((usual_part, ((name, value),)))
    return min(found, key=lambda entry: entry[0])[1] if found else ()
