"""Adding up columns by key."""

import numpy as np
from numpy.typing import NDArray

from inferslo.records import Floats, Ints, Mask

_MIN_RUN = 32
"""Rows with one key that lie side by side, as minutes do, are added up as a run if there are so many."""


class Grouping:
    """Rows sorted out by key once, for adding up any number of columns."""

    def __init__(self, keys: Ints) -> None:
        self._row_keys = keys
        self._runs: Ints | None = None
        self._slots: Ints | None = None
        self._used: Ints | None = None
        changes = keys[1:] != keys[:-1]
        count = np.count_nonzero(changes)
        if not count:
            self.keys, self.rows = keys[:1], np.full(min(len(keys), 1), len(keys))
            """The distinct keys in order, and how many rows each has."""
            return
        if count * _MIN_RUN < len(keys):
            edges = np.concatenate([[0], changes.nonzero()[0] + 1, [len(keys)]])
            self._runs, lengths = edges[:-1], edges[1:] - edges[:-1]
            self.keys, self._slots = np.unique(keys[self._runs], return_inverse=True)
            self.rows = np.bincount(self._slots, lengths).astype(np.int64)
        elif (low := _dense_base(keys)) is not None:
            self._slots = keys - low
            self._used, self.rows = _counted(self._slots)
            self.keys = self._used + low
        else:
            self.keys, self._slots, self.rows = np.unique(keys, return_inverse=True, return_counts=True)

    def codes(self) -> Ints:
        """Return each row's index into the distinct keys."""
        if self._slots is None or self._used is None:
            return self.keys.searchsorted(self._row_keys)
        ranks = np.zeros(self._used[-1] + 1, dtype=np.int64)
        ranks[self._used] = np.arange(len(self._used))
        return ranks[self._slots]

    def sums(self, column: NDArray[np.generic]) -> Floats:
        if column.dtype == np.bool_ and (count := np.count_nonzero(column)) in (0, len(column)):
            return np.asarray(self.rows * float(count > 0))
        column = column.astype(np.float64, copy=False)
        if self._slots is None:
            return np.asarray(column.sum(keepdims=True)[: len(self.keys)])
        sums = np.bincount(self._slots, column if self._runs is None else np.add.reduceat(column, self._runs))
        return np.asarray(sums if self._used is None else sums[self._used], dtype=np.float64)

    def known(self, column: Floats | Mask) -> tuple[Ints, Ints, Floats]:
        """Return the keys that have a known value, how many each has, and their sums. None is negative."""
        unknown = np.isnan(column)
        count = np.count_nonzero(unknown)
        if count == len(column):
            return self.keys[:0], self.rows[:0], np.zeros(0)
        if not count:
            return self.keys, self.rows, self.sums(column)
        rows = self.rows - self.sums(unknown).astype(np.int64)
        some = rows > 0
        return self.keys[some], rows[some], self.sums(np.fmax(column, 0.0))[some]


def sum_by(keys: Ints, *weights: NDArray[np.generic]) -> tuple[Ints, Ints, list[Floats]]:
    """Return the distinct keys in order, how many rows each has, and each weight's sums."""
    grouping = Grouping(keys)
    return grouping.keys, grouping.rows, list(map(grouping.sums, weights))


def count_by(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys in order, and how many rows each has. Quicker where there are many."""
    if (low := _dense_base(keys) if len(keys) else None) is None:
        return np.unique(keys, return_counts=True)
    used, rows = _counted(keys - low)
    return used + low, rows


def _dense_base(keys: Ints) -> int | None:
    """Return the lowest key if the keys are dense enough to index an array, which saves the sort."""
    low = int(keys.min())
    return low if int(keys.max()) - low <= 8 * len(keys) + 512 else None


def _counted(slots: Ints) -> tuple[Ints, Ints]:
    rows = np.bincount(slots)
    used = (rows > 0).nonzero()[0]
    return used, rows[used]
