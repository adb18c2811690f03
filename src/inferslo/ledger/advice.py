"""Episodes of advice, for reports."""

import sqlite3
from collections.abc import Iterable

from msgspec import json

from inferslo.advice.advice import Advice

_MAX_ROWS = 1_000


class AdviceLog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def save(self, episodes: Iterable[Advice]) -> None:
        rows = [
            (json.encode(one.episode), one.started_at, one.ended_at, json.encode(one)) for one in episodes
        ]
        self._db.executemany("INSERT OR REPLACE INTO advice VALUES (?, ?, ?, ?)", rows)

    def between(self, start: float, stop: float) -> list[Advice]:
        """Return the latest episodes that were open at some time in the span, oldest first."""
        query = """SELECT advice FROM advice WHERE started_at <= ? AND (ended_at IS NULL OR ended_at >= ?)
            ORDER BY started_at DESC LIMIT ?"""
        rows = self._db.execute(query, (stop, start, _MAX_ROWS)).fetchall()
        return [json.decode(text, type=Advice) for (text,) in reversed(rows)]

    def expire(self, before: float) -> None:
        self._db.execute("DELETE FROM advice WHERE ended_at < ?", (before,))
