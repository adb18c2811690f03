"""Moves the write-ahead log into the ledger, through a connection of its own.

SQLite would do so within some commit, and so wait for the disk while scrapes and alerts wait for the lock.
It still does if the log grows to four times the size, as it can under a steady stream of pushes.
"""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from inferslo.ledger import database
from inferslo.ledger.schema import APPLICATION_ID


class Settler:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._db: sqlite3.Connection | None = None
        self._log = Path()
        self._busy = threading.Lock()

    def open(self, ledger: Path) -> None:
        """Call it as soon as the writer has connected, so that both hold the same files whatever follows."""
        self._log = Path(f"{ledger}-wal")
        try:
            self._db = database.connect(f"{ledger.absolute().as_uri()}?mode=rw", uri=True)
            database.use_log(self._db)
        except sqlite3.Error:
            self.close()

    def settle(self) -> None:
        """What goes wrong here goes wrong for the writer too, which deals with it."""
        with self._busy, suppress(OSError, sqlite3.Error):
            if self._db is not None and self._log.stat().st_size > database.LOG_BYTES:
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                # The next write starts the log afresh, and waits for the disk too. So let it be this one.
                self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")

    def close(self) -> None:
        with self._busy:
            if self._db is not None:
                self._db.close()
            self._db = None
