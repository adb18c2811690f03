"""When hardware is known to have been running, and at what price.

Time is cut into eras, each from a start of the agent to the next, with the hardware configured then. An
era is charged for as long as the agent watched, and for what came after from its first to its last request:
nothing else says whether the hardware was on while the agent was off. The era before the agent first ran,
which is the only one that files have, was not watched at all.
"""

import math
import sqlite3
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, json

from inferslo.cost.hardware import Hardware
from inferslo.records import Floats
from inferslo.units import HOUR, MINUTE

RESTART_SECONDS = 5 * MINUTE
"""A gap as short as this is the agent restarting, not the hardware being switched off."""

_LAST = "since = (SELECT max(since) FROM eras)"
_CURRENT = "since = (SELECT max(since) FROM eras WHERE since <= ?1)"
"""A clock that was wrong may have left eras that lie ahead."""
_END = "max(watched_until, coalesce(last_request_at, 0))"


class Charge(Struct, frozen=True):
    hardware: Hardware
    start: float
    stop: float

    @property
    def hours(self) -> float:
        return max(self.stop - self.start, 0) / HOUR

    @property
    def usd(self) -> float:
        return self.hours * self.hardware.usd_per_hour

    def within(self, start: float, stop: float) -> "Charge":
        return Charge(self.hardware, max(self.start, start), min(self.stop, stop))


class HardwareUptime:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def begin(self, now: float, hardware: Sequence[Hardware]) -> None:
        """Record that the agent has started, or that its clock has stepped."""
        listed = json.encode(hardware)
        query = f"SELECT since, {_END}, hardware FROM eras WHERE {_CURRENT}"
        last = self._db.execute(query, (now,)).fetchone()
        if last is None and not hardware:
            return
        since, end, before = last or self._open_first(hardware)
        # The clock may have been set back, and no moment is charged twice.
        if self.charges(now, now + RESTART_SECONDS):
            now = max(now, end)
        if since and now - end <= RESTART_SECONDS:
            self.watch(now)
            if before == listed:
                return
        self._db.execute("INSERT OR REPLACE INTO eras VALUES (?, ?, NULL, NULL, ?)", (now, now, listed))

    def watch(self, now: float) -> None:
        """Record that the agent is still running."""
        self._db.execute(
            f"""UPDATE eras SET watched_until = ?1, first_request_at = NULL, last_request_at = NULL
                WHERE {_CURRENT} AND {_END} <= ?1""",
            (now,),
        )

    def record_requests(self, ts: Floats, hardware: Sequence[Hardware]) -> None:
        """Record when some requests ended. `hardware` is used if the ledger has none stored yet."""
        if not len(ts := ts[ts >= MINUTE]):
            return
        eras = self._db.execute("SELECT since, watched_until FROM eras ORDER BY since").fetchall()
        starts, watched = np.array(eras or [self._open_first(hardware)[:2]]).T
        era = np.searchsorted(starts, ts, side="right") - 1
        unwatched = (ts > watched[era]) & (era >= 0)
        for index in np.flatnonzero(np.bincount(era[unwatched])).tolist():
            times = ts[unwatched & (era == index)]
            self._db.execute(
                """UPDATE eras SET first_request_at = min(coalesce(first_request_at, ?1), ?1),
                    last_request_at = max(coalesce(last_request_at, ?2), ?2) WHERE since = ?3""",
                (times.min(), times.max(), starts[index]),
            )

    def charges(self, start: float = 0, stop: float = math.inf) -> list[Charge]:
        """Return what is charged between two moments, oldest first. One machine's charges never overlap."""
        found = []
        rows = self._db.execute(
            f"SELECT * FROM eras WHERE since < ? AND {_END} > ? ORDER BY since", (stop, start)
        )
        for since, watched_until, first, last, listed in rows:
            stretches = [(since, watched_until)]
            if first is not None:
                stretches.append((watched_until if first - watched_until <= RESTART_SECONDS else first, last))
            found += [Charge(each, *stretch) for stretch in stretches for each in _decoded(listed)]
        return [part for charge in found if (part := charge.within(start, stop)).hours]

    def expire(self, before: float) -> None:
        self._db.execute(f"DELETE FROM eras WHERE since > 0 AND {_END} < ? AND NOT {_LAST}", (before,))

    def _open_first(self, hardware: Sequence[Hardware]) -> tuple[float, float, bytes]:
        listed = json.encode(hardware)
        self._db.execute("INSERT INTO eras VALUES (0, 0, NULL, NULL, ?)", (listed,))
        return 0.0, 0.0, listed


@lru_cache(maxsize=64)
def _decoded(listed: bytes) -> tuple[Hardware, ...]:
    return json.decode(listed, type=tuple[Hardware, ...])
