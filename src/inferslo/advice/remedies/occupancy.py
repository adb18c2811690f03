"""Counts the requests in flight, from when each began and ended."""

import numpy as np

from inferslo.records import Floats


class Occupancy:
    """How many requests were between two moments of their lives, at any time."""

    def __init__(self, start: Floats, stop: Floats, weight: Floats) -> None:
        known = stop >= start
        times = np.concatenate([[0.0], start[known], stop[known]])
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        self._count = np.cumsum(np.concatenate([[0.0], weight[known], -weight[known]])[order])
        self._area = np.concatenate([[0.0], np.cumsum(self._count[:-1] * np.diff(self._times))])

    def at(self, times: Floats) -> Floats:
        return self._count[np.searchsorted(self._times, times, side="right") - 1]

    def mean(self, start: Floats, stop: Floats) -> Floats:
        area = np.interp(stop, self._times, self._area) - np.interp(start, self._times, self._area)
        return np.asarray(area / (stop - start))
