"""Opens the SQLite file: locked against a second agent, checked, and migrated."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from inferslo.errors import UsageError
from inferslo.ledger.schema import APPLICATION_ID, MIGRATIONS, VERSION

FILE_NAME = "ledger.sqlite3"


@contextmanager
def writable(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / FILE_NAME
    with ExitStack() as stack:
        with _explained(path):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_exclusive(folder))
            db = stack.enter_context(closing(_connect(str(path))))
            version = _version(db, path)
            # With WAL and NORMAL a commit survives a killed process without an fsync. A power cut
            # may undo the last commits, counts and read positions together.
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA journal_size_limit = 8388608")
            _migrate(db, version)
        yield db


@contextmanager
def readable(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open a consistent view that a running agent neither disturbs nor notices."""
    path = folder.absolute() / FILE_NAME
    with ExitStack() as stack:
        with _explained(path):
            if not path.is_file():
                raise UsageError(f"{folder}: there is no ledger here; give --state the agent's state folder")
            # Where SQLite cannot make its WAL files, as on a read-only backup, no agent is writing either.
            frozen = not os.access(folder, os.W_OK) and not Path(f"{path}-wal").exists()
            uri = f"{path.as_uri()}?mode=ro" + ("&immutable=1" if frozen else "")
            db = stack.enter_context(closing(_connect(uri, uri=True)))
            db.execute("BEGIN")
            if _version(db, path) < VERSION:
                raise UsageError(f"{path}: this ledger is not up to date; start `inferslo run` on it once")
        yield db


@contextmanager
def temporary() -> Iterator[sqlite3.Connection]:
    """Open a ledger that lives in memory, spills to a temporary file, and is gone when closed."""
    with closing(_connect("")) as db:
        _migrate(db, 0)
        yield db


def _connect(name: str, *, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(name, uri=uri, isolation_level=None, check_same_thread=False)


def _version(db: sqlite3.Connection, path: Path) -> int:
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise UsageError(f"{path}: this database is another program's; choose another --state folder")
    if version > VERSION:
        raise UsageError(
            f"{path}: a newer inferslo wrote this ledger (format {version}; this release reads up to "
            f"{VERSION}). It was left untouched; upgrade inferslo, or choose another --state folder"
        )
    return int(version)


def _migrate(db: sqlite3.Connection, version: int) -> None:
    if version == VERSION:
        return
    db.execute("BEGIN IMMEDIATE")
    for step in MIGRATIONS[version:]:
        for statement in step:
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("COMMIT")


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    # The kernel drops the lock when its process dies, so kill -9 leaves nothing to clean up.
    with (folder / "lock").open("a+") as lock:
        lock.seek(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"{folder}: another agent (process {lock.read().strip() or 'unknown'}) is already using "
                "this state; stop it, or give this one its own --state folder"
            ) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(
            f"{path}: cannot open the ledger ({cause}); check the folder's permissions and free space, "
            "or choose another --state folder"
        ) from None
    except sqlite3.DatabaseError as error:
        raise UsageError(
            f"{path}: the ledger is damaged ({error}). It was left untouched; restore a backup, "
            "or move the folder aside to start counting again"
        ) from None
