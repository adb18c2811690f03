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
_KEYS_WITHOUT_COUNTS = (
    "name NOT LIKE 'held:%' AND name NOT LIKE 'places:%' "
    "AND name NOT IN ('positions', 'minutes_kept_from', 'spend.state_id', 'unwatched')"
)
_KEYS_TO_CARRY_OVER = "name NOT IN ('profile', 'believed_time', 'machine', 'liveness')"
"""A fallback ledger that began empty knows less of these than the disk, so they are not copied back."""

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
        return _size_limited(fallback_db.blank(in_memory=True)), Kept.NOTHING
    for in_memory in (False, True) if most is Kept.COUNTS else ():
        target = fallback_db.blank(in_memory=in_memory)
        try:
            if in_memory:
                fallback_db.limit_size(target, fallback_db.MEMORY_BYTES)
            if _copy_counts(source, target, now if in_memory else None):
                return _size_limited(target) if in_memory else target, Kept.COUNTS
        except sqlite3.OperationalError:
            target.close()
        else:
            target.close()
            break
    target = fallback_db.blank(in_memory=True)
    for table in _STAND_ALONE:
        _copy(source, target, table)
    _copy(source, target, "notes", _KEYS_WITHOUT_COUNTS)
    return _size_limited(target), Kept.ALERTS


def carry_over(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """Copy from a fallback ledger what reading the logs again would not bring back, such as an override."""
    _copy(source, target, "notes", f"{_KEYS_WITHOUT_COUNTS} AND {_KEYS_TO_CARRY_OVER}")
    for table in ("alerts", "advice"):
        _copy(source, target, table)


def _size_limited(db: sqlite3.Connection) -> sqlite3.Connection:
    fallback_db.limit_size(db, 2 * fallback_db.MEMORY_BYTES)
    return db


def _copy_counts(
    source: sqlite3.Connection, target: sqlite3.Connection, drop_detail_at: float | None
) -> bool:
    wanted = dict.fromkeys([*_COUNTS, *fallback_db.tables(target)], "1") | _INTACT
    source.create_function("intact", 1, is_intact)
    if drop_detail_at is not None:
        today = minute_of(drop_detail_at) // DAYS * DAYS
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
    if drop_detail_at is not None:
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
