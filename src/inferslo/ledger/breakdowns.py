"""Breakdowns by the hour and by the day, both on the local clock, so that calendar periods are exact.

A batch adds loose rows. From time to time they are folded into their hour's row and into their day's,
so a month is read from some 30 rows. An hour's row has the charted measures by the minute, and a
day's by the hour.
"""

import math
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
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
"""A fold is due after this many loose rows, or cells in them."""
_OVERDUE = 1.5
_INSERT = "INSERT INTO breakdowns VALUES (?, ?, ?, ?)"
_LONGEST_DAY = 2 * DAYS

Hold = Callable[[], AbstractContextManager[object]]


class _StaleFoldError(Exception):
    pass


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
        self._loose = self._loose_cells = self._numbering = 0
        self._timezone = "UTC"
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
            self._db.execute(_INSERT, _stored(span, _LOOSE, scoped.followed_by(timed.timed(span))))
            self._loose += 1
            self._loose_cells += len(scoped.keys)
        self._timezone = timezone
        if self._unfolded_share >= _OVERDUE:
            self.fold(nullcontext, nullcontext)

    def fold(self, reading: Hold, writing: Hold) -> None:
        """Fold if that is due. It takes long, so the ledger is used only inside the two contexts.

        Another thread may use it in between. If nobody calls this, `record` does so a little later.
        """
        with reading():
            if self._unfolded_share < 1:
                return
            self._loose = self._loose_cells = 0
        with suppress(_StaleFoldError):
            while self._fold_a_day(reading, writing):
                pass

    def forget(self) -> None:
        """Abort any fold under way, because a rollback or another database may have changed the row ids."""
        self._numbering += 1

    @property
    def _unfolded_share(self) -> float:
        return max(self._loose / _LOOSE_ROWS, self._loose_cells / _LOOSE_CELLS)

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
        self.forget()
        self._db.execute(
            "UPDATE breakdowns SET packed = ? WHERE packed = ? AND start < ?",
            (_DAY_WITHOUT_HOURS, _DAY, before_minute),
        )
        query = "SELECT max(start + width) FROM breakdowns WHERE packed = ? AND start < ?"
        (stop,) = self._db.execute(query, (_DAY_WITHOUT_HOURS, before_minute)).fetchone()
        self._db.execute("DELETE FROM breakdowns WHERE packed = ? AND start < ?", (_PACKED, stop))

    def expire(self, before_minute: int) -> None:
        self.forget()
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

    def _fold_a_day(self, reading: Hold, writing: Hold) -> bool:
        """Fold the oldest day that has loose rows, and return whether later ones have some too."""
        query = "SELECT start, start + width, packed, rowid FROM breakdowns WHERE NOT packed ORDER BY 1, 2"
        with reading():
            if not (loose := [_Row(*row) for row in self._db.execute(query)]):
                return False
            near = self._rows(Span(loose[0].start - _LONGEST_DAY, loose[0].start + _LONGEST_DAY))
            numbering, taken = self._numbering, []

        def take(row: _Row) -> Breakdown:
            with reading():
                if self._numbering != numbering:
                    raise _StaleFoldError
                cells = self._cells(row)
            taken.append((row.id,))
            return unpack(cells, compressed=row.kind != _LOOSE)

        day = _day_for(loose[0].start, [row for row in near if row.kind >= _DAY], self._timezone)
        packed = {(row.start, row.stop): row for row in near if row.kind == _PACKED}
        parts, made = [take(day)] if day.id else [], []
        for edges, rows in groupby((row for row in loose if row.start < day.stop), lambda row: row[:2]):
            added = total(map(take, rows))
            parts.append(added.scoped().followed_by(added.timed(ALL_TIME).moved_to(edges[0])))
            hour = Breakdown.total([added, take(packed[edges])]) if edges in packed else added
            made.append(_stored(Span(*edges), _PACKED, hour))
        made.append(_stored(Span(day.start, day.stop), day.kind, total(parts)))
        with writing():
            if self._numbering == numbering:
                self.forget()
                self._db.executemany("DELETE FROM breakdowns WHERE rowid = ?", taken)
                self._db.executemany(_INSERT, made)
        return loose[-1].start >= day.stop

    def _rows(self, starts: Span) -> list[_Row]:
        query = """SELECT start, start + width, packed, rowid FROM breakdowns
            WHERE start >= ? AND start < ? ORDER BY start"""
        return [_Row(*row) for row in self._db.execute(query, starts)]

    def _cells(self, row: _Row) -> bytes:
        (cells,) = self._db.execute("SELECT cells FROM breakdowns WHERE rowid = ?", (row.id,)).fetchone()
        return bytes(cells)

    def _load(self, row: _Row) -> Breakdown:
        return unpack(self._cells(row), compressed=row.kind != _LOOSE)


def _stored(span: Span, kind: int, breakdown: Breakdown) -> tuple[int, int, int, bytes]:
    return span.start, span.stop - span.start, kind, pack(breakdown, compressed=kind != _LOOSE)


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
