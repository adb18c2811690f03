"""Outbox."""

import sqlite3

TABLES: tuple[str, ...] = ()


class Outbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def expire(self, now: float) -> None:
        pass
