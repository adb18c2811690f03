"""The agent's time: the machine's clock, with each step taken at a moment of the agent's choosing."""

import time
from collections.abc import Callable

LEAST_STEP_SECONDS = 2.0
"""A smaller difference is followed without remark."""
_READING_SECONDS = 0.05


def _uptime() -> float:
    """Unlike `time.monotonic` on Linux, this counts a suspended machine's sleep, which is no step."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Clock:
    """Call it for the time. Between calls of `follow` it runs evenly, so no part sees a step unprepared."""

    def __init__(self, wall: Callable[[], float] = time.time, steady: Callable[[], float] = _uptime) -> None:
        """A made-up clock that never steps is given as both."""
        self._wall, self._steady = wall, steady
        self._offset = self._first_offset = 0.0 if wall is steady else wall() - steady()

    def __call__(self) -> float:
        return self._steady() + self._offset

    def unstepped(self) -> float:
        """Return what the time would be had the clock never stepped, for measuring how long things take."""
        return self._steady() + self._first_offset

    def follow(self) -> float:
        """Go by the machine's clock again. Return by how many seconds it has stepped, or 0."""
        if self._wall is self._steady:
            return 0.0
        before, wall, after = self._steady(), self._wall(), self._steady()
        if after - before > _READING_SECONDS:  # The process was paused between the readings.
            return 0.0
        seconds, self._offset = wall - after - self._offset, wall - after
        return seconds if abs(seconds) >= LEAST_STEP_SECONDS else 0.0
