"""Everything that decides a spend budget's alerts, for any groups and moments."""

import numpy as np
from msgspec import Struct

from inferslo.cost.spend.forecast import Outlook, outlook
from inferslo.cost.spend.runaway import Burn, burn
from inferslo.cost.spend.usage import Moments, Usage
from inferslo.records import Floats, Ints, Labels, Mask
from inferslo.units import DAY_MINUTES

ROUNDING = 1e-9
"""In floats, a hundred requests of ten cents are a hair under ten dollars."""
FORECAST_FROM = 0.1
"""The share of the limit that must be gone before a forecast alerts."""
FORECAST_HOLDS_AT = 0.95

_MIN_UNCOUNTED = 10


class Signals(Struct, frozen=True):
    """Arrays by group and moment, except those about the whole budget, which are by moment."""

    groups: list[Labels]
    moments: Moments
    outlook: Outlook
    burn: Burn
    crossed: Ints
    """How many of the thresholds have been reached."""
    forecast_starts: Mask
    forecast_holds: Mask
    uncounted: Floats
    """The whole budget's successful requests of the last day that it could not count."""
    counted: Floats
    blind_starts: Mask
    blind_holds: Mask

    def alerting_groups(self, moment: int) -> list[int]:
        """Return the groups that may have an alert."""
        flags = (self.crossed, self.burn.starts, self.burn.holds, self.forecast_holds)
        return list(np.flatnonzero(np.any([flag[:, moment] for flag in flags], axis=0)).tolist())


def signals(usage: Usage, moments: Moments) -> Signals:
    budget, seen = moments.budget, outlook(usage, moments)
    share = seen.spent / budget.limit + ROUNDING
    levels = [threshold.share for threshold in budget.thresholds]
    # A threshold at or over the limit says all that the forecast did.
    not_exceeded = share < min((level for level in levels if level >= 1), default=np.inf)
    starts = not_exceeded & (share >= FORECAST_FROM) & (seen.spent + seen.least > budget.limit)
    holds = not_exceeded & (seen.spent + np.fmax(seen.likely, seen.least) > FORECAST_HOLDS_AT * budget.limit)
    uncounted, counted = (
        usage.between(quantity, moments.quarter - DAY_MINUTES, moments.stop).sum(axis=0)
        for quantity in ("uncounted_ok", "counted")
    )
    return Signals(
        groups=usage.groups,
        moments=moments,
        outlook=seen,
        burn=burn(usage, moments, seen),
        crossed=np.searchsorted(levels, share, side="right"),
        forecast_starts=starts,
        forecast_holds=holds,
        uncounted=uncounted,
        counted=counted,
        blind_starts=(uncounted >= _MIN_UNCOUNTED) & (uncounted > counted),
        blind_holds=uncounted > counted / 3,
    )
