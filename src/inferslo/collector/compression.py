"""Open logs that may be compressed with gzip or zstd, whatever they are called."""

import errno
import io
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

MAGIC_BYTES = 4
WIDE_BYTES = 8 << 20
"""zstd keeps to this window unless it is told `--long` or `--ultra`."""


class DamagedArchiveError(OSError):
    """Compressed data is corrupt. What came before the fault has already been returned."""


class UnfinishedArchiveError(DamagedArchiveError):
    """Compressed data stops short. If it is still being written, reading again carries on."""


class Codec(Struct, frozen=True):
    name: str
    magic: re.Pattern[bytes]
    start: Callable[[], Any]
    """Returns a decompressor for one gzip member or zstd frame, with the error that it raises."""
    step: int
    """How much input to decompress at once: at the format's best ratio it becomes 16 MiB."""
    is_wide: Callable[[bytes], bool] = lambda start: False
    """Whether a member that starts so may need a window of over WIDE_BYTES."""


def _zstd() -> Any:
    import zstandard

    return zstandard.ZstdDecompressor().decompressobj(), zstandard.ZstdError


def _is_wide_frame(start: bytes) -> bool:
    import zstandard

    try:
        return zstandard.get_frame_parameters(start).window_size > WIDE_BYTES
    except zstandard.ZstdError:  # Its header may go on in the next step.
        return True


_CODECS = (
    Codec("gzip", re.compile(rb"\x1f\x8b"), lambda: (zlib.decompressobj(wbits=31), zlib.error), 16384),
    # The second form is a skippable frame, which pzstd writes first.
    Codec("zstd", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), _zstd, 512, _is_wide_frame),
)


def codec_of(start: bytes) -> Codec | None:
    """Return the compression that a file's first MAGIC_BYTES announce, if any."""
    return next((codec for codec in _CODECS if codec.magic.match(start)), None)


class Decompressed(io.RawIOBase):
    """The content of a compressed stream, through all its members, in bounded memory.

    The libraries' own readers are not used because zstandard's takes a cut-off file for a whole one,
    and gzip's cannot carry on when the rest arrives.
    """

    def __init__(
        self, codec: Codec, source: BinaryIO, before_wide: Callable[[], None] = lambda: None
    ) -> None:
        """`before_wide` is called before the memory for a wide window is taken."""
        self._codec = codec
        self._before_wide = before_wide
        self._source = source
        self._member: Any = None
        self._input = b""
        self._output = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._output:
            data, self._input = self._input or self._source.read(self._codec.step), b""
            if data:
                self._decompress(data)
            elif self._member:
                raise UnfinishedArchiveError(f"its {self._codec.name} data stops short")
            else:
                return 0
        count = min(len(buffer), len(self._output))
        buffer[:count], self._output = self._output[:count], self._output[count:]
        return count

    def _decompress(self, data: bytes) -> None:
        if not self._member:
            if not (data := data.lstrip(b"\0")):  # Archives may be padded.
                return
            if self._codec.is_wide(data):
                self._before_wide()
            self._member = self._codec.start()
        decompressor, fault = self._member
        try:
            self._output = memoryview(decompressor.decompress(data))
        except fault as error:
            self._input = data
            if "not enough memory" in str(error):
                raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)) from error
            # zstd's own limit, which holds for its command too.
            wide = "too much memory" in str(error)
            what = "has a window over 128 MiB, which is too much to unpack" if wide else "is damaged"
            raise DamagedArchiveError(f"its {self._codec.name} data {what}") from error
        if decompressor.eof:
            self._member, self._input = None, decompressor.unused_data

    def close(self) -> None:
        self._source.close()
        super().close()


def decompressed(source: io.BufferedReader) -> BinaryIO:
    """Return a stream's content, which is the stream itself unless it is compressed.

    Reading raises OSError, and DamagedArchiveError in particular. `read1` returns every byte before
    a fault, whereas `read` drops those that the failing call had gathered.
    """
    codec = codec_of(source.peek(MAGIC_BYTES))
    return io.BufferedReader(Decompressed(codec, source)) if codec else source


def open_log(path: Path) -> BinaryIO:
    """Open a file or a named pipe, as `decompressed` reads it."""
    return decompressed(path.open("rb"))
