"""The idempotency keys of recent pushes, so that a retry counts once."""

import hashlib
import sqlite3

from inferslo.units import MINUTE

KEPT_SECONDS = 10 * MINUTE

_CLAIM = "INSERT INTO receipts VALUES (?, ?) ON CONFLICT DO UPDATE SET at = excluded.at WHERE at < ?"


class Receipts:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def claim(self, key: bytes, now: float) -> bool:
        """Return whether the key is new. Call it in the transaction that stores what the key stands for."""
        digest = hashlib.blake2b(key, digest_size=16).digest()
        return self._db.execute(_CLAIM, (digest, now, now - KEPT_SECONDS)).rowcount == 1

    def shift(self, seconds: float) -> None:
        """Keep each receipt at the age that it had before the clock stepped."""
        self._db.execute("UPDATE receipts SET at = at + ?", (seconds,))

    def expire(self, now: float) -> None:
        self._db.execute("DELETE FROM receipts WHERE at < ?", (now - KEPT_SECONDS,))
