"""When each machine had a request in flight: one bit a second, so that requests may be read in any order.

A bit says what held at one instant of its second. The instant differs from second to second, which keeps the
count fair for requests that are shorter than a second, and for logs whose times are whole seconds.
"""

import sqlite3

import numpy as np

from inferslo.records import Floats, Ints
from inferslo.slo.grouping import sum_by
from inferslo.units import HOUR

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread most evenly between whole numbers.
_LONGEST_HOURS = 24


class Busy:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, machine: int, ts: Floats, latency_seconds: Floats) -> int:
        """Mark these requests' time, and return how many seconds had not been marked before."""
        known = (latency_seconds > 0) & (ts > _LONGEST_HOURS * HOUR)
        ended, took = ts[known], np.minimum(latency_seconds[known], _LONGEST_HOURS * HOUR)
        start, stop = _next_instant(ended - took), _next_instant(ended)
        added = 0
        while (left := start < stop).any():
            # Each turn takes the part of every request that lies in its last hour.
            start, stop = start[left], stop[left]
            hours = (stop - 1) // HOUR
            cut = np.maximum(start, hours * HOUR)
            for hour in sum_by(hours)[0].tolist():
                rows = hours == hour
                added += self._mark(machine, hour, cut[rows] - hour * HOUR, stop[rows] - hour * HOUR)
            stop = cut
        return added

    def seconds(self, machine: int, start: float, stop: float) -> int:
        first, last = _next_instant(np.array([start, stop])).tolist()
        query = "SELECT hour * 3600, bits FROM busy WHERE machine = ? AND hour BETWEEN ? AND ?"
        return sum(
            int(
                np.count_nonzero(np.unpackbits(np.frombuffer(bits, np.uint8))[max(first - at, 0) : last - at])
            )
            for at, bits in self._db.execute(query, (machine, first // HOUR, last // HOUR))
        )

    def expire(self, before: float) -> None:
        self._db.execute("DELETE FROM busy WHERE hour < ?", (before // HOUR,))

    def _mark(self, machine: int, hour: int, start: Ints, stop: Ints) -> int:
        steps = np.bincount(start, minlength=HOUR + 1) - np.bincount(stop, minlength=HOUR + 1)
        marked = int.from_bytes(np.packbits(steps.cumsum()[:HOUR] > 0).tobytes())
        row = self._db.execute(
            "SELECT bits FROM busy WHERE machine = ? AND hour = ?", (machine, hour)
        ).fetchone()
        before = int.from_bytes(row[0]) if row else 0
        if added := (marked & ~before).bit_count():
            bits = (marked | before).to_bytes(HOUR // 8)
            self._db.execute("INSERT OR REPLACE INTO busy VALUES (?, ?, ?)", (machine, hour, bits))
        return added


def _next_instant(ts: Floats) -> Ints:
    """Return the first second whose instant is not before each moment."""
    second = np.floor(ts)
    turns = second * _GOLDEN
    return np.asarray(second + (turns - np.floor(turns) < ts - second), dtype=np.int64)
