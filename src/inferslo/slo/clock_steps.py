"""Recent steps of the wall clock, to find the true age of requests that were dated before one.

Such dates are in the ledger after a restart, and keep coming from a writer whose own clock did not step.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from inferslo.records import Ints
from inferslo.slo.timeline import AHEAD_MINUTES
from inferslo.slo.windows import Span, minute_of
from inferslo.units import DAY, HOUR, MINUTE

TICKET_SECONDS = HOUR

_MAX_CLOCKS = 8
_USED_AT_PRECISION_SECONDS = 10 * MINUTE  # Any finer, and the steps would be stored again at every request.


class FormerClock(Struct):
    """The clock as it was set before a step."""

    behind: float
    """Seconds behind the present clock."""
    since: float
    """When it took over, by its own time."""
    used_at: float
    """When a request was last dated by it, by the present clock."""


class ClockSteps(Struct):
    """The steps of a minute or more. It is stored as JSON, so the names of its fields are fixed."""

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

    def after_restart(self, now: float, history_seconds: float) -> "ClockSteps":
        """Return the steps that a window still reaches, or none if a reboot has set the clock back."""
        former = [clock for clock in self.former if now - clock.used_at < history_seconds]
        undone = self.stepped_at >= now + MINUTE
        return ClockSteps(former, self.stepped_at) if former and not undone else ClockSteps()

    def is_recent(self, now: float) -> bool:
        return bool(self) and now - self.stepped_at < TICKET_SECONDS

    def stored_spans(self, now: float) -> Iterator[tuple[Span, int]]:
        """Yield spans of the ledger's minutes, each with the offset that converts it to the present clock.

        A minute that two clocks have shown belongs to the later one.
        """
        clocks = [(self.stepped_at, 0.0), *((clock.since, clock.behind) for clock in reversed(self.former))]
        starts = [(minute_of(min(since, now - behind)), round(behind / MINUTE)) for since, behind in clocks]
        shown = [(Span(start, minute_of(now) + 1 - offset), offset) for start, offset in starts]
        for start, stop in pairwise(sorted({edge for span, _ in shown for edge in span})):
            for span, offset in shown:
                if span.start <= start < span.stop:
                    yield Span(start, stop), offset
                    break

    def aligned(self, minute: Ints, now: float) -> Ints:
        """Convert to the present clock those minutes that a forward step makes look too old."""
        if not self:
            return minute
        aligned = self._align_live_writers(minute, now)
        for span, offset in self.stored_spans(now):
            within = (minute >= span.start) & (minute < span.stop)
            aligned = np.maximum(aligned, minute + offset * within)
        return aligned

    def _align_live_writers(self, minute: Ints, now: float) -> Ints:
        """Convert the minutes that are the present by a former clock, if that was in use within a day."""
        present = minute_of(now)
        for clock in self.former:
            if clock.behind >= MINUTE and now - clock.used_at < DAY:
                moved = minute + round(clock.behind / MINUTE)
                distance = np.abs(moved - present)
                if (fits := (distance <= AHEAD_MINUTES) & (distance < present - minute)).any():
                    minute = np.where(fits, np.minimum(moved, present), minute)
                    if now - clock.used_at >= _USED_AT_PRECISION_SECONDS:
                        clock.used_at = now
        return minute
