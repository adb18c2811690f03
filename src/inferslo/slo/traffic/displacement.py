"""Whether refusals replace successes, as in an outage, or only come on top of them, as a scanner's do."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from inferslo.records import Floats, Ints, Mask
from inferslo.slo.traffic.history import AFTER_MINUTES, BUSY_REQUESTS, EARLIER_DAYS
from inferslo.slo.traffic.outcomes import SERVICE, TENANTS, Outcomes
from inferslo.units import DAY_MINUTES

WINDOWS = (1, 2, 5, 20, 60, 240)
"""In minutes. Each is compared with the stretches of its length before it."""
STRETCHES = 5
DETAIL_MINUTES = 2 * 60
"""How far back routes, models and tenants are compared. Longer windows are for the whole service."""

MIN_REFUSED = 10
MIN_SHARE = 0.2
"""This share of the usual successes must be missing, and as many more requests be refused."""
MARGIN = 2.2
"""How far apart the square roots of two counts must be. Each varies by about a half if it is random."""
DEVIATIONS = 2.5
"""Standard deviations below the earlier stretches' mean, which keeps out a steady decline."""
TOTAL_OUTAGE_SHARE = 0.15
"""An outage is total with at most this share of the usual successes."""
OPENING_MINUTES = 10
WINDOWS_AFTER_A_GAP = (5, 20)
"""These are also compared with the time before a gap, such as a deploy's downtime."""

_SPARSE_REQUESTS = 100
"""The long windows serve only traffic with fewer than this in them, since a day's rhythm shows in them."""
_ONE_CALLER_TIMES = 4
"""One tenant is to blame if its requests are refused so many times as often as the others'."""
_MIN_BURSTINESS_MINUTES = 15
_HALF_HOUR = 30
_MIN_STRETCHES = 2
_MIN_GAP_MINUTES = 2

Callers = Literal["one", "many", "unknown"]


class Change(NamedTuple):
    """One case for each position. `usual` figures are those of the time before, for a window as long."""

    served: Ints
    refused: Ints
    usual_served: Floats
    usual_refused: Floats
    likely: Mask
    """Where refusals rose, and successes fell by a like amount."""
    unprecedented: Mask
    """Where successes are well below those of each stretch before."""


def baselines(counts: Outcomes, stop: Ints, window: int) -> Iterator[Ints]:
    """Yield the minutes at which the time to compare with ends: where the window starts, or before a gap."""
    start = stop - window
    yield start
    if window not in WINDOWS_AFTER_A_GAP:
        return
    rows = counts.rows()
    busy = rows.minute[(rows.key == SERVICE) & (rows.served + rows.refused >= BUSY_REQUESTS)]
    gaps = np.flatnonzero(np.diff(busy) > _MIN_GAP_MINUTES)
    if len(gaps):
        gap = gaps[np.maximum(busy[gaps + 1].searchsorted(start, side="right") - 1, 0)]
        since = start - busy[gap + 1]
        if (recent := (since >= 0) & (since <= 2 * window)).any():
            yield np.where(recent, busy[gap], start)


