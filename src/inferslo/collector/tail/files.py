"""A file on disk, opened when needed, and the bound on how many are open."""

import fcntl
import os
import sys
from contextlib import suppress

from inferslo.collector.compression import MAGIC_BYTES, codec_of
from inferslo.collector.tail.content import Archive, Hole, ScanLimit
from inferslo.collector.tail.fingerprint import Window, digest, windows
from inferslo.collector.tail.listing import Entry

MAX_OPEN = 128
MAX_OPEN_ARCHIVES = 4
"""Each holds a decompressor's memory."""
SAMPLE_BYTES = 1 << 20
"""How much of an archive is compared, where reading to its end would be wasted."""
_FS_IOC_GETVERSION = 0x80087601


class Descriptors:
    """The open files, least recently used first."""

    def __init__(self) -> None:
        self.open: dict[LogFile, None] = {}
        self.allowance = ScanLimit()
        self.wide: LogFile | None = None
        """The one archive that may hold a wide window, which takes up to 128 MiB."""

    def used(self, file: "LogFile") -> None:
        self.open.pop(file, None)
        self.open[file] = None

    def make_room(self, newcomer: "LogFile") -> None:
        others = [file for file in self.open if file is not newcomer]
        if len(archives := [file for file in others if file.compressed]) >= MAX_OPEN_ARCHIVES:
            archives[0].close()
        elif len(others) >= MAX_OPEN:
            # A file that has lost its name cannot be opened again, so it goes last.
            next((file for file in others if file.listed), others[0]).close()


class LogFile:
    """Any method that reads may raise OSError or NotYetError."""

    def __init__(self, entry: Entry, descriptors: Descriptors) -> None:
        self.entry = entry
        self.listed = True
        """Whether the last listing found it. If not, only the open descriptor leads to it."""
        self.status = entry.status
        self.generation = 0
        """Tells apart files that have had the same inode number, where the file system keeps count."""
        self.compressed = False
        self.hole = 0
        self.length: int | None = None
        """Of the content. An archive's is unknown until a read has reached its end."""
        self.fault: str | None = None
        self._descriptors = descriptors
        self._fd: int | None = None
        self._reader: Archive | Hole | None = None
        self._examined = False
        self._digests: dict[Window, bytes] = {}

    @property
    def signature(self) -> tuple[int, int]:
        return self.status.st_size, self.status.st_mtime_ns

    @property
    def is_open(self) -> bool:
        return self._fd is not None

    @property
    def is_orphan(self) -> bool:
        """Whether only the open descriptor leads to it."""
        with suppress(OSError):
            return self._fd is not None and not (self.listed and os.fstat(self._fd).st_nlink)
        return False

    def duplicate(self) -> int:
        return os.dup(self._open())

    def use(self, fd: int) -> None:
        """Read through a descriptor that is already open, and close it in the end."""
        self._fd = fd
        self._descriptors.used(self)

    def refresh(self, status: os.stat_result | None = None) -> bool:
        """Take note of the file's status, by default the open file's. Return whether it was written."""
        before = self.signature
        self.status = status or (self.status if self._fd is None else os.fstat(self._fd))
        if self.signature == before:
            return False
        self._examined = False
        if self.compressed:
            self._reader = None
        return True

    def examine(self) -> "LogFile":
        """Bring `compressed`, `hole` and `length` up to date with the status."""
        if not self._examined:
            fd = self._open()
            start = os.pread(fd, MAGIC_BYTES, 0)
            self.compressed = codec_of(start) is not None
            self.length = self.fault = None
            self._digests.clear()
            if not self.compressed:
                if not isinstance(self._reader, Hole):
                    self._reader = Hole(fd, self._descriptors.allowance)
                self.hole = self._reader.length()
                # The first few bytes of an archive that is being written must not pass for text.
                undecided = len(start) < MAGIC_BYTES and b"\n" not in start
                self.length = 0 if undecided else max(self.status.st_size - self.hole, 0)
            self._examined = True
        return self

    def read(self, offset: int, count: int) -> bytes:
        self.examine()
        fd = self._open()
        if not self.compressed:
            return os.pread(fd, count, self.hole + offset)
        if not isinstance(self._reader, Archive):
            if not (codec := codec_of(os.pread(fd, MAGIC_BYTES, 0))):
                raise FileNotFoundError
            self._reader = Archive(fd, codec, self._descriptors.allowance, self._take_wide_window)
        data = self._reader.read(offset, count)
        if self._reader.length is not None:
            self.length, self.fault = self._reader.length, self._reader.fault
        return data

    def digest(self, window: Window) -> bytes | None:
        """Return the digest of this part of the content, or None if the content ends sooner."""
        start, end = window
        if (length := self.examine().length) is not None and length < end:
            return None
        if window not in self._digests:
            if len(data := self.read(start, end - start)) < end - start:
                return None
            self._digests[window] = digest(data)
        return self._digests[window]

    def forget_digests(self) -> None:
        """A plain file can be rewritten within one tick of its timestamp, and is cheap to read again."""
        if not self.compressed:
            self._digests.clear()

    def sampled_length(self) -> int:
        """Return the content's length, or SAMPLE_BYTES for an archive that is longer."""
        if self.examine().compressed:
            for window in windows(SAMPLE_BYTES):
                self.digest(window)
            return SAMPLE_BYTES if self.length is None else min(self.length, SAMPLE_BYTES)
        return self.length or 0

    def _take_wide_window(self) -> None:
        """Become the one archive with a large zstd window.

        The other keeps its digests, and rewinds if read.
        """
        other, self._descriptors.wide = self._descriptors.wide, self
        if other and other is not self:
            other._reader = None

    def _open(self) -> int:
        if self._fd is None:
            self._descriptors.make_room(self)
            # Should a pipe have taken the name since it was listed, opening it must not wait.
            fd = os.open(self.entry.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            if not os.path.samestat(os.fstat(fd), self.status):
                os.close(fd)
                raise FileNotFoundError
            self._fd = fd
            if sys.platform == "linux":
                with suppress(OSError):
                    self.generation = int.from_bytes(fcntl.ioctl(fd, _FS_IOC_GETVERSION, bytes(8)), "little")
        self._descriptors.used(self)
        return self._fd

    def close(self) -> None:
        if self._fd is not None:
            with suppress(OSError):  # A network file system may report its failure here too.
                os.close(self._fd)
            del self._descriptors.open[self]
            self._fd = self._reader = None
