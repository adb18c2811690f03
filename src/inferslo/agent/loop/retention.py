"""Deletes and coarsens old history, with a cap on each sweep so that a wrong clock cannot wipe it."""

import math
from contextlib import suppress

import msgspec

from inferslo.agent.clock import Clock
from inferslo.ledger.store import Ledger
from inferslo.units import HOUR

MAX_PACE = 1.5
"""Seconds of history that may expire per second of running. A clock that is far ahead then takes 8 days to
use up the 4 days that the ledger keeps beyond every window."""

_MAX_REWIND_PACE = 100  # Not at once, or a brief boot in the past would put off retention for years.
_UNSET_BEFORE = 1_577_836_800  # 2020. A machine with no clock battery boots in 1970 or 2000.
_KEY = "believed_time"


class _Stored(msgspec.Struct):
    sweep_time: float = msgspec.field(name="believed")


class Retention:
    """Ages are measured from a stored sweep time, which moves towards the wall clock at a capped pace.

    Only running time counts, so restarts under a wrong clock delete nothing more.
    """

    def __init__(self, ledger: Ledger, clock: Clock, longest_window_seconds: int) -> None:
        self._ledger, self._clock = ledger, clock
        self._longest_window_seconds = longest_window_seconds
        self._advanced_at, self._swept_at = clock.unstepped(), -math.inf

    def tick(self) -> None:
        """Advance the sweep time, and sweep once an hour. Call it about once a minute, in a transaction."""
        now, monotonic = self._clock(), self._clock.unstepped()
        ran, self._advanced_at = max(monotonic - self._advanced_at, 0), monotonic
        if now < _UNSET_BEFORE:
            return
        last = now
        with suppress(msgspec.DecodeError):
            last = msgspec.json.decode(self._ledger.kv.get(_KEY) or b"", type=_Stored).sweep_time
        sweep_time = min(max(now, last - _MAX_REWIND_PACE * ran), last + MAX_PACE * ran)
        self._ledger.kv.set(_KEY, msgspec.json.encode(_Stored(sweep_time)))
        if monotonic - self._swept_at >= HOUR:
            self._swept_at = monotonic
            self._ledger.expire(min(sweep_time, now), self._longest_window_seconds)
