"""Sums by event time, written at three widths so that no window is read minute by minute."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inferslo.ledger.series import Series
from inferslo.records import Floats, Ints, Labels
from inferslo.slo.grouping import sum_by
from inferslo.slo.windows import Span

MINUTES, QUARTER_HOURS, DAYS = WIDTHS = (1, 15, 1440)
"""Midnight is on a quarter hour in every time zone, so calendar periods stay exact when minutes expire."""

ALL_TIME = Span(0, DAYS * 2**20)

_RUNNING = 0
_FEW_ROWS = 16  # SQLite adds up so few sooner than NumPy gets going.
_UPSERT = """INSERT INTO sums VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET value = value + excluded.value, count = count + excluded.count"""
_RANGE = "FROM sums WHERE family = ? AND width = ? AND start >= ? AND start < ?"


class Sum(NamedTuple):
    """A value added up over some requests: bad ones among those judged, or the tokens that they used."""

    value: float
    requests: int


class Rows(NamedTuple):
    """Row i adds `value[i]` and `requests[i]` to `keys[key[i]]` at `minute[i]`."""

    keys: Sequence[Labels]
    key: Ints
    minute: Ints
    value: NDArray[np.generic]
    requests: Ints


class Sums:
    def __init__(self, db: sqlite3.Connection, series: Series) -> None:
        self._db = db
        self._series = series

    def add(self, family: str, rows: Rows) -> None:
        if not len(rows.key):
            return
        used = list(dict.fromkeys(rows.key.tolist()))
        numbers = np.zeros(len(rows.keys), dtype=np.int64)
        numbers[used] = self._series.numbers(family, [rows.keys[index] for index in used])
        family_id = self._series.family(family).id
        key, minute, value, count = rows.key, rows.minute, rows.value, rows.requests
        for width in WIDTHS:
            if len(key) > _FEW_ROWS:
                cells, _, (value, summed) = sum_by(minute // width * len(numbers) + key, value, count)
                key, minute, count = (
                    cells % len(numbers),
                    cells // len(numbers) * width,
                    summed.astype(np.int64),
                )
            columns = (column.tolist() for column in (minute // width * width, numbers[key], value, count))
            self._db.executemany(_UPSERT, zip(repeat(family_id), repeat(width), *columns))

    def over(self, family: str, spans: Iterable[Span]) -> dict[Labels, Sum]:
        """Add up these spans, which must not overlap."""
        return self._collect(family, (piece for span in spans for piece in _pieces(span, WIDTHS)))

    def rows(self, family: str, span: Span, width: int = MINUTES) -> Rows:
        """Return the rows of one width that start in the span, oldest first."""
        found = self._series.find(family)
        labels = found.labels if found else {}
        query = f"SELECT series, start, value, count {_RANGE}"
        cursor = self._db.execute(query, (found.id if found else None, width, *span))
        table: Floats = np.fromiter(chain.from_iterable(cursor), dtype=np.float64).reshape(-1, 4)
        series, minute, requests = (table[:, column].astype(np.int64) for column in (0, 1, 3))
        if merged := self._series.merged(family):
            series = np.array([merged.get(number, number) for number in series.tolist()], dtype=np.int64)
        numbers = sorted(labels)
        return Rows(
            [labels[n] for n in numbers], np.searchsorted(numbers, series), minute, table[:, 2], requests
        )

    def first_minute(self, family: str, span: Span = ALL_TIME) -> int | None:
        """Return the first minute with a row in the span, to the quarter hour where minutes have expired."""
        if (found := self._series.find(family)) is None:
            return None
        quarter, minute = (
            self._db.execute(f"SELECT min(start) {_RANGE}", (found.id, width, *span)).fetchone()[0]
            for width in (QUARTER_HOURS, MINUTES)
        )
        expired = quarter is not None and (minute is None or minute >= quarter + QUARTER_HOURS)
        first: int | None = quarter if expired else minute
        return first

    def last_minute(self, family: str, span: Span) -> int | None:
        """Return the last minute with a row in the span, unless minutes have expired there."""
        found = self._series.find(family)
        query = f"SELECT max(start) {_RANGE}"
        last: int | None = self._db.execute(query, (found.id if found else None, MINUTES, *span)).fetchone()[
            0
        ]
        return last

    def add_running(self, family: str, amounts: Sequence[tuple[Labels, float, int]]) -> None:
        """Add to running totals, which have no time: the counters on /metrics."""
        if not amounts:
            return
        found = self._series.family(family)
        # Adding nothing serves only to start a total.
        if amounts := [amount for amount in amounts if amount[1] or amount[2] or amount[0] not in found.ids]:
            keys, values, counts = zip(*amounts, strict=True)
            numbers = self._series.numbers(family, keys).tolist()
            self._db.executemany(
                _UPSERT, zip(repeat(found.id), repeat(_RUNNING), repeat(0), numbers, values, counts)
            )

    def running(self, family: str) -> dict[Labels, Sum]:
        if (found := self._series.find(family)) is None:
            return {}
        query = (
            "SELECT series, value, count FROM sums WHERE family = ? AND width = ? AND start = 0 ORDER BY 1"
        )
        rows = self._db.execute(query, (found.id, _RUNNING))
        return {found.labels[series]: Sum(value, count) for series, value, count in rows}

    def drop_running(self, family: str, keys: Sequence[Labels]) -> None:
        """Delete these totals, from a family that has nothing else."""
        found = self._series.family(family)
        self._db.executemany(
            "DELETE FROM sums WHERE family = ? AND width = ? AND start = 0 AND series = ?",
            ((found.id, _RUNNING, found.ids[key]) for key in keys),
        )
        self._series.drop(family, keys)

    def move(self, family: str, key: Labels, to: tuple[str, Labels] | None) -> Rows:
        """Add a series to one of another family, or drop it. Return the minutes that it had."""
        source = (self._series.family(family).id, int(self._series.numbers(family, [key])[0]))
        held = "FROM sums WHERE family = ? AND series = ?"
        rows = self._db.execute(f"SELECT width, start, value, count {held}", source).fetchall()
        self._db.execute(f"DELETE {held}", source)
        if to is not None:
            target, series = self._series.family(to[0]).id, int(self._series.numbers(to[0], [to[1]])[0])
            self._db.executemany(_UPSERT, ((target, *row[:2], series, *row[2:]) for row in rows))
        minutes = np.array([row[1:] for row in rows if row[0] == MINUTES], dtype=np.int64).reshape(-1, 3)
        return Rows([key], minutes[:, 0] * 0, *minutes.T)

    def expire(self, width: int, before_minute: int) -> None:
        self._db.execute(
            "DELETE FROM sums WHERE family IN (SELECT id FROM families) AND width = ? AND start < ?",
            (width, before_minute),
        )

    def _collect(self, family: str, pieces: Iterable[tuple[int, Span]]) -> dict[Labels, Sum]:
        if (found := self._series.find(family)) is None:
            return {}
        sums: dict[Labels, Sum] = {}
        merged = self._series.merged(family)
        query = f"SELECT series, sum(value), sum(count) {_RANGE} GROUP BY series"
        for width, span in pieces:
            for series, value, count in self._db.execute(query, (found.id, width, *span)):
                before = sums.get(key := found.labels[merged.get(series, series)], Sum(0.0, 0))
                sums[key] = Sum(before.value + value, before.requests + count)
        return sums


def _pieces(span: Span, widths: Sequence[int]) -> Iterator[tuple[int, Span]]:
    """Cover a span exactly with the widest rows that fit."""
    if span.start >= span.stop:
        return
    width = widths[-1]
    start, stop = -(-span.start // width) * width, span.stop // width * width
    if start >= stop:
        yield from _pieces(span, widths[:-1])
        return
    yield width, Span(start, stop)
    yield from _pieces(Span(span.start, start), widths[:-1])
    yield from _pieces(Span(stop, span.stop), widths[:-1])
