"""Samples."""

import sqlite3

from inferslo.ledger.series import Series

TABLES: tuple[str, ...] = ()


class Samples:
    def __init__(self, db: sqlite3.Connection, series: Series) -> None:
        self._db = db

    def expire(self, now: float) -> None:
        pass
