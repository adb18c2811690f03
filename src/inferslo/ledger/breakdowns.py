"""Breakdowns by the hour and by the day, both on the local clock, so that calendar periods are exact.

A batch adds loose rows. From time to time they are folded into their hour's row and into their day's,
so a month is read from some 30 rows. An hour's row has the charted measures by the minute, and a
day's by the hour.
"""

import math
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from inferslo.ledger.breakdown_parts import Timed, pack, total, unpack
from inferslo.ledger.sums import ALL_TIME, DAYS
from inferslo.records import Batch, Ints
from inferslo.slo.breakdown import Binned, Breakdown
from inferslo.slo.grouping import Grouping
from inferslo.slo.periods import Period
from inferslo.slo.windows import Span

HOURS = 60

_LOOSE, _PACKED, _DAY, _DAY_WITHOUT_HOURS = range(4)
"""What the column `packed` says of a row."""

_LOOSE_ROWS, _LOOSE_CELLS = 64, 400_000
"""A fold comes after so many of either. It holds the agent's lock, so it must stay short."""
_LONGEST_DAY = 2 * DAYS


class Detail(NamedTuple):
    by_scope: Breakdown
    by_minute: Timed
    covers: Span
    """The span that was asked for, widened to the rows that `by_scope` had to take whole."""
    to_the_minute: bool
    """Whether `by_minute` holds the span's requests and no others."""


class _Row(NamedTuple):
    start: int
    stop: int
    kind: int
    id: int


