"""What the clock said before its recent steps. The ledger, or a remote writer, may still say so."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from inferslo.records import Ints
from inferslo.slo.timeline import AHEAD_MINUTES
from inferslo.slo.windows import Span, minute_of
from inferslo.units import DAY, HOUR, MINUTE

DOUBT_SECONDS = HOUR

_MAX_CLOCKS = 8
_USE_SECONDS = 10 * MINUTE  # Any finer, and the steps would have to be stored again at every request.


class FormerClock(Struct):
    behind: float
    """How far it is behind the present clock."""
    since: float
    """When it took over, by its own time."""
    used_at: float
    """When a request last went by it, by the present clock."""


class Steps(Struct):
    """In a form that can be stored across a restart."""

    former: list[FormerClock] = []
    """Oldest first."""
    stepped_at: float = 0

    def __bool__(self) -> bool:
        return bool(self.former)

    def add(self, seconds: float, now: float) -> None:
        for clock in self.former:
            clock.behind += seconds
            clock.used_at += seconds
        if abs(seconds) >= MINUTE:
            self.former = [*self.former, FormerClock(seconds, self.stepped_at, now)][-_MAX_CLOCKS:]
            self.stepped_at = now

    def resumed(self, now: float, history_seconds: float) -> "Steps":
        """Return those that still matter. None do if the clock has been set back over them unseen."""
        former = [clock for clock in self.former if now - clock.used_at < history_seconds]
        return Steps(former, self.stepped_at) if former and self.stepped_at < now + MINUTE else Steps()

    def in_doubt(self, now: float) -> bool:
        """Whether the clock has stepped by a minute or more so lately that it may yet step back."""
        return bool(self) and now - self.stepped_at < DOUBT_SECONDS

    def eras(self, now: float) -> Iterator[tuple[Span, int]]:
        """Yield stretches of the past as they were filed, each with the minutes to add for their true age.

        A minute that two clocks have shown belongs to the later one.
        """
        clocks = [(self.stepped_at, 0.0), *((clock.since, clock.behind) for clock in reversed(self.former))]
        shifts = [(minute_of(min(since, now - behind)), round(behind / MINUTE)) for since, behind in clocks]
        shown = [(Span(start, minute_of(now) + 1 - shift), shift) for start, shift in shifts]
        for start, stop in pairwise(sorted({edge for span, _ in shown for edge in span})):
            for span, shift in shown:
                if span.start <= start < span.stop:
                    yield Span(start, stop), shift
                    break

    def aligned(self, minute: Ints, now: float) -> Ints:
        """Move forward the minutes that are by a former clock, and would seem too old."""
        if not self:
            return minute
        aligned = self._of_the_present(minute, now)
        for span, shift in self.eras(now):
            within = (minute >= span.start) & (minute < span.stop)
            aligned = np.maximum(aligned, minute + shift * within)
        return aligned

    def _of_the_present(self, minute: Ints, now: float) -> Ints:
        present = minute_of(now)
        for clock in self.former:
            if clock.behind >= MINUTE and now - clock.used_at < DAY:
                moved = minute + round(clock.behind / MINUTE)
                distance = np.abs(moved - present)
                if (fits := (distance <= AHEAD_MINUTES) & (distance < present - minute)).any():
                    minute = np.where(fits, np.minimum(moved, present), minute)
                    if now - clock.used_at >= _USE_SECONDS:
                        clock.used_at = now
        return minute
