"""What a run of failed probes says about whether the server is hung."""

import math
from enum import StrEnum

from msgspec import Struct

from inferslo.slo.hung.verdicts import Memory
from inferslo.units import MINUTE, format_duration

TICKET_SECONDS = 10 * MINUTE

_JITTER_SECONDS = 1  # Without it, a probe that ends a moment early would cost a whole further interval.


class Result(StrEnum):
    """How a probe ended. The words are values of a metric's label."""

    OK = "ok"
    TIMEOUT = "timeout"
    CONNECT_TIMEOUT = "connect_timeout"
    UNREACHABLE = "unreachable"
    UNAVAILABLE = "unavailable"
    RATE_LIMITED = "rate_limited"
    REJECTED = "rejected"
    NO_KEY = "no_key"
    SERVER_ERROR = "server_error"
    CUT_SHORT = "cut_short"
    GARBLED = "garbled"
    UNEXPECTED_REPLY = "unexpected_reply"


_BROKEN = (Result.TIMEOUT, Result.SERVER_ERROR, Result.CUT_SHORT)
_BROKEN_UNLESS_MISDIRECTED = (Result.CONNECT_TIMEOUT, Result.GARBLED, Result.UNEXPECTED_REPLY)
_RESTARTING = (Result.UNREACHABLE, Result.UNAVAILABLE)
_MAYBE_QUEUED = (Result.TIMEOUT, Result.CONNECT_TIMEOUT, Result.UNAVAILABLE, Result.RATE_LIMITED)


class _Streak(Struct):
    probes: int = 0
    seconds: float = 0.0

    def add(self, took: float, since_last: float) -> None:
        self.seconds += since_last if self.probes else took
        self.probes += 1

    def lasts(self, seconds: float) -> bool:
        return self.probes >= 2 and self.seconds >= seconds - _JITTER_SECONDS


class ProbeWatch:
    """Pages for failures that blame the server. The rest, such as a wrong key, get a ticket if they last."""

    def __init__(self, hung_after: float, restart_time: float, longest_gap: float, memory: Memory) -> None:
        self.memory = memory
        self._hung_after = hung_after
        self._restart_time = max(restart_time, hung_after)
        self._longest_gap = longest_gap
        self._ended_at = -math.inf
        self._failing, self._down, self._broken = _Streak(), _Streak(), _Streak()

    def hear(
        self, result: Result, cause: str, at: float, took: float, *, alive_at: float, patience: float
    ) -> None:
        """Record a probe's result.

        `alive_at` is when the server was last seen to do other work, behind which a probe may queue.
        """
        since_last = min(max(at - self._ended_at, 0), self._longest_gap)
        self._ended_at, memory = at, self.memory
        if result is Result.OK:
            memory.worked, memory.hung, memory.failing = True, None, None
            self._failing, self._down, self._broken = _Streak(), _Streak(), _Streak()
            return
        self._failing.add(took, since_last)
        if self._failing.lasts(TICKET_SECONDS):
            memory.failing = _failures(self._failing, cause)
        # A frozen server's backlog of connections fills up, so its timeouts turn into connect timeouts.
        aimed_right = memory.worked or (result is Result.CONNECT_TIMEOUT and self._broken.probes > 0)
        broken = result in _BROKEN or (aimed_right and result in _BROKEN_UNLESS_MISDIRECTED)
        # A hung server's queue fills up and turns requests away too, so that alone ends no page.
        waited = since_last if result in (Result.UNAVAILABLE, Result.RATE_LIMITED) else took
        queued = result in _MAYBE_QUEUED and at - alive_at <= waited
        if queued or result is Result.REJECTED:
            memory.hung, self._down, self._broken = None, _Streak(), _Streak()
            return
        if broken:
            self._broken.add(took, since_last)
        else:
            self._broken = _Streak()
        if broken or (memory.worked and result in _RESTARTING):
            self._down.add(took, since_last)
        else:
            self._down = _Streak()
        least = patience if result is Result.TIMEOUT else 0
        if self._broken.lasts(max(self._hung_after, least)) or self._down.lasts(
            max(self._restart_time, least)
        ):
            memory.hung = _failures(self._failing, cause)

    def paused(self, at: float, *, alive_at: float) -> None:
        """While probes are paused, any work that the server has done since the last one ends the page."""
        self._ended_at = at if math.isinf(self._ended_at) else self._ended_at
        if alive_at > self._ended_at:
            self.memory.hung = self.memory.failing = None
        self._failing, self._down, self._broken = _Streak(), _Streak(), _Streak()


def _failures(streak: _Streak, cause: str) -> str:
    return f"has failed {streak.probes} times in a row over {format_duration(streak.seconds)}: {cause}"