class Breakdowns:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._loose = self._loose_cells = 0
        self.cuts: Iterable[int] = ()
        """Minutes at which to end a row early, so that a period known in advance is exact."""

    def record(self, batch: Batch, minute: Ints, scope: Ints, timezone: str) -> None:
        """Append, which costs no read. Folding is put off until enough rows have gathered."""
        width = _hour_width(timezone)
        starts = minute // width * width
        for cut in self.cuts:
            starts = np.where((starts < cut) & (minute >= cut), cut, starts)
        binned, periods = Binned(batch), Grouping(starts)
        timed = Breakdown.by_minute(binned, minute)
        for index, scoped in Breakdown.by_period(binned, scope, periods.codes()):
            start = int(periods.keys[index])
            span = Span(start, min([(start // width + 1) * width, *(c for c in self.cuts if c > start)]))
            self._insert(span, _LOOSE, scoped.followed_by(timed.timed(span)))
            self._loose += 1
            self._loose_cells += len(scoped.keys)
        if self._loose >= _LOOSE_ROWS or self._loose_cells >= _LOOSE_CELLS:
            self._loose = self._loose_cells = 0
            self._fold(timezone)

    def over(self, span: Span) -> Breakdown:
        """Add up every hour or day that the span touches, by scope."""
        return self.detail(span, by_minute=False).by_scope

    def detail(self, span: Span, *, by_minute: bool) -> Detail:
        """Unless `by_minute`, an hour's charted measures may all lie in its first minute."""
        rows = self._covering(span, hourly=by_minute)
        by_scope = total(self._load(row).scoped() for row in rows)
        charted = span if by_minute else Span(span.start // HOURS * HOURS, span.stop)
        timed = Timed(charted, [Span(row.start, row.stop) for row in rows], lambda at: self._load(rows[at]))
        edges = [*span, *(edge for row in rows for edge in (row.start, row.stop))]
        exact = by_minute and all(row.kind < _DAY for row in rows)
        return Detail(by_scope, timed, Span(min(edges), max(edges)), exact)

    def coarsen(self, before_minute: int) -> None:
        """Drop the hours of the days that start before then."""
        self._db.execute(
            "UPDATE breakdowns SET packed = ? WHERE packed = ? AND start < ?",
            (_DAY_WITHOUT_HOURS, _DAY, before_minute),
        )
        query = "SELECT max(start + width) FROM breakdowns WHERE packed = ? AND start < ?"
        (stop,) = self._db.execute(query, (_DAY_WITHOUT_HOURS, before_minute)).fetchone()
        self._db.execute("DELETE FROM breakdowns WHERE packed = ? AND start < ?", (_PACKED, stop))

    def expire(self, before_minute: int) -> None:
        self._db.execute("DELETE FROM breakdowns WHERE start < ?", (before_minute,))

    def _covering(self, span: Span, *, hourly: bool) -> list[_Row]:
        """Choose rows that hold each request of the span once. An hour belongs to the day it starts in."""
        near = self._rows(Span(span.start - _LONGEST_DAY, span.stop))
        rows = [row for row in near if row.stop > span.start]
        days = [
            row
            for row in rows
            if row.kind == _DAY_WITHOUT_HOURS
            or (row.kind == _DAY and not hourly and span.start <= row.start and row.stop <= span.stop)
        ]
        edges = [edge for day in days for edge in (day.start, day.stop)]
        return days + [
            row
            for row in rows
            if row.kind == _LOOSE or (row.kind == _PACKED and bisect_right(edges, row.start) % 2 == 0)
        ]

    def _fold(self, timezone: str) -> None:
        query = "SELECT start, start + width, packed, rowid FROM breakdowns WHERE NOT packed ORDER BY 1, 2"
        loose = [_Row(*row) for row in self._db.execute(query)]
        while loose:
            near = self._rows(Span(loose[0].start - _LONGEST_DAY, loose[0].start + _LONGEST_DAY))
            day = _day_for(loose[0].start, [row for row in near if row.kind >= _DAY], timezone)
            packed = {(row.start, row.stop): row for row in near if row.kind == _PACKED}
            parts = [self._take(day)] if day.id else []
            for edges, rows in groupby((row for row in loose if row.start < day.stop), lambda row: row[:2]):
                added = total(map(self._take, rows))
                parts.append(added.scoped().followed_by(added.timed(ALL_TIME).moved_to(edges[0])))
                hour = Breakdown.total([added, self._take(packed[edges])]) if edges in packed else added
                self._insert(Span(*edges), _PACKED, hour)
            self._insert(Span(day.start, day.stop), day.kind, total(parts))
            loose = [row for row in loose if row.start >= day.stop]

    def _rows(self, starts: Span) -> list[_Row]:
        query = """SELECT start, start + width, packed, rowid FROM breakdowns
            WHERE start >= ? AND start < ? ORDER BY start"""
        return [_Row(*row) for row in self._db.execute(query, starts)]

    def _load(self, row: _Row) -> Breakdown:
        (cells,) = self._db.execute("SELECT cells FROM breakdowns WHERE rowid = ?", (row.id,)).fetchone()
        return unpack(cells, compressed=row.kind != _LOOSE)

    def _take(self, row: _Row) -> Breakdown:
        breakdown = self._load(row)
        self._db.execute("DELETE FROM breakdowns WHERE rowid = ?", (row.id,))
        return breakdown

    def _insert(self, span: Span, kind: int, breakdown: Breakdown) -> None:
        row = (span.start, span.stop - span.start, kind, pack(breakdown, compressed=kind != _LOOSE))
        self._db.execute("INSERT INTO breakdowns VALUES (?, ?, ?, ?)", row)


@cache
def _hour_width(timezone: str) -> int:
    """Return the minutes in a row: fewer than 60 where local hours do not start when UTC's do."""
    offsets = (datetime(2026, month, 1, tzinfo=ZoneInfo(timezone)).utcoffset() for month in (1, 7))
    return math.gcd(HOURS, *(int(offset.total_seconds()) // 60 for offset in offsets if offset))


def _day_for(minute: int, days: list[_Row], timezone: str) -> _Row:
    """Return the stored day that holds a minute, or a new one that overlaps none from another time zone."""
    start, stop = Period.holding(minute, "day", timezone).span
    for day in days:
        if day.start <= minute < day.stop:
            return day
        start, stop = (max(start, day.stop), stop) if day.start < minute else (start, min(stop, day.start))
    return _Row(min(start, minute), max(stop, minute + 1), _DAY, 0)
