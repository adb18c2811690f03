"""How a spend budget stands at one moment, for reports and metrics."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from inferslo.cost.spend.forecast import outlook
from inferslo.cost.spend.signals import ROUNDING
from inferslo.cost.spend.usage import Moments, Usage, spent_between
from inferslo.slo.places import is_other
from inferslo.units import MINUTE

State = Literal["within", "at_risk", "exceeded", "no_data", "unmeasurable"]


@dataclass(frozen=True, slots=True)
class Standing:
    limit: float
    spent: float | None
    """None if nothing could be counted."""
    likely: float | None
    """For the rest of the period, as is `least`."""
    least: float | None
    uncounted_requests: int
    pooled: bool = False
    """Whether this is `other`: the sum of many groups, each of which has the limit to itself."""

    @property
    def forecast(self) -> float | None:
        return None if self.spent is None or self.likely is None else self.spent + self.likely

    @property
    def remaining(self) -> float | None:
        return None if self.spent is None or self.pooled else 1 - self.spent / self.limit

    @property
    def state(self) -> State:
        if self.spent is None:
            return "no_data"
        if self.pooled:
            return "unmeasurable"
        most = self.limit * (1 + ROUNDING)
        return "exceeded" if self.spent > most else "at_risk" if (self.forecast or 0) > most else "within"


def standings(usage: Usage, moments: Moments) -> list[Standing]:
    """Return each group's, at the only moment."""
    seen, start = outlook(usage, moments), moments.period[0]
    counted, uncounted = (usage.between(each, start, moments.stop)[:, 0] for each in ("counted", "uncounted"))
    found = []
    for row, (spent, likely, least) in enumerate(np.hstack([seen.spent, seen.likely, seen.least]).tolist()):
        # An idle period has spent nothing, but only a budget that has counted before can know that.
        known = spent > 0 or counted[row] or not (uncounted[row] or usage.first_minute is None)
        likely = None if math.isnan(likely) else likely
        standing = Standing(
            moments.budget.limit, spent, likely, least, int(uncounted[row]), is_other(usage.groups[row])
        )
        found.append(standing if known else replace(standing, spent=None, likely=None, least=None))
    return found


def exhausted_at(standing: Standing, moments: Moments, usage: Usage, row: int, step: int) -> float | None:
    """Return when the limit was reached, to `step` minutes, or when the forecast spread evenly reaches it."""
    start, stop, now = int(moments.period[0][0]), int(moments.period[1][0]), float(moments.now[0])
    if standing.spent is None or standing.state in ("within", "unmeasurable"):
        return None
    if standing.state == "at_risk":
        return now + (stop * MINUTE - now) * (standing.limit - standing.spent) / (standing.likely or 1)

    def spent_before(minute: int) -> float:
        until = np.array([minute])
        return float(spent_between(usage, moments.period[0], until, until * float(MINUTE))[row, 0])

    minutes = range(start, int(moments.stop[0]) + step, step)
    index = bisect_left(minutes, standing.limit * (1 - ROUNDING), key=spent_before)
    return min((start + index * step) * MINUTE, now)
