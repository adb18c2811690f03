"""Opens the SQLite file: locked against a second agent, checked, and migrated."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from inferslo.errors import UsageError
from inferslo.ledger.schema import APPLICATION_ID, MIGRATIONS, VERSION

FILE_NAME = "ledger.sqlite3"

LOG_BYTES = 4 * 2**20
"""A write-ahead log is moved into the ledger once it is larger, and then cut back to this."""

PID_FILE = "pid"


class DamageError(sqlite3.DatabaseError):
    """Damage that SQLite itself does not see."""


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # Python raises this one itself, with no code. Everything is stored as valid text.
    garbled = isinstance(error, sqlite3.OperationalError) and "decode to UTF-8" in str(error)
    corrupt = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return garbled or corrupt or isinstance(error, DamageError)


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def lock(folder: Path) -> int:
    """Keep other agents out until the descriptor is closed, which even kill -9 does.

    The folder itself is locked, since that writes nothing and works on a read-only volume.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"{folder}: this is not a folder; choose another --state") from None
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if not isinstance(error, BlockingIOError):
            raise
        pid = ""
        with suppress(OSError, UnicodeError):
            pid = (folder / PID_FILE).read_text().strip()
        raise UsageError(
            f"{folder}: another agent (process {pid or 'unknown'}) is already using "
            "this state; stop it, or give this one its own --state folder"
        ) from None
    return descriptor


def has_held_a_ledger(folder: Path) -> bool:
    """SQLite takes an empty or missing file for a new database, but an agent leaves its process id."""
    return (folder / PID_FILE).exists()


def for_writing(folder: Path) -> sqlite3.Connection:
    """Open or create the ledger of a locked folder. One that is refused has not been touched."""
    path = folder / FILE_NAME
    if path.exists():
        if has_held_a_ledger(folder) and not path.stat().st_size:
            raise DamageError("the file has been emptied")
        untouched(path).close()
        # SQLite would fall back on reading only, and stay so once the file can be written again.
        os.close(os.open(path, os.O_RDWR))
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(connect(str(path))))
        use_log(db)
        migrate(db)
        on_failure.pop_all()
    with suppress(OSError):
        (folder / PID_FILE).write_text(f"{os.getpid()}\n")
    return db


def use_log(db: sqlite3.Connection) -> None:
    """Open the write-ahead log, with which a commit survives a killed process without an fsync.

    A power cut may undo the last commits, counts and read positions together.
    """
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")


def untouched(path: Path, *, damaged: bool = False) -> sqlite3.Connection:
    """Read a ledger that no one has open, and its write-ahead log, without changing or adding a file."""
    log = Path(f"{path}-wal")
    logged = log.exists() and log.stat().st_size > 0
    if logged and not path.stat().st_size:
        raise DamageError("the file has been emptied")  # SQLite would delete the log.
    # Exclusive mode keeps the log's index in memory, and `unix-none` grants it to a mere reader.
    uri = f"{path.absolute().as_uri()}?mode=ro&" + ("vfs=unix-none" if logged else "immutable=1")
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(connect(uri, uri=True)))
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        if damaged:
            db.execute("PRAGMA writable_schema = ON")  # Or none of a file that was cut short can be read.
        _version(db, path)
        on_failure.pop_all()
    return db


@contextmanager
def readable(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open a consistent view that a running agent neither disturbs nor notices."""
    path = folder.absolute() / FILE_NAME
    uri = f"{path.as_uri()}?mode=ro"
    with ExitStack() as stack:
        with _explained(path):
            if not path.is_file():
                raise UsageError(f"{folder}: there is no ledger here; give --state the agent's state folder")
            # An ordinary reader leaves files beside the ledger, so a refusal has to come first.
            with suppress(sqlite3.Error), closing(connect(f"{uri}&immutable=1", uri=True)) as glance:
                _version(glance, path)
            # Where SQLite cannot make its WAL files, as on a read-only backup, no agent is writing either.
            frozen = not os.access(folder, os.W_OK) and not Path(f"{path}-wal").exists()
            db = stack.enter_context(closing(connect(uri + ("&immutable=1" if frozen else ""), uri=True)))
            db.execute("BEGIN")
            if _version(db, path) < VERSION:
                raise UsageError(f"{path}: this ledger is not up to date; start `inferslo run` on it once")
        yield db


def check(folder: Path) -> None:
    """Read every page, to find damage in history that nothing else has needed yet."""
    with suppress(UsageError), readable(folder) as db:
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamageError("it failed its daily check")


@contextmanager
def temporary() -> Iterator[sqlite3.Connection]:
    """Open a ledger that lives in memory, spills to a temporary file, and is gone when closed."""
    with closing(connect("")) as db:
        migrate(db)
        yield db


def connect(name: str, *, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(name, uri=uri, isolation_level=None, check_same_thread=False)


def migrate(db: sqlite3.Connection) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version == VERSION:
        return
    db.execute("BEGIN IMMEDIATE")
    for step in MIGRATIONS[version:]:
        for statement in step:
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("COMMIT")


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


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise UsageError(
            f"{path}: cannot open the ledger ({cause_of(error)}); check the folder's permissions and "
            "free space, or choose another --state folder"
        ) from None
    except sqlite3.DatabaseError as error:
        raise UsageError(f"{path}: {damage_advice(error)}") from None


def damage_advice(error: Exception) -> str:
    return (
        f"the ledger is damaged ({error}). It was left untouched; restore a backup, "
        "or start `inferslo run` on it, which keeps the file and salvages what it can"
    )
