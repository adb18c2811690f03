"""Reads whole logs once, for the commands that look back."""

import glob
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from inferslo.collector.compression import DamagedArchiveError, UnfinishedArchiveError, decompressed, open_log
from inferslo.collector.contract import Decoded, Decoder, Notice
from inferslo.collector.framing.encoding import Transcoder
from inferslo.collector.tail.names import lineage
from inferslo.config.sources import STDIN, Source
from inferslo.errors import UsageError

BLOCK_BYTES = 2**21


class LogFile(Struct, frozen=True):
    source: Source
    path: Path | None
    """None for standard input."""

    @property
    def name(self) -> str:
        if self.path is None:
            return "standard input"
        here = Path.cwd()
        return str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size if self.path else 0

    def decode(
        self,
        decoder: Decoder,
        block_bytes: int = BLOCK_BYTES,
        advance: Callable[[int], None] = lambda _: None,
        transcoder: Transcoder | None = None,
    ) -> Iterator[Decoded]:
        """Read to the end. `advance` hears how many of the file's bytes each step took.

        Pass a `transcoder` to learn the file's encoding afterwards.
        """
        convert = (transcoder or Transcoder()).convert
        try:
            with self._open() as raw:
                content, position = decompressed(raw), 0
                block = bytearray()
                try:
                    while data := content.read1(block_bytes):  # type: ignore[attr-defined]
                        block += data
                        if len(block) >= block_bytes:
                            yield decoder.feed(convert(bytes(block), final=False))
                            block.clear()
                            if raw.seekable():
                                advance(raw.tell() - position)
                                position = raw.tell()
                except DamagedArchiveError as error:
                    fix = "get a whole copy of the file, or unpack it"
                    message = f"{self.name}: {error}, so only what comes before is counted; {fix}"
                    yield Decoded(notices=[Notice("damaged_archive", message)])
                yield decoder.feed(convert(bytes(block), final=True))
                yield decoder.finish()
        except OSError as error:
            raise UsageError(f"{self.name}: {error.strerror}; check the path and its permissions") from None

    def _open(self) -> io.BufferedReader:
        return self.path.open("rb") if self.path else open(sys.stdin.fileno(), "rb", closefd=False)


def find_logs(sources: Sequence[Source]) -> list[LogFile]:
    """Expand globs. A file with several names is listed once, and a rotated copy of one not at all."""
    found: dict[object, LogFile] = {}
    for source in sources:
        if source.path == STDIN:
            found.setdefault(STDIN, LogFile(source, None))
            continue
        named = LogFile(source, Path(source.path))
        try:
            paths = [Path(source.path)] if Path(source.path).exists() else _matches(source.path)
            for path in paths:
                if path.is_dir():
                    raise UsageError(
                        f"{named.name}: this is a folder; name the files in it, as in '{named.name}/*.log'"
                    )
                status = path.stat()
                found.setdefault((status.st_dev, status.st_ino), LogFile(source, path))
        except OSError as error:
            raise UsageError(f"{named.name}: {error.strerror}; check the path and its permissions") from None
        if not paths:
            raise UsageError(f"{named.name}: no such file; check the path")
    return [file for file in found.values() if not any(_is_copy(file, other) for other in found.values())]


def _is_copy(file: LogFile, other: LogFile) -> bool:
    """Whether this file was rotated or compressed from `other`, which still holds all of it."""
    if not (file.path and other.path) or other.path.name not in lineage(file.path.name).copied_from:
        return False
    if file.path.parent != other.path.parent or not (file.path.is_file() and other.path.is_file()):
        return False
    with suppress(OSError), open_log(file.path) as copy, open_log(other.path) as original:
        with suppress(UnfinishedArchiveError):  # It is still being written.
            while block := copy.read1(BLOCK_BYTES):  # type: ignore[attr-defined]
                if block != original.read(len(block)):
                    return False
        return True
    return False


def _matches(pattern: str) -> list[Path]:
    paths = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207 (the pattern is absolute)
    return [path for path in paths if path.is_file()]
