"""Takes what can be trusted out of a ledger that is damaged, or too large to copy whole."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum

from inferslo.ledger import fallback_db
from inferslo.ledger.blobs import is_intact
from inferslo.ledger.sums import DAYS, MINUTES, QUARTER_HOURS
from inferslo.slo.windows import minute_of

_COUNTS = ("notes", "families", "series", "sums")
"""These are right together or not at all: half of the sums would pass for a budget."""
_STAND_ALONE = ("alerts", "advice", "outbox", "receipts")
_DETAIL = ("breakdowns", "samples", "costs", "busy")
_INTACT = {
    "breakdowns": "NOT packed OR intact(cells)",
    "samples": "intact(cells)",
    "request_samples": "intact(requests)",
}
_NOT_OF_THE_COUNTS = (
    "name NOT LIKE 'held:%' AND name NOT LIKE 'places:%' "
    "AND name NOT IN ('positions', 'minutes_kept_from', 'spend.state_id', 'unwatched')"
)
_NOT_LEARNED = "name NOT IN ('profile', 'believed_time', 'machine', 'liveness')"
"""A stand-in that began empty knows less of these than the disk. Their owners merge the two, if need be."""

_RECENT_DAYS = 4  # The longest window of a usual alert is three days.
_QUARTER_DAYS = 96


class Kept(IntEnum):
    NOTHING = 0
    ALERTS = 1
    """And whatever else holds no count, so that the logs are read again from their start."""
    COUNTS = 2
    """With their read positions, and as much of the rest as could be read."""


def salvage(source: sqlite3.Connection | None, most: Kept, now: float) -> tuple[sqlite3.Connection, Kept]:
    """Return a temporary ledger and what it holds. With no room for a file, it lacks old detail."""
    if source is None or most is Kept.NOTHING:
        return _confined(fallback_db.blank(in_memory=True)), Kept.NOTHING
    for in_memory in (False, True) if most is Kept.COUNTS else ():
        target = fallback_db.blank(in_memory=in_memory)
        try:
            if in_memory:
                fallback_db.confine(target, fallback_db.MEMORY_BYTES)
            if _copy_counts(source, target, now if in_memory else None):
                return _confined(target) if in_memory else target, Kept.COUNTS
        except sqlite3.OperationalError:
            target.close()
        else:
            target.close()
            break
    target = fallback_db.blank(in_memory=True)
    for table in _STAND_ALONE:
        _copy(source, target, table)
    _copy(source, target, "notes", _NOT_OF_THE_COUNTS)
    return _confined(target), Kept.ALERTS


def carry_over(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """Copy from a stand-in what reading the logs again would not bring back, such as an override."""
    _copy(source, target, "notes", f"{_NOT_OF_THE_COUNTS} AND {_NOT_LEARNED}")
    for table in ("alerts", "advice"):
        _copy(source, target, table)


def _confined(db: sqlite3.Connection) -> sqlite3.Connection:
    fallback_db.confine(db, 2 * fallback_db.MEMORY_BYTES)
    return db


def _copy_counts(source: sqlite3.Connection, target: sqlite3.Connection, thin_at: float | None) -> bool:
    wanted = dict.fromkeys([*_COUNTS, *fallback_db.tables(target)], "1") | _INTACT
    source.create_function("intact", 1, is_intact)
    if thin_at is not None:
        today = minute_of(thin_at) // DAYS * DAYS
        minutes_from = today - _RECENT_DAYS * DAYS
        wanted |= dict.fromkeys(_DETAIL, "0")
        wanted["sums"] = (
            f"(width != {MINUTES} OR start >= {minutes_from}) AND "
            f"(width != {QUARTER_HOURS} OR start >= {today - _QUARTER_DAYS * DAYS})"
        )
    with suppress(sqlite3.Error):
        if source.execute("SELECT 1 FROM series WHERE NOT json_valid(labels)").fetchone():
            return False
    for table, where in wanted.items():
        if not _copy(source, target, table, where) and table in _COUNTS:
            return False
    if thin_at is not None:
        target.execute("REPLACE INTO notes VALUES ('minutes_kept_from', ?)", (b"%d" % minutes_from,))
    return True


def _copy(source: sqlite3.Connection, target: sqlite3.Connection, table: str, where: str = "1") -> bool:
    """Copy the rows that can be read, and return whether that is all. Only writing raises."""
    whole = False

    def rows() -> Iterator[tuple[object, ...]]:
        nonlocal whole
        with suppress(sqlite3.Error, UnicodeError, MemoryError):
            yield from source.execute(f"SELECT * FROM {table} NOT INDEXED WHERE {where}")
            whole = True

    marks = ", ".join("?" for _ in target.execute(f"PRAGMA table_info({table})"))
    target.execute("BEGIN IMMEDIATE")
    with target:
        try:
            target.executemany(f"REPLACE INTO {table} VALUES ({marks})", rows())
        except sqlite3.IntegrityError:
            return False
    return whole
