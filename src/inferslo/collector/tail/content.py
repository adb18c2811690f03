"""Reads an open file's content at any offset, whether it is plain or compressed.

Content starts after any leading NUL bytes: they are the hole that a writer without O_APPEND
leaves when its file is truncated, and no part of the log.
"""

import io
import os
from collections.abc import Callable
from contextlib import suppress

from inferslo.collector.compression import Codec, DamagedArchiveError, Decompressed

MAX_SCAN_BYTES = 32 << 20
_CHUNK_BYTES = 1 << 16


class NotYetError(Exception):
    """The work cannot be finished in this poll. What was done is kept, and the next poll continues it."""


class ScanLimit:
    """Limits the bytes that one poll may skip or decompress, so that a huge file cannot stall the agent."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self._left = MAX_SCAN_BYTES

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise NotYetError


class Hole:
    """Measures the NUL bytes at the start of a plain file, resuming where it left off."""

    def __init__(self, fd: int, allowance: ScanLimit) -> None:
        self._fd = fd
        self._allowance = allowance
        self._zeros = 0

    def length(self) -> int:
        if os.pread(self._fd, 1, 0) != b"\0":
            self._zeros = 0
            return 0
        if os.pread(self._fd, 1, max(self._zeros - 1, 0)) != b"\0":
            self._zeros = 0
        with suppress(OSError):  # Nothing but hole follows, or the file system cannot tell.
            self._zeros = os.lseek(self._fd, self._zeros, os.SEEK_DATA)
        while chunk := os.pread(self._fd, _CHUNK_BYTES, self._zeros):
            rest = chunk.lstrip(b"\0")
            self._zeros += len(chunk) - len(rest)
            if rest:
                break
            self._allowance.spend(len(chunk))
        return self._zeros


class Archive:
    """Reads a compressed file at any offset. Seeking back more than a little decompresses from the start."""

    def __init__(self, fd: int, codec: Codec, allowance: ScanLimit, before_wide: Callable[[], None]) -> None:
        self._fd = fd
        self._before_wide = before_wide
        self._codec = codec
        self._allowance = allowance
        self.length: int | None = None
        """Known once a read has reached the end."""
        self.fault: str | None = None
        """Why the content ends early, if it does."""
        self._rewind()

    def _rewind(self) -> None:
        os.lseek(self._fd, 0, os.SEEK_SET)
        self._stream = Decompressed(self._codec, io.FileIO(self._fd, closefd=False), self._before_wide)
        self._buffer = bytearray()
        self._start = 0

    def read(self, offset: int, count: int) -> bytes:
        if offset < self._start:
            self._rewind()
        while (end := self._start + len(self._buffer)) < offset + count and end != self.length:
            try:
                chunk = self._stream.read(_CHUNK_BYTES)
            except DamagedArchiveError as error:
                chunk, self.fault = b"", str(error)
            if not chunk:
                self.length = end
                break
            passed = max(min(offset, end) - _CHUNK_BYTES - self._start, 0)
            del self._buffer[:passed]
            self._start += passed
            self._buffer += chunk if end else chunk.lstrip(b"\0")
            self._allowance.spend(len(chunk))
        return bytes(self._buffer[offset - self._start : offset - self._start + count])
