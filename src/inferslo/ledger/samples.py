"""Telemetry: by the minute for two weeks, and by the quarter hour for as long as the ledger keeps anything.

A row is a block of cells. The agent adds a small one each minute; they are joined into hours, and each
finished day also gets a block of quarter hours, so that a month is read from a few dozen rows.
"""

import sqlite3
from collections.abc import Iterable, Sequence

import numpy as np

from inferslo.config.objectives import RETENTION_SECONDS
from inferslo.ledger.sample_cells import CELL, Cells, Key, Minutes, Summary, merged, pack, unpack
from inferslo.ledger.series import Series
from inferslo.ledger.sums import ALL_TIME, DAYS, MINUTES, QUARTER_HOURS
from inferslo.slo.windows import Span, minute_of

DETAILED_DAYS = 14
MAX_SERIES = 10_000

_FAMILY = "samples"
_HOUR = 60
_LARGEST = 1e30  # Sums of these still fit a 32-bit float.
_RANGE = "FROM samples WHERE width = ? AND start >= ? AND start < ?"


class Samples:
    """Values are kept to seven significant digits."""

    def __init__(self, db: sqlite3.Connection, series: Series) -> None:
        self._db = db
        self._series = series

    def add(self, minutes: Minutes) -> int:
        """Store these, and return for how many there was no room."""
        known, dropped = self._series.family(_FAMILY).ids, 0
        hours: dict[int, list[tuple[float, ...]]] = {}
        for minute, summaries in minutes.items():
            for (name, labels), one in summaries.items():
                key = (("__name__", name), *labels)
                if key not in known and len(known) < MAX_SERIES:
                    self._series.numbers(_FAMILY, [key])
                if key in known and abs(one.sum) + abs(one.max) < _LARGEST:
                    cell = (known[key], minute, one.count, one.sum, one.max, one.last)
                    hours.setdefault(minute - minute % _HOUR, []).append(cell)
                else:
                    dropped += 1
        for hour, rows in hours.items():
            cells, day = merged(np.array(rows, CELL), MINUTES), hour - hour % DAYS
            self._insert(MINUTES, hour, cells)
            if self._starts(QUARTER_HOURS, Span(day, day + 1)):  # The clock has been set back.
                self._insert(QUARTER_HOURS, day, merged(cells, QUARTER_HOURS))
        return dropped

    def over(self, span: Span) -> dict[Key, Summary]:
        """Sum up each series over the span."""
        blocks = [merged(cells, ALL_TIME.stop) for cells in self._blocks(span)]
        cells = merged(_joined(blocks), ALL_TIME.stop)
        keys = self.keys()
        return {keys[series]: Summary(*figures) for series, _, *figures in cells.tolist()}

    def cells(self, span: Span, numbers: Sequence[int]) -> Cells:
        """Return these series' cells: by the minute, or by the quarter hour on whole and on expired days."""
        return _joined(block[np.isin(block["series"], numbers)] for block in self._blocks(span))

    def keys(self) -> dict[int, Key]:
        """Return every series, by its number."""
        family = self._series.find(_FAMILY)
        return {number: (key[0][1], key[1:]) for number, key in family.labels.items()} if family else {}

    def expire(self, now: float) -> None:
        """Join the finished hours and days, and drop what is too old."""
        minute = minute_of(now)
        today = minute - minute % DAYS
        finished = Span(0, minute - minute % _HOUR)
        query = f"SELECT start {_RANGE} GROUP BY start HAVING count(*) > 1"
        for (hour,) in self._db.execute(query, (MINUTES, *finished)).fetchall():
            cells = merged(_joined(self._read(MINUTES, Span(hour, hour + 1))), MINUTES)
            self._db.execute(f"DELETE {_RANGE}", (MINUTES, hour, hour + 1))
            self._insert(MINUTES, hour, cells)
        days = {hour - hour % DAYS for hour in self._starts(MINUTES, Span(0, today))}
        for day in days.difference(self._starts(QUARTER_HOURS, ALL_TIME)):
            hours = (merged(cells, QUARTER_HOURS) for cells in self._read(MINUTES, Span(day, day + DAYS)))
            self._insert(QUARTER_HOURS, day, merged(_joined(hours), QUARTER_HOURS))
        self._db.execute(f"DELETE {_RANGE}", (MINUTES, 0, today - DETAILED_DAYS * DAYS))
        self._db.execute(f"DELETE {_RANGE}", (QUARTER_HOURS, 0, minute_of(now - RETENTION_SECONDS) - DAYS))

    def _blocks(self, span: Span) -> Iterable[Cells]:
        """Yield the span's cells, oldest first: minutes where there are any, except on whole days."""
        whole_days = set(self._starts(QUARTER_HOURS, Span(span.start, span.stop - DAYS + 1)))
        days = Span(span.start - DAYS + 1, span.stop)
        detailed = {hour - hour % DAYS for hour in self._starts(MINUTES, days)} - whole_days
        for day in sorted(detailed.union(self._starts(QUARTER_HOURS, days))):
            hours = Span(max(day, span.start - _HOUR + 1), min(day + DAYS, span.stop))
            part = (MINUTES, hours) if day in detailed else (QUARTER_HOURS, Span(day, day + 1))
            for cells in self._read(*part):
                yield cells[(cells["minute"] >= span.start) & (cells["minute"] < span.stop)]

    def _starts(self, width: int, span: Span) -> list[int]:
        return [start for (start,) in self._db.execute(f"SELECT DISTINCT start {_RANGE}", (width, *span))]

    def _read(self, width: int, span: Span) -> Iterable[Cells]:
        rows = self._db.execute(f"SELECT cells {_RANGE} ORDER BY start, rowid", (width, *span))
        return (unpack(blob) for (blob,) in rows)

    def _insert(self, width: int, start: int, cells: Cells) -> None:
        self._db.execute("INSERT INTO samples VALUES (?, ?, ?)", (width, start, pack(cells)))


def _joined(blocks: Iterable[Cells]) -> Cells:
    return np.concatenate([np.empty(0, CELL), *blocks])
