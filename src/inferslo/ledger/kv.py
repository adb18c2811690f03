"""A key-value store for small state, such as read positions. Its table is called `notes`."""

import sqlite3

_UNDER = "FROM notes WHERE name > ?1 || '/' AND name < ?1 || '0'"  # Unlike LIKE, a range can use the index.


class KeyValues:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (key,)).fetchone()
        return None if row is None else bytes(row[0])

    def set(self, key: str, value: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, value))

    def delete(self, key: str) -> None:
        self._db.execute("DELETE FROM notes WHERE name = ?", (key,))

    def get_under(self, prefix: str) -> list[bytes]:
        """Return the values of the keys `PREFIX/…`, sorted by key."""
        rows = self._db.execute(f"SELECT value {_UNDER} ORDER BY name", (prefix,))
        return [bytes(value) for (value,) in rows]

    def delete_under(self, prefix: str) -> None:
        self._db.execute(f"DELETE {_UNDER}", (prefix,))
