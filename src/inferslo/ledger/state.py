"""Gives the agent a ledger whatever the disk does, and returns to the disk when it can.

While the file cannot be written, a fallback ledger is used. Usually that is a whole copy, which nothing
else notices and whose changes are written back. After damage, or without room for a copy, the content has
to differ: `try_recovery` then asks for `replace`, and what was loaded from the ledger must be reloaded.
"""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path

from inferslo.errors import UsageError
from inferslo.ledger import database, fallback_db
from inferslo.ledger.database import cause_of, is_damage
from inferslo.ledger.folder import Folder
from inferslo.ledger.salvage import Kept, carry_over, salvage
from inferslo.ledger.store import Ledger
from inferslo.ledger.wal_checkpoint import WalCheckpointer

log = logging.getLogger(__name__)


class State:
    """Its owner holds a lock. Raises UsageError if the folder is another agent's or another release's."""

    def __init__(self, folder: Path, clock: Callable[[], float]) -> None:
        self.folder = Folder(folder)
        self.problem: str | None = None
        """Why nothing reaches the disk."""
        self.blocked = False
        """Whether there is no ledger to write to at all, until `replace`."""
        self.history_lost = False
        """Whether what had been counted is gone. The owner clears it once that is on record."""
        with closing(database.connect(":memory:")) as none_yet:
            self.ledger = Ledger(none_yet)
        self._clock = clock
        self._disk: sqlite3.Connection | None = None
        self._checkpointer = WalCheckpointer()
        self._identity: object = None
        self._fallback: sqlite3.Connection | None = None
        self._changes: fallback_db.Changes | None = None
        self._damage: str | None = None
        self._last_error: Exception | None = None
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._close_fallback()
        self._close_disk()
        self.folder.release()

    def fail(self, error: Exception) -> None:
        """Report that the ledger is damaged or, outside any transaction, that it could not be written."""
        if error is self._last_error or self.blocked:
            return
        self._last_error = error
        if is_damage(error):
            log.error("the ledger is damaged (%s); salvaging what can be read", error)
            self._damage = self.problem = str(error)
            self.blocked = True
        elif self._fallback is None and self._disk is not None:
            self._start_fallback(self._disk, cause_of(error))
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_IOERR and not self.blocked:
                self._close_disk()  # Its descriptors may be of a volume that has gone.
        else:
            self.blocked = True  # The fallback ledger has filled up too.

    def checkpoint(self, lock: AbstractContextManager[object]) -> None:
        """Checkpoint the write-ahead log, which waits for the disk. Call it without the owner's `lock`."""
        if self.problem is None:
            self._checkpointer.checkpoint(lock)

    def copy_to(self, path: Path) -> bool:
        """Give another folder a copy of the ledger, unless it has one. Return whether it was given one."""
        other, db = Folder(path), self._fallback or self._disk
        if db is None or self.folder.is_at(path) or other.ledger.exists():
            return False
        other.hold()
        try:
            other.install(db, self._clock())
        finally:
            other.release()
        return True

    def check_files(self) -> None:
        """Stop writing to files that are no longer in the folder."""
        if (
            self._disk is not None
            and not (self._damage or self.blocked)
            and self.folder.identity() != self._identity
        ):
            if self._fallback is None:
                self._start_fallback(self._disk, "its files were deleted or replaced")
            if not self.blocked:
                self._close_disk()

    def try_recovery(self) -> bool:
        """Return to the disk if that is possible. Return True if that needs a call to `replace`."""
        self.check_files()
        if self.blocked or self._fallback is None:
            return self.blocked
        try:
            self.folder.hold()
            if self._damage or not self.folder.ledger.exists():
                self._install(self._fallback)
            elif not self._write_back():
                return True
        except UsageError as refusal:
            self.problem = str(refusal).removeprefix(f"{self.folder.ledger}: ")
        except (OSError, sqlite3.Error) as error:
            if is_damage(error):
                self._damage = str(error) if self._changes else None
                return not self._changes
        else:
            log.info("the ledger can be written again, and holds all that was read meanwhile")
        return False

    def replace(self, most: Kept = Kept.COUNTS) -> bool:
        """Change to a ledger with other content. Return whether lines will be read a second time."""
        if self.blocked:
            return self._salvage(most) < Kept.COUNTS
        log.info("the ledger can be written again; reading the logs from where it stopped")
        earlier, self._fallback, self._changes = self._fallback, None, None
        assert earlier is not None
        self.history_lost = False
        with closing(earlier):
            self._close_disk()
            try:
                self._open()
            except UsageError as refusal:
                self.problem, self.blocked = str(refusal), True
            if self.blocked:
                self._salvage(most)
            with suppress(sqlite3.Error):
                carry_over(earlier, self._fallback or self._disk or earlier)
        return True

    def _open(self) -> None:
        self.problem = None
        try:
            self.folder.hold()
            if database.has_held_a_ledger(self.folder.path) and not self.folder.ledger.exists():
                log.error("the ledger has been deleted; counting again from what the logs still hold")
                self.history_lost = True
            self._use(self._connect())
        except (OSError, sqlite3.Error) as error:
            if is_damage(error):
                return self.fail(error)
            with ExitStack() as stack:
                source = None
                with suppress(OSError, sqlite3.Error):
                    source = stack.enter_context(closing(database.untouched(self.folder.ledger)))
                source = source or stack.enter_context(closing(fallback_db.blank(in_memory=True)))
                self._start_fallback(source, cause_of(error))

    def _connect(self) -> sqlite3.Connection:
        if self._disk is None:
            self._disk = database.for_writing(self.folder.path)
            self._checkpointer.open(self.folder.ledger, self._disk)
            self._identity = self.folder.identity()
        return self._disk

    def _use(self, disk: sqlite3.Connection) -> None:
        self.ledger.move_to(disk)
        self._close_fallback()
        self.problem = None

    def _start_fallback(self, source: sqlite3.Connection, cause: str) -> None:
        self.problem = cause
        log.error(
            "cannot write the ledger in %s (%s); check its free space and permissions. Logs are still read "
            "and alerts sent, but pushes are refused",
            self.folder.path,
            cause,
        )
        try:
            self._fallback = fallback_db.copy_of(source)
            self._changes = fallback_db.Changes(self._fallback)
            self.ledger.move_to(self._fallback)
        except sqlite3.Error as error:
            self._close_fallback()
            if is_damage(error):
                self.fail(error)
            self.blocked = True

    def _salvage(self, most: Kept) -> Kept:
        with ExitStack() as stack:
            source = self._fallback or self._disk
            with suppress(OSError, sqlite3.Error, UsageError):
                source = source or stack.enter_context(
                    closing(database.untouched(self.folder.ledger, damaged=True))
                )
                source.execute("PRAGMA writable_schema = ON")
            copy, kept = salvage(source, most, self._clock())
        self._close_fallback()
        self._fallback, self.blocked = copy, False
        self.ledger.move_to(copy)
        if kept < Kept.COUNTS:
            self.history_lost = True
            log.error("the ledger's counts could not be read; counting again from what the logs still hold")
        return kept

    def _install(self, copy: sqlite3.Connection) -> None:
        if kept := self.folder.install(copy, self._clock()):
            log.warning("the damaged ledger is kept as %s", kept)
        # Only now, since SQLite writes to a file that it closes unless the file has been moved.
        self._close_disk()
        self._damage = self._changes = None
        self._use(self._connect())

    def _write_back(self) -> bool:
        self.folder.require_room()
        disk = self._connect()
        disk.execute("PRAGMA busy_timeout = 100")  # Whoever holds it must not hold up the agent as well.
        with (stored := Ledger(disk)).transaction(durable=True):
            stored.try_writing()
            if self._changes is None or not self._changes.belong_to(disk):
                return False
            self._changes.write_to(disk)
        disk.execute("PRAGMA busy_timeout = 5000")
        self._use(disk)
        return True

    def _close_fallback(self) -> None:
        if self._fallback is not None:
            self._fallback.close()
        self._fallback = self._changes = None

    def _close_disk(self) -> None:
        self._checkpointer.close()
        if self._disk is not None:
            self._disk.close()
        self._disk = None
