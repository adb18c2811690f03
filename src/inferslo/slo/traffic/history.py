"""Requests by minute over the last two weeks, and how long a silence must last to be unusual by them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from inferslo.records import Ints, Mask
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span, in_maintenance
from inferslo.units import DAY_MINUTES

EARLIER_DAYS = (1, 2, 3, 4, 5, 6, 7)
SAME_WEEKDAYS = (7, 14)
HISTORY_MINUTES = (SAME_WEEKDAYS[-1] + 1) * DAY_MINUTES

MIN_WAIT_MINUTES = 3
MISSED_REQUESTS = 20
"""If this many requests are expected at random, none comes about twice in a billion times."""
CHANCE = 1e-7
"""A run of empty minutes this improbable is unusual, where requests come in bursts."""
EMPTY_PRIOR = 0.1
"""Added to the count of empty minutes, since a short stretch without any does not rule them out."""

RECENT_MINUTES = 30
MIN_RECENT_MINUTES = 20
NEW_SERVICE_MINUTES = 120
"""The longer look back for a service that has no working day to compare with."""
BEFORE_MINUTES, AFTER_MINUTES = 15, 75
"""The stretch of each earlier day that is compared. Closing times vary, and daylight saving adds an hour."""

BUSY_REQUESTS = 3
WORKDAY_MINUTES = 5 * 60
"""Traffic with fewer busy minutes than this in a day is a job, whose end says nothing."""
WORKDAY_SHARE = 1 / 3
"""A day with less than this part of the busiest day's requests is a day off."""
MAX_PAUSES = 2
"""More than this in the hours before, and a new service's traffic is taken to come and go."""


class History:
    """Minutes in which all of `objectives` are in maintenance count for nothing."""

    def __init__(self, objectives: Sequence[Objective]) -> None:
        self._objectives = objectives
        self._counts = np.zeros(HISTORY_MINUTES + DAY_MINUTES, dtype=np.int64)
        self._base = 0
        self.heard: Span | None = None
        """From the first minute with a request to the last."""

    def add(self, minute: Ints, requests: Ints) -> None:
        """Each of `requests` is above zero."""
        first, stop = int(minute.min()), int(minute.max()) + 1
        if stop > self._base + len(self._counts):
            base = stop - HISTORY_MINUTES
            self._counts, self._base = self.between(base, base + len(self._counts)), base
        kept = minute >= self._base
        np.add.at(self._counts, minute[kept] - self._base, requests[kept])
        known = self.heard or Span(first, stop)
        self.heard = Span(min(known.start, first), max(known.stop, stop))

    def shift(self, minutes: int) -> None:
        self._base += minutes
        self.heard = self.heard and Span(self.heard.start + minutes, self.heard.stop + minutes)

    def between(self, start: int, stop: int) -> Ints:
        counts = np.zeros(stop - start, dtype=np.int64)
        low, high = max(start, self._base), min(stop, self._base + len(self._counts))
        if low < high:
            counts[low - start : high - start] = self._counts[low - self._base : high - self._base]
        return counts

    def recent_wait(self, stop: int, minutes: int = RECENT_MINUTES) -> float:
        """Return how many minutes of silence are unusual, judging by the `minutes` before `stop`."""
        counts = self._counted(stop - minutes, stop)
        if np.count_nonzero(counts) < MIN_RECENT_MINUTES:
            return math.inf
        # The longest gap may be the time before the service opened, or an earlier crash.
        return _wait(counts, without=int(_gaps(counts).max(initial=0)))

    def weekday_wait(self, minute: int) -> float | None:
        """Return the unusual silence at this time on this weekday, by the steadier of two weeks, if any."""
        return min(map(self.wait_around, self._known(minute, SAME_WEEKDAYS)), default=None)

    def workday_wait(self, minute: int) -> float | None:
        """Return the unusual silence at this time on the last working days, less the least steady third."""
        half = DAY_MINUTES // 2
        days = {then: self.between(then - half, then + half) for then in self._known(minute, EARLIER_DAYS)}
        least = WORKDAY_SHARE * max((counts.sum() for counts in days.values()), default=0)
        waits = sorted(
            self.wait_around(then)
            for then, counts in days.items()
            if counts.sum() >= least and np.count_nonzero(counts >= BUSY_REQUESTS) >= WORKDAY_MINUTES
        )
        return waits[-1 - len(waits) // 3] if waits else None

    def is_continuous(self, watched_from: int, stop: int) -> bool:
        """Whether traffic without a working day behind it has looked like a service's, and not a job's."""
        counts = self._counted(max(watched_from, stop - 2 * WORKDAY_MINUTES), stop)
        pauses = np.count_nonzero(_gaps(counts) >= MIN_WAIT_MINUTES)
        return bool(2 * np.count_nonzero(counts) > len(counts) and pauses <= MAX_PAUSES)

    def _known(self, minute: int, days: Iterable[int]) -> list[int]:
        earlier = (minute - day * DAY_MINUTES for day in days)
        return [then for then in earlier if self.heard and then - BEFORE_MINUTES >= self.heard.start]

    def wait_around(self, minute: int) -> float:
        """Return how many minutes of silence are unusual, judging by the traffic around `minute`."""
        counts = self._counted(minute - BEFORE_MINUTES, minute + AFTER_MINUTES)
        if not len(counts):
            return MIN_WAIT_MINUTES
        return max(_wait(counts), 2 * int(_gaps(counts).max(initial=0))) if counts.any() else math.inf

    def _counted(self, start: int, stop: int) -> Ints:
        return self.between(start, stop)[~shared_maintenance(self._objectives, start, stop)]


def shared_maintenance(objectives: Iterable[Objective], start: int, stop: int) -> Mask:
    """Return the minutes from `start` up to `stop` in which every objective is in maintenance."""
    schedules = {objective.maintenance for objective in objectives} or {()}
    return np.asarray(np.all([in_maintenance(each, np.arange(start, stop)) for each in schedules], axis=0))


def _wait(counts: Ints, without: int = 0) -> float:
    """Return how many silent minutes chance does not explain, ignoring `without` of the empty ones."""
    minutes = len(counts) - without
    empty_share = (minutes - np.count_nonzero(counts) + EMPTY_PRIOR) / (minutes + 1)
    by_rate = MISSED_REQUESTS * minutes / int(counts.sum())
    return max(MIN_WAIT_MINUTES, by_rate, math.log(CHANCE) / math.log(empty_share))


def _gaps(counts: Ints) -> Ints:
    """Return the length of each run of empty minutes, with zeros among them."""
    return np.diff(np.concatenate([[-1], np.flatnonzero(counts), [len(counts)]])) - 1
