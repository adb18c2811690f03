"""What a server's own gauges say about whether it is hung."""

import math
from collections.abc import Sequence

from msgspec import Struct

from inferslo.slo.hung.verdicts import Memory, Standstill
from inferslo.units import format_count, format_duration


class Activity(Struct, frozen=True):
    """What one engine of a server is doing."""

    engine: str
    """Empty where the server has only one."""
    waiting: float
    running: float
    signs: tuple[float, ...]
    """Figures of which at least one changes when it gets anything done."""
    live: bool
    """Whether they change during a request, and not only at its end."""


class ServerWatch:
    """Adds up stalled time reading by reading, so that a clock step or the agent's absence adds none."""

    def __init__(self, hung_after: float, longest_request: float, longest_gap: float, memory: Memory) -> None:
        self.memory = memory
        self.alive_at = -math.inf
        """When it was last seen to get something done."""
        self.patience = 0.0
        """How long a probe may have to wait for work whose progress cannot be seen."""
        self._hung_after = hung_after
        self._longest_request = max(longest_request, hung_after)
        self._longest_gap = longest_gap
        self._engines = dict(memory.stalled)
        self._read_at: float | None = None
        self._silent_seconds: float | None = None
        self._frozen_seconds: float | None = None
        """The last part of the silence, in which the process has answered nothing at all."""

    @property
    def stalled_seconds(self) -> float:
        return max([self._silent_seconds or 0, *(each.seconds or 0 for each in self._engines.values())])

    def answered(self, at: float, activities: Sequence[Activity]) -> None:
        passed, before = self._advance(at), self._engines
        self._engines, self._silent_seconds, self._frozen_seconds, self.patience = {}, None, None, 0
        self.memory.worked, self.memory.stalled, findings = True, {}, []
        for activity in activities:
            last, busy = before.get(activity.engine), activity.waiting + activity.running > 0
            state = self._engines[activity.engine] = Standstill(activity.signs, 0 if busy else None)
            if last is not None and last.signs != activity.signs:
                self.alive_at = at
            elif last is not None and last.seconds is not None and busy:
                state.seconds = last.seconds + passed
            if not activity.live:
                self.patience = self._longest_request
            if (state.seconds or 0) >= (self._hung_after if activity.live else self._longest_request):
                self.memory.stalled[activity.engine] = state
                findings.append(_stall(activity, state.seconds or 0))
        self.memory.hung = "; ".join(findings[:3]) or None

    def timed_out(self, at: float, *, process_answers: bool, served_at: float) -> None:
        """`served_at` is when a request was last known to succeed, whatever became of the metrics page."""
        passed, unserved = self._advance(at), max(at - served_at, 0)
        silent, frozen = (
            0 if before is None else min(before + passed, unserved)
            for before in (self._silent_seconds, self._frozen_seconds)
        )
        self._silent_seconds, self._frozen_seconds = silent, None if process_answers else frozen
        self.patience = self._longest_request if process_answers else 0
        if unserved < self._hung_after and not self.memory.stalled:
            self.memory.hung = None
        elif self.memory.worked and (
            silent >= self._longest_request or (self._frozen_seconds or 0) >= self._hung_after
        ):
            what = "is stuck in one step" if process_answers else "is frozen or cut off"
            self.memory.hung = f"{what}: its metrics page has timed out for {format_duration(silent)}"

    def forget(self) -> None:
        """Drop the figures, when the next reading will come too late to say when they changed."""
        self._engines, self.patience = {}, 0

    def failed(self, at: float) -> None:
        """Record a refused or failed scrape. It means a restart or a wrong setting, and changes no page."""
        self._advance(at)
        self._silent_seconds, self._frozen_seconds, self.patience = None, None, 0

    def _advance(self, at: float) -> float:
        passed = 0 if self._read_at is None else min(max(at - self._read_at, 0), self._longest_gap)
        self._read_at = at
        return passed


def _stall(activity: Activity, seconds: float) -> str:
    counts = {"running": activity.running, "waiting": activity.waiting}
    work = " and ".join(f"{format_count(int(n), 'request')} {state}" for state, n in counts.items() if n)
    done = "made no progress" if activity.live else "finished nothing"
    where = f" ({activity.engine})" if activity.engine else ""
    return f"has {done} for {format_duration(seconds)} with {work}{where}"
