"""The files of the state folder: who holds it, whether it has room, and damaged ledgers that are kept."""

import errno
import os
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from inferslo.errors import UsageError
from inferslo.ledger import database
from inferslo.ledger.store import size_bytes

ROOM_BYTES = database.LOG_BYTES
"""With less to spare than one write-ahead log takes, writing would fail again at once."""

_DAMAGED = "damaged-{}.sqlite3"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger = path / database.FILE_NAME
        self._lock: int | None = None

    def hold(self) -> None:
        """Lock the folder, anew if it has been deleted or replaced."""
        if self._lock is not None and _inode(self.path) != _inode(self._lock):
            self.release()
        if self._lock is None:
            self._lock = database.lock(self.path)

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def is_at(self, path: Path) -> bool:
        return os.path.realpath(path) == os.path.realpath(self.path)

    def check_usable(self) -> None:
        """Raise UsageError if another agent holds it, or it cannot be written."""
        try:
            self.hold()
            self.require_room()
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}; choose another state folder") from None
        finally:
            self.release()

    def delete_ledger(self) -> None:
        """Leave it as if no agent had used it."""
        for name in (database.PID_FILE, *(database.FILE_NAME + ending for ending in ("", "-wal", "-shm"))):
            with suppress(OSError):
                (self.path / name).unlink()

    def identity(self) -> object:
        """Changes when the ledger or its log is deleted or replaced. SQLite would write on to nowhere."""
        return _inode(self.ledger), _inode(Path(f"{self.ledger}-wal"))

    def require_room(self, more_bytes: int = 0) -> None:
        """Raise OSError unless the ledger could grow. Trying also finds quotas and limits on file size."""
        size = self.ledger.stat().st_size if self.ledger.exists() else 0
        usage = os.statvfs(self.path)
        free = usage.f_bavail if os.geteuid() else usage.f_bfree
        if usage.f_blocks and free * usage.f_frsize < ROOM_BYTES + more_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with tempfile.TemporaryFile(dir=self.path, buffering=0) as trial:
            trial.seek(size + ROOM_BYTES)
            trial.write(b"\1")

    def install(self, copy: sqlite3.Connection, now: float) -> Path | None:
        """Make this the ledger. Return where the file that was there has been kept."""
        self.require_room(size_bytes(copy))
        new, kept = Path(f"{self.ledger}.new"), None
        try:
            new.unlink(missing_ok=True)
            with closing(database.connect(str(new))) as target:
                target.execute("PRAGMA journal_mode = OFF")
                copy.backup(target)
            if self.ledger.exists():
                kept = self._unused_name(now)
                self.ledger.rename(kept)
                with suppress(FileNotFoundError):
                    Path(f"{self.ledger}-wal").rename(f"{kept}-wal")
            for ending in ("-wal", "-shm"):
                Path(f"{self.ledger}{ending}").unlink(missing_ok=True)
            new.rename(self.ledger)
        finally:
            with suppress(OSError):
                new.unlink()
        directory = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
        return kept

    def damaged(self) -> list[Path]:
        """Return the damaged ledgers that are kept here, oldest first."""
        try:
            return sorted(self.path.glob(_DAMAGED.format("*")))
        except OSError:
            return []

    def _unused_name(self, now: float) -> Path:
        while (
            path := self.path / _DAMAGED.format(time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now)))
        ).exists():
            now += 1
        return path


def _inode(file: Path | int) -> tuple[int, int] | None:
    try:
        status = os.fstat(file) if isinstance(file, int) else file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