def change(counts: Outcomes, key: Ints, stop: Ints, window: int, baseline: Ints) -> Change:
    """Compare each key's `window` minutes before `stop` with the time before `baseline`."""
    stops = baseline - window * np.arange(STRETCHES)[:, None]
    served, refused = counts.sums(key, stop - window, stop)
    before, refused_before = counts.sums(key, stops - window, stops)
    # The time before a young log's first request says nothing of what is usual.
    known = stops - window > counts.rows().cell[:1].sum()
    known |= known.sum(axis=0) < _MIN_STRETCHES
    usual, usual_refused = before.mean(axis=0, where=known), refused_before.mean(axis=0, where=known)
    missing, excess = usual - served, refused - usual_refused
    likely = (
        (refused >= MIN_REFUSED)
        & (np.sqrt(refused) - np.sqrt(usual_refused) >= MARGIN)
        & (np.sqrt(usual) - np.sqrt(served) >= MARGIN / 2)
        & (np.minimum(missing, excess) >= MIN_SHARE * usual)
        & (3 * excess >= missing)
        & (2 * missing >= np.minimum(excess, usual))
    )
    # After a gap, only traffic of the old volume is taken for the old callers.
    total, usual_total = served + refused, usual + usual_refused
    likely &= (baseline == stop - window) | ((2 * total >= usual_total) & (total <= 2 * usual_total))
    if window >= WINDOWS[2]:
        # A burst that comes some time after the successes fell did not take their place.
        latest = counts.sums(key, stop - window // 2, stop)[1]
        likely &= np.minimum(latest, refused - latest) >= refused / 10
    if window * (STRETCHES + 1) > DETAIL_MINUTES:
        likely &= (key == SERVICE) & (usual <= _SPARSE_REQUESTS) & (served <= TOTAL_OUTAGE_SHARE * usual)
    lowest = served <= (1 - MIN_SHARE) * before.min(axis=0, where=known, initial=before.max(initial=0))
    unprecedented = lowest & (missing >= DEVIATIONS * before.std(axis=0, ddof=1, where=known))
    return Change(served, refused, usual, usual_refused, likely, unprecedented)


def refused_from_opening(counts: Outcomes, stop: Ints) -> Mask:
    """Return where all is refused at a time that was busy a week ago, or in the first week a day ago."""
    first = int(counts.rows().cell[:1].sum())
    weekly = stop - 7 * DAY_MINUTES > first
    then = stop - np.where(weekly, 7, 1) * DAY_MINUTES
    # In the first week today may be a day off, on which a caller's burst is all that there is.
    lasting = counts.sums(SERVICE, stop - _HALF_HOUR - OPENING_MINUTES, stop - _HALF_HOUR)[1] > 0
    around = then + np.array([[-_HALF_HOUR], [0], [_HALF_HOUR]])
    usual, usual_refused = counts.sums(SERVICE, around - OPENING_MINUTES, around).min(axis=1)
    halves = stop - np.array([[0], [OPENING_MINUTES // 2]])
    served, refused = counts.sums(SERVICE, halves - OPENING_MINUTES // 2, halves)
    return np.asarray(
        (weekly | lasting)
        & (usual >= 2 * MIN_REFUSED)
        & (served.sum(axis=0) <= TOTAL_OUTAGE_SHARE * usual)
        & (4 * refused.min(axis=0) >= usual + 2 * usual_refused)
        & (refused.sum(axis=0) <= 4 * usual)
    )


def burstiness(counts: Outcomes, key: int, stop: int) -> float:
    """Return how many times more than Poisson arrivals the successes varied in the hour before `stop`."""
    minutes = np.arange(stop - 60, stop)
    roots = np.sqrt(counts.sums(key, minutes, minutes + 1)[0])
    steps = np.diff(roots[int(np.argmax(roots > 0)) :]) ** 2
    if len(steps) < _MIN_BURSTINESS_MINUTES:
        return 1.0
    # The largest step may be the service opening.
    return max(1.0, float(np.sqrt(2 * np.sort(steps)[:-1].mean())))


def closing_time(counts: Outcomes, stop: int, window: int) -> bool:
    """Whether successes fell away around this time on half of the earlier days that had them."""
    then = stop - np.array(EARLIER_DAYS) * DAY_MINUTES
    starts = np.array([then - window - AFTER_MINUTES, then + AFTER_MINUTES - _HALF_HOUR])
    before, after = counts.sums(SERVICE, starts, starts + _HALF_HOUR)[0]
    busy = before >= MIN_REFUSED
    return bool(busy.any() and 2 * np.count_nonzero(busy & (4 * after <= before)) >= busy.sum())


def callers(counts: Outcomes, stop: int, window: int, excess: float) -> Callers:
    """Say whose requests account for `excess` refusals. A service's only tenant is `unknown`."""
    known_minutes = min(DETAIL_MINUTES, max(stop - counts.detail_from, 1))
    window = min(window, DETAIL_MINUTES // 2, known_minutes)
    before = min(STRETCHES * window, known_minutes - window)
    keys = np.arange(SERVICE, TENANTS.stop)
    served, refused = counts.sums(keys, stop - window, stop)
    served_before, refused_before = counts.sums(keys, stop - window - before, stop - window)
    more = np.maximum(refused - refused_before * window / max(before, 1), 0)
    worst = TENANTS.start + int(more[TENANTS.start :].argmax())
    others_served, others_more = served[SERVICE] - served[worst], max(more[SERVICE] - more[worst], 0)
    if others_served and 2 * more[worst] >= min(excess, more[SERVICE]) > 0:
        worst_share = more[worst] / (more[worst] + served[worst])
        if worst_share >= _ONE_CALLER_TIMES * others_more / (others_more + others_served):
            return "one"
    known = (served_before > 0) & (keys != SERVICE) & (keys != worst)
    spread = float(more[known].sum())
    return (
        "many" if spread >= max(MIN_REFUSED, MIN_SHARE * (spread + int(served[known].sum()))) else "unknown"
    )


def thin(counts: Outcomes, reading: int, oldest: int, max_rows: int) -> None:
    """Keep routes, models and tenants only around the minute being read, and around rises in refusals."""
    rows = counts.rows()
    service, minute = rows.key == SERVICE, rows.minute
    stops = minute[service & (rows.refused > 0)] + 1
    rising = np.zeros(len(stops), dtype=np.bool_)
    for window in WINDOWS:
        refused = counts.sums(SERVICE, stops - window, stops)[1]
        before = counts.sums(SERVICE, stops - (STRETCHES + 1) * window, stops - window)[1]
        rising |= np.sqrt(refused) - np.sqrt(before / STRETCHES) >= MARGIN
    rises = np.append(stops[rising], np.iinfo(np.int32).max)
    near = rises[rises.searchsorted(minute - DETAIL_MINUTES)] <= minute + DETAIL_MINUTES
    # A route's or model's refusals hold its page open for as long as they last.
    near |= (rows.key >= TENANTS.stop) & (rows.refused > np.maximum(MIN_SHARE * rows.served, 1))
    if near.sum() > max_rows:
        near &= minute >= np.sort(minute[near])[-max_rows]
    counts.keep((minute >= oldest) & (service | near | (np.abs(minute - reading) <= DETAIL_MINUTES)))
