"""Real faults of a disk and of the files on it."""

import errno
import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from inferslo.ledger import database


class Disk:
    def __init__(self, folder):
        self.folder = folder

    def fill(self):
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(2**16)):
                pass

    def free(self):
        (self.folder / "filler").unlink()

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self.folder], check=True)


@contextmanager
def small_disk(folder, size="24m"):
    """Mount a file system in memory on `folder`. The test is skipped where that is not allowed."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "inferslo-test", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs is not allowed here; `unshare -rm pytest` may allow it")
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def unreadable_ledger():
    """An agent that starts meanwhile gets an empty stand-in, even as root."""

    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "untouched", refuse)
        yield


def overwrite_table(path, table):
    """Put zeros over the first page of a table, in a ledger that is closed."""
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    overwrite_page(path, page, bytes(4096))


def overwrite_page(path, page, data):
    # By another process, since closing a file drops the locks that SQLite holds on it in this one.
    command = ["dd", f"of={path}", "bs=4096", f"seek={page - 1}", "conv=notrunc"]
    subprocess.run(command, input=data, check=True, capture_output=True)
