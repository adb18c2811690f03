"""What a period has cost, and what the rest of it will."""

import numpy as np
from msgspec import Struct

from inferslo.cost.spend.usage import WEEK_DAYS, Moments, Usage, spent_between
from inferslo.records import Floats
from inferslo.units import DAY_MINUTES, MINUTE

MIN_MINUTES = 60
_ONE_OFF_FACTOR = 1.25
"""What a day cost beyond this many times an ordinary busy day is not expected again."""
_SURE_SHARE_AFTER_A_WEEK = 0.9
_SURE_SHARE_IN_FIRST_WEEK = 5 / 7  # The days seen may all be working days.


class Outlook(Struct, frozen=True):
    """Arrays by group and moment. Hardware is included."""

    spent: Floats
    likely: Floats
    """For the rest of the period; NaN in the first hour of history."""
    least: Floats
    """The part of that which is sure enough to alert on."""


def outlook(usage: Usage, moments: Moments) -> Outlook:
    start, stop = moments.period
    elapsed, left = moments.now / MINUTE, stop - moments.now / MINUTE
    fixed = np.array([[moments.budget.hardware_usd_per_minute(group)] for group in usage.groups]).reshape(
        -1, 1
    )
    spent = spent_between(usage, start, moments.stop, moments.now)

    days = moments.days_seen(usage)
    likely = moments.by_quarter(_repeated, usage) * left / (stop - moments.quarter)
    least = likely * np.where(days == WEEK_DAYS, _SURE_SHARE_AFTER_A_WEEK, _SURE_SHARE_IN_FIRST_WEEK)
    # Under a day, the pace so far is all there is to show. `least` takes the hours unseen to be idle.
    if usage.first_minute is not None and not days.all():
        first = np.minimum(usage.first_minute, moments.stop)
        seen = np.where(elapsed - first >= MIN_MINUTES, elapsed - first, np.nan)
        likely = np.where(days, likely, usage.between("amount", first, moments.stop) / seen * left)
    return Outlook(spent, likely + fixed * left, least + fixed * left)


def _repeated(usage: Usage, moments: Moments) -> Floats:
    """Return what the rest of the period costs if the last days repeat, hour for hour."""
    now, days = moments.quarter, np.maximum(moments.days_seen(usage), 1)
    whole, part = np.divmod(moments.period[1] - now, DAY_MINUTES)
    ago = np.arange(int(days.max())).reshape(-1, 1, 1)
    daily = np.array(
        [
            usage.between("amount", now - (day + 1) * DAY_MINUTES, now - day * DAY_MINUTES)
            for day in range(len(ago))
        ]
    ) * (ago < days)
    # The third costliest day is still a working day, and a runaway may lie across two.
    rank = np.where(days >= 5, 3, np.where(days >= 3, 2, 1))
    ordinary = (np.sort(daily, axis=0)[::-1] * (ago == rank - 1)).sum(axis=0)
    one_off = (daily > _ONE_OFF_FACTOR * ordinary) & (ordinary > 0)
    kept = np.divide(_ONE_OFF_FACTOR * ordinary, daily, out=np.ones_like(daily), where=one_off)
    repeats = (whole + ago) // days
    last = days - 1 - whole % days
    tail = usage.between("amount", now - (last + 1) * DAY_MINUTES, now - (last + 1) * DAY_MINUTES + part)
    return np.asarray((kept * (daily * repeats + tail * (ago == last))).sum(axis=0))
