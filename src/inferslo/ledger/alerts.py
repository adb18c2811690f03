"""Alert episodes, kept so that a restart neither drops nor repeats one."""

import sqlite3
from collections.abc import Iterable

from msgspec import json

from inferslo.slo.alerts import Alert, AlertKey


class AlertLog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def save(self, alerts: Iterable[Alert]) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?, ?)",
            [(_text(a.key), a.started_at, a.ended_at, a.summary, _text(dict(a.details))) for a in alerts],
        )

    def since(self, timestamp: float, most: int = 10_000) -> list[Alert]:
        """Return the open episodes and the latest that ended from `timestamp` on, oldest first."""
        query = """SELECT * FROM alerts WHERE ended_at IS NULL OR ended_at >= ?
            ORDER BY ended_at IS NULL DESC, started_at DESC LIMIT ?"""
        alerts = [
            Alert(json.decode(key, type=AlertKey), started_at, ended_at, summary, json.decode(details))
            for key, started_at, ended_at, summary, details in self._db.execute(query, (timestamp, most))
        ]
        return sorted(alerts, key=lambda alert: alert.started_at)

    def expire(self, before: float) -> None:
        self._db.execute("DELETE FROM alerts WHERE ended_at < ?", (before,))


def _text(value: object) -> str:
    return json.encode(value).decode()
