"""Tells apart the two times that a local clock shows the same hour, when daylight saving ends."""

from datetime import datetime, tzinfo

import numpy as np

from inferslo.records import Floats
from inferslo.slo.grouping import Grouping

QUARTER_HOUR = 900
"""Clocks change on one."""


class RepeatedHour:
    """One for each stream, whose lines are roughly in order: the second pass starts where times jump back."""

    def __init__(self) -> None:
        self._latest = 0.0
        self._repeating = False

    def resolve(self, seconds: Floats, zone: tzinfo | None) -> Floats:
        """Take local times that were all read as the first pass, and move those of the second."""
        quarters = Grouping((seconds // QUARTER_HOUR).astype(np.int64))
        repeats = np.array([_repeat_after(at, zone) for at in (quarters.keys * QUARTER_HOUR).tolist()])
        read_last = seconds[-1]
        if repeats.any():
            repeat = repeats[quarters.codes()]
            behind = np.maximum(np.maximum.accumulate(seconds), self._latest) - seconds
            # Lines that are a whole repeat and more behind are out of order, which tells nothing.
            jumped = (repeat > 0) & (behind > repeat / 2) & (behind < 2 * repeat)
            seconds = seconds + repeat * (np.logical_or.accumulate(jumped) | self._repeating)
        self._latest, self._repeating = float(seconds[-1]), bool(seconds[-1] > read_last)
        return seconds


def _repeat_after(instant: int, zone: tzinfo | None) -> float:
    """Return how many seconds later the clock shows this time again, or 0."""
    return datetime.fromtimestamp(instant, zone).replace(fold=1).timestamp() - instant
