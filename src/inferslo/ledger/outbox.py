"""Each notifier's sent and pending notifications, stored so that a restart loses none."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import json

from inferslo.slo.alerts import Alert
from inferslo.units import DAY

UNCLAIMED_SECONDS = 7 * DAY
"""How long the notices of a removed receiver wait for it to come back."""

_OF_ADDRESSEE = "type = ? AND name = ? AND destination = ?"


class Addressee(NamedTuple):
    type: str
    name: str
    destination: str
    """A digest of where its messages go, which identifies the receiver if it is renamed."""


@dataclass(frozen=True, slots=True)
class Notice:
    """One episode of an alert as one receiver knows it, or else one event for Sentry.

    The start and the end of an episode share a notice, so the end cannot overtake the start.
    """

    id: str
    alert: Alert | None = None
    alert_id: str = ""
    """Shared by an alert's episodes. It is stored, so that renaming the service orphans no incident."""
    event: dict[str, Any] | None = None
    announced: bool = False
    """Whether the receiver has been told that the alert began."""
    due: bool = True
    """Whether there is something to send. If not, the notice waits for its alert to end."""


class Outbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def read(self) -> dict[Addressee, list[Notice]]:
        found: dict[Addressee, list[Notice]] = {}
        query = "SELECT type, name, destination, notice FROM outbox ORDER BY position"
        for *addressee, notice in self._db.execute(query):
            found.setdefault(Addressee(*addressee), []).append(json.decode(notice, type=Notice))
        return found

    def write(self, addressee: Addressee, changes: Mapping[str, Notice | None]) -> None:
        """Store notices by id, and delete those that are None. A changed notice keeps its place."""
        self._db.executemany(
            f"DELETE FROM outbox WHERE {_OF_ADDRESSEE} AND id = ?",
            [(*addressee, notice_id) for notice_id, notice in changes.items() if notice is None],
        )
        self._db.executemany(
            """INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, NULL)
            ON CONFLICT DO UPDATE SET notice = excluded.notice""",
            [(*addressee, notice.id, json.encode(notice)) for notice in changes.values() if notice],
        )

    def clear(self, addressee: Addressee) -> None:
        self._db.execute(f"DELETE FROM outbox WHERE {_OF_ADDRESSEE}", addressee)

    def abandon(self, addressee: Addressee, now: float) -> bool:
        """Let a removed receiver's notices expire. Return False if they were expiring already."""
        statement = f"UPDATE outbox SET expires_at = ? WHERE {_OF_ADDRESSEE} AND expires_at IS NULL"
        return self._db.execute(statement, (now + UNCLAIMED_SECONDS, *addressee)).rowcount > 0

    def expire(self, now: float) -> None:
        self._db.execute("DELETE FROM outbox WHERE expires_at < ?", (now,))
