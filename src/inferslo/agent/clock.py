"""The agent's two clocks: wall time for dates, and monotonic time for durations."""

import time
from collections.abc import Callable
from typing import Protocol, runtime_checkable

MIN_STEP_SECONDS = 2.0
"""A smaller change of the wall clock is followed, but does not count as a step."""
_MAX_READING_SECONDS = 0.05


@runtime_checkable
class StepListener(Protocol):
    """A part that stores wall times in the ledger, since a monotonic time means nothing after a restart.

    A timer that lives only in memory uses `Clock.unstepped` instead.
    """

    def on_clock_step(self, seconds: float, now: float) -> None:
        """Move the stored times by `seconds`. Called under the lock, before the new time is used."""


def _uptime() -> float:
    """Unlike `time.monotonic` on Linux, this counts a suspended machine's sleep, which is no step."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Clock:
    """Call it for the wall time. That jumps only in `follow`, never in the middle of a part's work."""

    def __init__(self, wall: Callable[[], float] = time.time, steady: Callable[[], float] = _uptime) -> None:
        """For a simulated clock that never steps, pass the same function twice."""
        self._wall, self._steady = wall, steady
        self._offset = self._first_offset = 0.0 if wall is steady else wall() - steady()

    def __call__(self) -> float:
        return self._steady() + self._offset

    def unstepped(self) -> float:
        """Return the monotonic time, for timers. It equals the wall time until the clock steps."""
        return self._steady() + self._first_offset

    def to_wall(self, unstepped: float) -> float:
        """Convert a monotonic time to the wall clock as it is set now."""
        return unstepped + (self._offset - self._first_offset)

    def follow(self) -> float:
        """Adopt the machine's wall time. Return by how many seconds it has stepped, or 0."""
        if self._wall is self._steady:
            return 0.0
        before, wall, after = self._steady(), self._wall(), self._steady()
        if after - before > _MAX_READING_SECONDS:  # The process was paused between the readings.
            return 0.0
        seconds, self._offset = wall - after - self._offset, wall - after
        return seconds if abs(seconds) >= MIN_STEP_SECONDS else 0.0
