"""Requests grouped by how they are costed: by the local hour, and by the day once no window needs hours."""

import sqlite3
from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct

from inferslo.ledger.sums import DAYS
from inferslo.records import Floats, Ints, Mask
from inferslo.slo.grouping import sum_by
from inferslo.slo.windows import Span, Window
from inferslo.units import MINUTE

# What a group's requests have in common, as bits. The ledger stores them.
GOOD, FAILED, CANCELLED, METERED, COUNTED, TIMED = (1 << bit for bit in range(6))
"""Met every objective; failed; was cancelled; has a cost of its own; has a token count; has a latency."""
TRAITS = 2**6

HOURS = 60

REQUESTS, TOKENS, USD, SECONDS = COLUMNS = range(4)

_TRAIT_ROOM, _MACHINE_ROOM = 2**12, 2**24


class Groups(Struct, frozen=True):
    keys: Ints
    """Distinct and in order. Each is a series, such as a tenant, a machine's series or 0, and traits."""
    values: Floats
    """For each of COLUMNS, a value for each key."""

    @classmethod
    def of(cls, series: Ints, machine: Ints, traits: Ints, values: Floats) -> Self:
        return cls._merged((series * _MACHINE_ROOM + machine) * _TRAIT_ROOM + traits, values)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, dtype=np.int64), np.zeros((len(COLUMNS), 0)))

    @property
    def series(self) -> Ints:
        return self.keys // (_MACHINE_ROOM * _TRAIT_ROOM)

    @property
    def machine(self) -> Ints:
        return self.keys // _TRAIT_ROOM % _MACHINE_ROOM

    def have(self, trait: int) -> Mask:
        return np.asarray(self.keys & trait != 0)

    def where(self, rows: Mask) -> "Groups":
        return Groups(self.keys[rows], self.values[:, rows])

    def plus(self, more: "Groups") -> "Groups":
        at = np.searchsorted(self.keys, more.keys)
        if len(self.keys) and np.array_equal(self.keys.take(at, mode="clip"), more.keys):
            values = self.values.copy()
            for column, added in zip(values, more.values, strict=True):
                column[at] += added
            return Groups(self.keys, values)
        return self._merged(np.concatenate([self.keys, more.keys]), np.hstack([self.values, more.values]))

    @classmethod
    def _merged(cls, keys: Ints, values: Floats) -> Self:
        distinct, _, sums = sum_by(keys, *values)
        return cls(distinct, np.array(sums))


class Costs:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.timezone = "UTC"
        """Whose days the hours are joined into."""

    def add(self, hour: Span, groups: Groups) -> None:
        # A late request may belong to a day that has been coarsened.
        span, before = next(self.touching(Span(hour.start, hour.start + 1)), (None, None))
        self._write(span or hour, before.plus(groups) if before else groups)

    def touching(self, span: Span) -> Iterator[tuple[Span, Groups]]:
        """Yield each hour or day that the span touches."""
        query = "SELECT start, width, groups FROM costs WHERE start > ? AND start < ? AND start + width > ?"
        for start, width, blob in self._db.execute(query, (span.start - 2 * DAYS, span.stop, span.start)):
            count = len(blob) // (8 + 8 * len(COLUMNS))
            values = np.frombuffer(blob, "<f8", offset=8 * count).reshape(len(COLUMNS), count)
            yield Span(start, start + width), Groups(np.frombuffer(blob, "<i8", count), values)

    def coarsen(self, before_minute: int) -> None:
        window = Window.of_calendar("day", self.timezone)
        days: dict[Span | None, list[Span]] = {}
        query = "SELECT start, start + width FROM costs WHERE start < ? AND width <= ? ORDER BY start"
        for start, stop in self._db.execute(query, (before_minute, HOURS)).fetchall():
            days.setdefault(window.period(start * MINUTE), []).append(Span(start, stop))
        for day, hours in days.items():
            if day and day.stop <= before_minute and len(hours) > 1:
                self._join(Span(hours[0].start, hours[-1].stop))

    def expire(self, before_minute: int) -> None:
        self._db.execute("DELETE FROM costs WHERE start < ?", (before_minute,))

    def _join(self, span: Span) -> None:
        total = Groups.empty()
        for block, groups in list(self.touching(span)):
            total, span = total.plus(groups), Span(min(span.start, block.start), max(span.stop, block.stop))
            self._db.execute("DELETE FROM costs WHERE start = ?", (block.start,))
        self._write(span, total)

    def _write(self, span: Span, groups: Groups) -> None:
        blob = groups.keys.astype("<i8").tobytes() + groups.values.astype("<f8").tobytes()
        # An update leaves the pages alone that have not changed, which a replacement does not.
        upsert = "INSERT INTO costs VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET groups = excluded.groups"
        self._db.execute(upsert, (span.start, span.stop - span.start, blob))
