"""What a budget has used: the agent asks for every group at one moment, a backtest for every moment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np

from inferslo.cost.spend.budget import SpendBudget
from inferslo.records import Floats, Ints, Labels
from inferslo.units import DAY_MINUTES, HOUR, MINUTE

Quantity = Literal["amount", "counted", "uncounted", "uncounted_ok"]
"""What was metered, and three numbers of requests."""

QUARTER = 15
WEEK_DAYS = 7


class HardwareSpan(NamedTuple):
    """A stretch of time for which a group pays for a machine."""

    group: Labels
    start: float
    stop: float
    usd_per_hour: float


class Usage(Protocol):
    @property
    def groups(self) -> list[Labels]: ...

    @property
    def first_minute(self) -> int | None:
        """When the budget first counted a request, in any group."""

    @property
    def rents(self) -> Sequence[HardwareSpan]: ...

    def between(self, quantity: Quantity, start: Ints, stop: Ints) -> Floats:
        """Return the sums from each epoch minute `start` up to its `stop`, with a row for each group."""


def spent_between(usage: Usage, start: Ints, stop: Ints, now: Floats) -> Floats:
    """Return what was metered in these minutes, and the hardware's hours from `start` to `now`."""
    spent = usage.between("amount", start, stop).copy()
    for rent in (rent for rent in usage.rents if rent.group in usage.groups):
        seconds = np.minimum(now, rent.stop) - np.maximum(start * MINUTE, rent.start)
        spent[usage.groups.index(rent.group)] += np.maximum(seconds, 0) / HOUR * rent.usd_per_hour
    return spent


@dataclass(frozen=True)
class Moments:
    """Times at which one budget is judged, in order."""

    budget: SpendBudget
    now: Floats
    stop: Ints
    """For each, the first minute of which nothing is known yet."""

    @classmethod
    def at(cls, budget: SpendBudget, now: float) -> "Moments":
        return cls(budget, np.array([now]), np.array([int(now // MINUTE) + 1]))

    @cached_property
    def minute(self) -> Ints:
        return (self.now // MINUTE).astype(np.int64)

    @cached_property
    def quarter(self) -> Ints:
        """The minute at which each one's quarter hour began. What lies before it changes seldom."""
        return self.minute // QUARTER * QUARTER

    @cached_property
    def _quarterly(self) -> tuple["Moments", Ints]:
        quarters, index = np.unique(self.quarter, return_inverse=True)
        return Moments(self.budget, quarters.astype(np.float64) * MINUTE, quarters), index

    def by_quarter(self, figure: Callable[[Usage, "Moments"], Floats], usage: Usage) -> Floats:
        """Work a figure out once for each quarter hour."""
        quarterly, index = self._quarterly
        return figure(usage, quarterly)[:, index]

    @cached_property
    def period(self) -> tuple[Ints, Ints]:
        edges = list(self.budget.period(float(self.now[0])))
        while edges[-1] <= self.minute[-1]:
            edges.append(self.budget.period(edges[-1] * MINUTE).stop)
        index = np.searchsorted(edges, self.minute, side="right")
        return np.array(edges)[index - 1], np.array(edges)[index]

    def days_seen(self, usage: Usage) -> Ints:
        """Return how many whole days of history there are to learn from, up to a week."""
        first = self.quarter if usage.first_minute is None else usage.first_minute
        return np.asarray(np.clip((self.quarter - first) // DAY_MINUTES, 0, WEEK_DAYS))
