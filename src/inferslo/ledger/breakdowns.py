"""Breakdowns by the hour, coarsened to days once no window needs the hours."""

import sqlite3
import zlib
from collections.abc import Iterable

import numpy as np

from inferslo.slo.breakdown import Breakdown
from inferslo.slo.windows import Span

HOURS, DAYS = 60, 1440

_LOOSE_ROWS = 64
_MERGE_AT_CELLS = 200_000


class Breakdowns:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._loose = 0

    def add(self, hour_start: int, breakdown: Breakdown) -> None:
        """Append, which costs no read. Merging is put off until enough rows have gathered."""
        self._insert(hour_start, HOURS, breakdown, packed=False)
        self._loose += 1
        if self._loose >= _LOOSE_ROWS:
            self._loose = 0
            for (start,) in self._db.execute(
                "SELECT DISTINCT start FROM breakdowns WHERE NOT packed"
            ).fetchall():
                self._merge(start, HOURS, "start = ? AND width = ?", (start, HOURS))

    def over(self, span: Span) -> Breakdown:
        """Add up every hour or day that the span touches."""
        touched = "start > ? AND start < ? AND start + width > ?"
        return self._read(touched, (span.start - DAYS, span.stop, span.start))

    def coarsen(self, before_minute: int) -> None:
        query = f"SELECT DISTINCT start / {DAYS} * {DAYS} FROM breakdowns WHERE start < ? AND width = {HOURS}"
        for (day,) in self._db.execute(query, (before_minute // DAYS * DAYS,)).fetchall():
            self._merge(day, DAYS, "start >= ? AND start < ?", (day, day + DAYS))

    def expire(self, before_minute: int) -> None:
        self._db.execute("DELETE FROM breakdowns WHERE start < ?", (before_minute,))

    def _merge(self, start: int, width: int, where: str, values: tuple[int, ...]) -> None:
        merged = self._read(where, values)
        self._db.execute(f"DELETE FROM breakdowns WHERE {where}", values)
        self._insert(start, width, merged, packed=True)

    def _read(self, where: str, values: tuple[int, ...]) -> Breakdown:
        rows = self._db.execute(f"SELECT cells, packed FROM breakdowns WHERE {where}", values)
        return _total(_decode(zlib.decompress(cells) if packed else cells) for cells, packed in rows)

    def _insert(self, start: int, width: int, breakdown: Breakdown, *, packed: bool) -> None:
        # Steps between keys are mostly 1, which compresses far better than the keys.
        steps = np.diff(breakdown.keys, prepend=0)
        cells = steps.astype("<i8").tobytes() + breakdown.values.astype("<f8").tobytes()
        row = (start, width, packed, zlib.compress(cells, 1) if packed else cells)
        self._db.execute("INSERT INTO breakdowns VALUES (?, ?, ?, ?)", row)


def _decode(cells: bytes) -> Breakdown:
    half = len(cells) // 2
    return Breakdown(np.frombuffer(cells[:half], "<i8").cumsum(), np.frombuffer(cells[half:], "<f8"))


def _total(parts: Iterable[Breakdown]) -> Breakdown:
    """Add up any number of parts in bounded memory."""
    waiting: list[Breakdown] = []
    cells = 0
    for part in parts:
        waiting.append(part)
        cells += len(part.keys)
        if cells > _MERGE_AT_CELLS:
            waiting, cells = [Breakdown.total(waiting)], 0
    return Breakdown.total(waiting)
