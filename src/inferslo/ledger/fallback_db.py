"""The fallback ledger: a whole copy that takes writes while the disk cannot, to be written back later."""

import hashlib
import sqlite3
from contextlib import ExitStack, closing

from inferslo.ledger.database import connect, migrate
from inferslo.ledger.store import size_bytes

MEMORY_BYTES = 32 * 2**20
"""A larger ledger is copied to a temporary file. One in memory may grow to twice this."""


def blank(*, in_memory: bool) -> sqlite3.Connection:
    db = connect(":memory:" if in_memory else "")
    migrate(db)
    return db


def copy_of(source: sqlite3.Connection) -> sqlite3.Connection:
    in_memory = size_bytes(source) <= MEMORY_BYTES
    with ExitStack() as on_failure:
        copy = on_failure.enter_context(closing(connect(":memory:" if in_memory else "")))
        source.backup(copy)
        migrate(copy)
        if in_memory:
            limit_size(copy, 2 * MEMORY_BYTES)
        on_failure.pop_all()
    return copy


def limit_size(db: sqlite3.Connection, max_bytes: int) -> None:
    (page_bytes,) = db.execute("PRAGMA page_size").fetchone()
    db.execute(f"PRAGMA max_page_count = {max_bytes // page_bytes}")


def tables(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()]


class Changes:
    """Remembers which rows of a copy change, so that only those have to be written back."""

    def __init__(self, copy: sqlite3.Connection) -> None:
        self._copy = copy
        self._origin = _fingerprint(copy)
        self._keys = {table: _key(copy, table) for table in tables(copy)}
        copy.execute("PRAGMA temp_store = MEMORY")
        copy.execute("PRAGMA recursive_triggers = ON")  # So that rows which REPLACE removes are seen.
        for table, key in self._keys.items():
            columns = ", ".join(f"k_{column}" for column in key)
            copy.execute(
                f"CREATE TEMP TABLE changed_{table} ({columns}, PRIMARY KEY ({columns})) WITHOUT ROWID"
            )
            for event, rows in {"INSERT": ["new"], "DELETE": ["old"], "UPDATE": ["old", "new"]}.items():
                body = "".join(_track_change_sql(table, key, row) for row in rows)
                copy.execute(f"CREATE TEMP TRIGGER {event}_{table} AFTER {event} ON {table} BEGIN {body} END")

    def belong_to(self, db: sqlite3.Connection) -> bool:
        """Whether this is still the ledger that was copied, and not, say, a restored backup."""
        return _fingerprint(db) == self._origin

    def write_to(self, db: sqlite3.Connection) -> None:
        """Call it inside a transaction."""
        for table, key in self._keys.items():
            changed = f"SELECT * FROM changed_{table}"
            match = " AND ".join(f"{column} = ?" for column in key)
            db.executemany(f"DELETE FROM {table} WHERE {match}", self._copy.execute(changed))
            names = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
            names += [column for column in key if column not in names]
            own = ", ".join(f"t.{name}" for name in names)
            join = " AND ".join(f"t.{column} = c.k_{column}" for column in key)
            rows = self._copy.execute(f"SELECT {own} FROM changed_{table} c CROSS JOIN {table} t ON {join}")
            db.executemany(
                f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})", rows
            )


def _key(db: sqlite3.Connection, table: str) -> list[str]:
    """Return the primary key, or else `rowid`."""
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    return [name for (name,) in db.execute(query, (table,))] or ["rowid"]


def _track_change_sql(table: str, key: list[str], row: str) -> str:
    # Not OR IGNORE, which the statement that fires the trigger overrules. The + keeps the index in use.
    values = ", ".join(f"{row}.{column}" for column in key)
    match = " AND ".join(f"k_{column} = +{row}.{column}" for column in key)
    known = f"SELECT 1 FROM changed_{table} WHERE {match}"
    return f"INSERT INTO changed_{table} SELECT {values} WHERE NOT EXISTS ({known});"


def _fingerprint(db: sqlite3.Connection) -> bytes:
    """Every request moves a running total, and every line a read position."""
    totals = "SELECT * FROM sums WHERE family IN (SELECT id FROM families) AND width = 0 ORDER BY 1, 4"
    rows = db.execute("SELECT * FROM notes ORDER BY name").fetchall(), db.execute(totals).fetchall()
    return hashlib.sha256(repr(rows).encode()).digest()
