"""Dates requests that are being written now by this machine's clock, where their own times are far behind.

A live writer's times advance as fast as our clock does. Those of history that is being copied advance faster.
"""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from inferslo.collector.contract import Delivery
from inferslo.records import Floats, Mask
from inferslo.slo.grouping import count_by
from inferslo.units import HOUR, MINUTE

ON_TIME_SECONDS = 90
"""A smaller lag is left alone: it delays a page by no more than itself."""

_LONGEST_FLUSH_SECONDS = 30 * MINUTE
"""Lines that come at once and span more than this are history."""
_LONGEST_ROUND_SECONDS, _ROUND_DRIFT = 2 * HOUR, 0.1
"""Unless batches keep pace with the clock, to within this share, and are at most so far apart."""
_FIRST_FLUSH_SECONDS = 2 * MINUTE
"""How much a writer may have gathered before we last heard of it."""
_COPY_PAUSE_SECONDS, _COPY_GAIN_SECONDS = 10, 3
_PROOF_SIGHTINGS, _PROOF_SECONDS, _PROOF_DRIFT = 3, 10, 0.25
"""A lag is steady once seen so often, for so long, and has moved by at most this share of it."""
_WRITERS_APART_MINUTES = 3
_FORGET_SECONDS = HOUR
_MAX_CLOCKS, _MAX_STREAMS = 16, 2000


class _Clock(Struct):
    """A writer's, known by how far it is behind ours."""

    lag: float
    first_seen_at: float
    last_seen_at: float
    sightings: int = 0
    live: bool = False


class _Progress(Struct, frozen=True):
    """Where a stream's last delivery left off."""

    heard_at: float
    newest: float
    gain: float
    """By how many seconds its times have lately outrun our clock."""


class WriterClocks:
    def __init__(self, aligned: Callable[[float, float], float]) -> None:
        """`aligned` allows for a step of our own clock, after which the writer's may be the right one."""
        self._aligned = aligned
        self._clocks: dict[str, list[_Clock]] = {}
        self._progress: dict[str, _Progress] = {}

    def redate(self, delivery: Delivery, ts: Floats, now: float) -> tuple[Floats, int]:
        """Return the times to count the requests under, and how many were changed. NaN stays."""
        oldest, newest = float(np.fmin.reduce(ts)), float(np.fmax.reduce(ts))
        if np.isnan(newest):
            return ts, 0
        appended = self._was_just_written(delivery, oldest, newest, now)
        earliest = now - (delivery.appended_within or 0)
        if oldest >= earliest - ON_TIME_SECONDS:
            return ts, 0
        written_at = min(max(delivery.written_at or now, earliest), now)
        redated, moved = ts.copy(), 0
        for rows in [~np.isnan(ts)] if appended else _by_writer(ts):
            last = float(ts[rows].max())
            if self._aligned(last, now) < earliest - ON_TIME_SECONDS:
                clock = self._sight(delivery.source, written_at - last, now)
                clock.live |= appended
                if clock.live:
                    redated[rows] += written_at - last
                    moved += int(np.count_nonzero(rows))
        return redated, moved

    def _was_just_written(self, delivery: Delivery, oldest: float, newest: float, now: float) -> bool:
        """Whether the lines were seen to arrive, and span no more time than has passed meanwhile."""
        before, span = self._progress.pop(delivery.origin, None), newest - oldest
        elapsed, gain = max(now - before.heard_at, 0) if before else 0, 0.0
        if before and elapsed < _COPY_PAUSE_SECONDS and oldest >= before.newest - 1:
            gain = max(before.gain + span - elapsed, 0)
        if len(self._progress) >= _MAX_STREAMS:
            del self._progress[next(iter(self._progress))]
        self._progress[delivery.origin] = _Progress(now, newest, gain)
        if before and _LONGEST_FLUSH_SECONDS * (1 - _ROUND_DRIFT) < elapsed <= _LONGEST_ROUND_SECONDS:
            drift = max(abs(newest - before.newest - elapsed), span - elapsed)
            if drift <= _ROUND_DRIFT * elapsed:
                return True
        if delivery.appended_within is None or gain > _COPY_GAIN_SECONDS:
            return False
        room = max(elapsed, delivery.appended_within) + _FIRST_FLUSH_SECONDS
        return span <= min(room, _LONGEST_FLUSH_SECONDS)

    def _sight(self, source: str, lag: float, now: float) -> _Clock:
        clocks = [
            one for one in self._clocks.get(source, ()) if abs(now - one.last_seen_at) < _FORGET_SECONDS
        ]
        clock = next((one for one in clocks if abs(lag - one.lag) <= ON_TIME_SECONDS), _Clock(lag, now, now))
        clock.sightings += 1
        clock.last_seen_at = now
        watched = now - clock.first_seen_at
        if clock.sightings >= _PROOF_SIGHTINGS and watched >= _PROOF_SECONDS:
            clock.live |= abs(lag - clock.lag) <= _PROOF_DRIFT * watched
        others = sorted((one for one in clocks if one is not clock), key=lambda one: not one.live)
        self._clocks[source] = [clock, *others[: _MAX_CLOCKS - 1]]
        return clock


def _by_writer(ts: Floats) -> Iterator[Mask]:
    """Yield the rows whose times lie close together. History is spread out, and yields none."""
    minutes = count_by((ts[~np.isnan(ts)] / MINUTE).astype(np.int64))[0]
    runs = np.split(minutes, np.flatnonzero(np.diff(minutes) >= _WRITERS_APART_MINUTES) + 1)
    if len(runs) <= _MAX_CLOCKS // 2 and all(len(run) * MINUTE <= _LONGEST_FLUSH_SECONDS for run in runs):
        for run in runs:
            yield (ts >= run[0] * MINUTE) & (ts < (run[-1] + 1) * MINUTE)
