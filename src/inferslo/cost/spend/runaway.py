"""Tells runaway spending from a busy hour, a few expensive requests, or a job that the budget can bear."""

import numpy as np
from msgspec import Struct

from inferslo.cost.spend.forecast import Outlook
from inferslo.cost.spend.usage import QUARTER, WEEK_DAYS, Moments, Usage
from inferslo.records import Floats, Ints, Mask
from inferslo.units import DAY_MINUTES, MINUTE

STEPS = (2, QUARTER)
"""In minutes. The longer is for loops whose requests are minutes apart."""
HORIZONS = (6 * 60, 18 * 60)
"""For each step, the minutes within which its pace would have to take the period over its limit."""
LASTING_SINCE = (90, 3 * 60, 6 * 60)
"""A pace that was as high this many minutes ago is expected to last the period. By the time it came within a
horizon of the limit, it would pass for usual."""
MIN_COST_SHARE = 0.02
"""The share of the limit that it must have cost above the usual. Until then, it may be a job that ends."""
COST_QUARTERS = 12
"""The quarter hours over which that cost is added up."""
FORECAST_MARGIN = 1.2
"""The rest of the period is allowed to cost this many times its forecast."""
PARTS = 3
"""This many steps in a row must be over the threshold, which one or two requests cannot cause."""
MIN_REQUESTS = 20
OVER_USUAL = 3
AROUND_MINUTES = 60
"""On each side of the same time on earlier days. It also covers a change of the clocks."""
YOUNG_DAYS, YOUNG_FACTOR = 3, 2
"""For so many days no working day need have been seen, so a runaway must be this many times faster."""
HOLDS_AT = 0.5


class Burn(Struct, frozen=True):
    """Arrays by group and moment."""

    starts: Mask
    holds: Mask
    minutes: Floats
    """The window that shows it, with the `amount` and `requests` in it."""
    amount: Floats
    requests: Floats


def burn(usage: Usage, moments: Moments, outlook: Outlook) -> Burn:
    """Only whole minutes count, so that the agent and a backtest see the same."""
    now, days = moments.minute, moments.days_seen(usage)
    floor = moments.budget.burn_rate * moments.budget.even_pace() * MINUTE
    threshold = floor * np.where(days < YOUNG_DAYS, YOUNG_FACTOR, 1)
    quick, slow = (
        np.array([usage.between("amount", now - (n + 1) * step, now - n * step) / step for n in range(PARTS)])
        for step in STEPS
    )
    lately = np.maximum(quick.mean(axis=0), slow[0])
    if (lately >= HOLDS_AT * threshold).any():
        threshold = np.maximum(threshold, OVER_USUAL * moments.by_quarter(_usual, usage))
    few, many = (usage.between("counted", now - PARTS * step, now) for step in STEPS)
    quickly = (quick.min(axis=0) >= threshold) & (few >= MIN_REQUESTS)
    slowly = (slow.min(axis=0) >= threshold) & (many >= MIN_REQUESTS)
    if (quickly | slowly).any():
        unspent = moments.budget.limit - outlook.spent + usage.between("amount", now, moments.stop)
        # A young budget's forecast repeats this very burst every day.
        room = unspent - FORECAST_MARGIN * np.where(days < YOUNG_DAYS, outlook.least, outlook.likely)
        costly = _excess_cost(usage, now, threshold) >= np.minimum(
            MIN_COST_SHARE * moments.budget.limit, unspent
        )
        earlier = [usage.between("amount", now - ago - QUARTER, now - ago) / QUARTER for ago in LASTING_SINCE]
        lasting, left = np.min(earlier, axis=0) >= threshold, moments.period[1] - now
        slow_horizon = np.where(lasting, left, np.minimum(left, HORIZONS[1]))
        quickly &= costly & (quick.mean(axis=0) * np.minimum(left, HORIZONS[0]) > room)
        slowly &= (costly | lasting) & (slow.mean(axis=0) * slow_horizon > room)
    by_slow = slowly & ~quickly
    minutes = PARTS * np.where(by_slow, STEPS[1], STEPS[0]).astype(np.float64)
    amount = np.where(by_slow, slow.mean(axis=0), quick.mean(axis=0)) * minutes
    return Burn(
        quickly | slowly, lately >= HOLDS_AT * threshold, minutes, amount, np.where(by_slow, many, few)
    )


def _excess_cost(usage: Usage, now: Ints, threshold: Floats) -> Floats:
    """Return what the last quarter hours spent above a usual peak. Before a pause, it was another job."""
    ends = (now - n * QUARTER for n in range(COST_QUARTERS))
    paces = np.array([usage.between("amount", end - QUARTER, end) / QUARTER for end in ends])
    over = (paces - threshold / OVER_USUAL) * QUARTER
    return np.asarray((over * np.logical_and.accumulate(over > 0)).sum(axis=0))


def _usual(usage: Usage, moments: Moments) -> Floats:
    """Return the amount a minute in the costliest quarter hour around this time of earlier days."""

    def peak(day: int) -> Floats:
        starts = (
            moments.quarter - day * DAY_MINUTES + n
            for n in range(-AROUND_MINUTES, AROUND_MINUTES + 1, QUARTER)
        )
        return np.asarray(np.max([usage.between("amount", each, each + QUARTER) for each in starts], axis=0))

    peaks = np.array([peak(day + 1) for day in range(WEEK_DAYS)])
    # One earlier runaway must not excuse the next, but a weekly job is usual.
    second, highest = np.sort(peaks, axis=0)[-2:]
    full = moments.days_seen(usage) == WEEK_DAYS
    return np.asarray(np.where(full, np.maximum(second, peaks[-1]), highest) / QUARTER)
