"""Alert episodes, kept so that a restart neither drops nor repeats one."""

import math
import sqlite3
from collections.abc import Iterable

from msgspec import json

from inferslo.slo.alerts import Alert, AlertKey

_MAX_ROWS = 10_000


class AlertLog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def save(self, alerts: Iterable[Alert]) -> None:
        """An alert keeps its first diagnosis, since by its end the cause has usually gone."""
        for alert in alerts:
            episode = (_text(alert.key), alert.started_at)
            stored = self._db.execute("SELECT details FROM alerts WHERE key = ? AND started_at = ?", episode)
            first = json.decode((stored.fetchone() or ("{}",))[0])
            details = dict(alert.details)
            if first.get("cause", "unknown") != "unknown":
                details |= {name: first[name] for name in ("cause", "diagnosis") if name in first}
            row = (*episode, alert.ended_at, alert.summary, _text(details))
            self._db.execute("INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?, ?)", row)

    def since(self, timestamp: float, most: int = _MAX_ROWS) -> list[Alert]:
        """Return the open episodes and the latest that ended from `timestamp` on, oldest first."""
        return self.between(timestamp, math.inf, most)

    def between(self, start: float, stop: float, most: int = _MAX_ROWS) -> list[Alert]:
        """Like `since`, for those that had started by `stop`."""
        query = """SELECT * FROM alerts WHERE (ended_at IS NULL OR ended_at >= ?) AND started_at <= ?
            ORDER BY ended_at IS NULL DESC, started_at DESC LIMIT ?"""
        alerts = [
            Alert(json.decode(key, type=AlertKey), started_at, ended_at, summary, json.decode(details))
            for key, started_at, ended_at, summary, details in self._db.execute(query, (start, stop, most))
        ]
        return sorted(alerts, key=lambda alert: alert.started_at)

    def expire(self, before: float) -> None:
        self._db.execute("DELETE FROM alerts WHERE ended_at < ?", (before,))


def _text(value: object) -> str:
    return json.encode(value).decode()
