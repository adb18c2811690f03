"""Moves the write-ahead log into the ledger, through a connection of its own.

SQLite would do so within some commit, and so wait for the disk while scrapes and alerts wait for the lock.

Before 3.51.3, SQLite can lose pages if a checkpoint starts on a log that is wholly moved just as another
connection restarts that log. So only this connection checkpoints, and only after a write of its own.
"""

import sqlite3
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from inferslo.ledger import database
from inferslo.ledger.schema import APPLICATION_ID

_WRITE = f"PRAGMA application_id = {APPLICATION_ID}"
_MAX_WAL_BYTES = 4 * database.LOG_BYTES


class WalCheckpointer:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._db: sqlite3.Connection | None = None
        self._wal = Path()
        self._busy = threading.Lock()

    def open(self, ledger: Path, writer: sqlite3.Connection) -> None:
        """Take over from a writer that has just connected, so that both hold the same files from now on."""
        self._wal = Path(f"{ledger}-wal")
        try:
            self._db = database.connect(f"{ledger.absolute().as_uri()}?mode=rw", uri=True)
            database.use_log(self._db)
            for db in (self._db, writer):
                db.execute("PRAGMA wal_autocheckpoint = 0")
        except sqlite3.Error:
            self.close()

    def checkpoint(self, writers: AbstractContextManager[object]) -> None:
        """`writers` is the writers' lock. Errors are ignored, since the next write reports the same one."""
        with suppress(OSError, sqlite3.Error):
            if (size := self._wal.stat().st_size) <= database.LOG_BYTES:
                return
            # A steady stream of pushes can keep the log from ever starting afresh.
            with writers if size > _MAX_WAL_BYTES else nullcontext(), self._busy:
                if self._db is not None:
                    self._db.execute(_WRITE)
                    self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                    self._db.execute(_WRITE)  # The write that starts the log afresh waits for the disk too.

    def close(self) -> None:
        with self._busy:
            if self._db is not None:
                self._db.close()
            self._db = None
