"""Counts over trailing windows: for many groups at one moment, or for one group at many moments."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from inferslo.records import Floats, Ints, Mask
from inferslo.slo.counts import Tally
from inferslo.slo.grouping import count_by
from inferslo.slo.windows import minute_of
from inferslo.units import MINUTE

AHEAD_MINUTES = 6
"""A request may be stamped 5 minutes ahead of the clock, which can be in the sixth minute from this one."""


class View:
    """Counts by window in seconds. Each position in the arrays is one case to judge."""

    def __init__(self, windows: Sequence[int], bad: Ints, total: Ints) -> None:
        self.cases = bad.shape[1]
        self.bad: Mapping[int, Ints] = dict(zip(windows, bad, strict=True))
        self.total: Mapping[int, Ints] = dict(zip(windows, total, strict=True))
        self.ratio: Mapping[int, Floats] = dict(zip(windows, bad / np.maximum(total, 1), strict=True))
        """An empty window has 0, so it exceeds no threshold. Ask `total` before calling it healthy."""

    def tally(self, window: int, case: int) -> Tally:
        return Tally(int(self.bad[window][case]), int(self.total[window][case]))


class Timeline:
    """A ring of recent minutes for each group, with a running sum for each window."""

    def __init__(self, windows: Iterable[int]) -> None:
        self.windows = sorted(set(windows))
        # The spare hour keeps the oldest minutes for a clock that steps back.
        self._slots = self.windows[-1] // MINUTE + AHEAD_MINUTES + 60
        self._minute_in_slot = np.full(self._slots, np.iinfo(np.int64).min)
        self._ring = np.zeros((self._slots, 2, 1), dtype=np.int32)
        self._sums = np.zeros((len(self.windows), 2, 1), dtype=np.int64)
        self._starts = [0] * len(self.windows)
        self._stop = 0

    def add(self, group: Ints, minute: Ints, bad: Ints, total: Ints, now: float) -> None:
        """Count these rows. Those that no window can reach are ignored."""
        self._move(now)
        if len(group):
            self._make_room(int(group.max()) + 1)
        keep = (minute >= self._starts[-1]) & (minute < self._stop + AHEAD_MINUTES)
        group, minute = group[keep], minute[keep]
        slot = minute % self._slots
        self._ring[count_by(slot[self._minute_in_slot[slot] != minute])[0]] = 0
        self._minute_in_slot[slot] = minute
        window, row = np.nonzero((minute >= np.array(self._starts)[:, None]) & (minute < self._stop))
        for index, counts in enumerate((bad[keep], total[keep])):
            np.add.at(self._ring[:, index], (slot, group), counts.astype(np.int32))
            np.add.at(self._sums[:, index], (window, group[row]), counts[row])

    def view(self, now: float, groups: int = 1) -> View:
        """Return the windows at `now`, one case for each of the first `groups`. Valid until the next call."""
        self._move(now)
        self._make_room(groups)
        return View(self.windows, self._sums[:, 0, :groups], self._sums[:, 1, :groups])

    def keep(self, groups: Ints) -> None:
        """Drop the other groups, and number these from zero."""
        self._ring, self._sums = self._ring[:, :, groups], self._sums[:, :, groups]

    def used(self) -> Mask:
        """Return the groups with a request that some window holds, or will."""
        ahead = self._between(self._stop, self._stop + AHEAD_MINUTES)
        return np.asarray(self._sums[-1, 1] + ahead[1] > 0)

    def _move(self, now: float) -> None:
        starts, stop = [minute_of(now - window) for window in self.windows], minute_of(now) + 1
        if starts == self._starts and stop == self._stop:
            return
        if 0 <= stop - self._stop <= AHEAD_MINUTES and all(map(int.__ge__, starts, self._starts)):
            self._sums += self._between(self._stop, stop)
            self._sums -= np.stack(list(map(self._between, self._starts, starts)))
        else:
            self._sums = np.stack(list(map(self._between, starts, [stop, *starts]))).cumsum(axis=0)
        self._starts, self._stop = starts, stop

    def _between(self, start: int, stop: int) -> Ints:
        minutes = np.arange(start, stop)
        slots = minutes % self._slots
        return np.asarray(self._ring[slots[self._minute_in_slot[slots] == minutes]].sum(0, dtype=np.int64))

    def _make_room(self, groups: int) -> None:
        held = self._ring.shape[2]
        if groups > held:
            padding = ((0, 0), (0, 0), (0, max(groups - held, held // 4)))
            self._ring, self._sums = np.pad(self._ring, padding), np.pad(self._sums, padding)


def moments_after(minutes: Ints, reach_seconds: int, end: float) -> Floats:
    """Return each whole minute before `end` at which one of `minutes` is within reach, and then `end`.

    The first moment out of reach is included too, so that whatever began is seen to finish.
    """
    minutes = np.unique(minutes)
    lengths = np.minimum(np.diff(minutes, append=minute_of(end) + 1), reach_seconds // MINUTE + 2)
    steps = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    moments = (np.repeat(minutes + 1, lengths) + steps) * float(MINUTE)
    return np.append(moments[moments < end], end)


def latch(starts: Mask, holds: Mask) -> Mask:
    """Return the moments at which an alert has started and has held ever since."""
    step = np.arange(1, len(starts) + 1)
    return np.asarray(np.maximum.accumulate(step * starts) > np.maximum.accumulate(step * ~holds))


def view_at(moments: Floats, windows: Sequence[int], minute: Ints, bad: Ints, total: Ints) -> View:
    """Return one case for each moment. Only the last moment sees the minute that it falls in."""
    order = np.argsort(minute)
    minute = minute[order]
    stops = (moments // MINUTE).astype(np.int64)
    stops[-1] += 1
    last = np.searchsorted(minute, stops)
    first = np.searchsorted(minute, ((moments - np.array(windows)[:, None]) // MINUTE).astype(np.int64))
    bad, total = (np.concatenate([[0], column[order].cumsum()]) for column in (bad, total))
    return View(windows, bad[last] - bad[first], total[last] - total[first])
