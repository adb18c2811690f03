"""What the clock said before its recent steps. A writer on another machine may still say the same."""

import math

import numpy as np

from inferslo.records import Ints
from inferslo.slo.timeline import AHEAD_MINUTES
from inferslo.slo.windows import minute_of
from inferslo.units import DAY, HOUR, MINUTE

DOUBT_SECONDS = HOUR

_MOST_CLOCKS = 8


class Steps:
    def __init__(self) -> None:
        self._stepped_at = -math.inf
        self._behind: list[tuple[float, float]] = []
        """How far each former clock is behind the present one, and when a request last went by it."""

    def __bool__(self) -> bool:
        return bool(self._behind)

    def add(self, seconds: float, now: float) -> None:
        self._behind = [(behind + seconds, used_at + seconds) for behind, used_at in self._behind]
        self._stepped_at += seconds
        if abs(seconds) >= MINUTE:
            self._behind = [*self._behind, (seconds, now)][-_MOST_CLOCKS:]
            self._stepped_at = now

    def in_doubt(self, now: float) -> bool:
        """Whether the clock has stepped by a minute or more so lately that it may yet step back."""
        return now - self._stepped_at < DOUBT_SECONDS

    def aligned(self, minute: Ints, now: float) -> Ints:
        """Move to the present the minutes that are the present by a former clock, and would seem too old."""
        present = minute_of(now)
        for index, (behind, used_at) in enumerate(self._behind):
            if behind >= MINUTE and now - used_at < DAY:
                moved = minute + round(behind / MINUTE)
                distance = np.abs(moved - present)
                if (fits := (distance <= AHEAD_MINUTES) & (distance < present - minute)).any():
                    minute = np.where(fits, np.minimum(moved, present), minute)
                    self._behind[index] = behind, now
        return minute
