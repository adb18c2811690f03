"""Compares two files that both still exist."""

from collections.abc import Iterable

from inferslo.collector.tail.files import SAMPLE_BYTES, LogFile
from inferslo.collector.tail.fingerprint import WINDOW, windows
from inferslo.collector.tail.names import is_scratch, lineage
from inferslo.collector.tail.stream import Stream


def named_after(file: LogFile, stream: Stream) -> bool:
    return not file.entry.live and stream.home in lineage(file.entry.name).resembles


def is_prefix(part: LogFile, whole: LogFile) -> bool:
    """Whether `whole` begins with all of `part`, which is not empty."""
    length = part.sampled_length()
    if whole.examine().compressed:
        length = min(length, SAMPLE_BYTES)
    return length > 0 and all(part.digest(window) == whole.digest(window) for window in windows(length))


def late_writes(stream: Stream, old: LogFile, new: LogFile, others: Iterable[LogFile]) -> int | None:
    """Return the offset of the lines that only `old` has, or None if `new` is not a rewrite of it."""
    replaced = old.status.st_nlink == 0 or not old.listed or is_scratch(old.entry.name)
    same_log = (old.entry.folder, stream.home) == (new.entry.folder, new.entry.home)
    if not (replaced and same_log) or old.compressed:
        return None
    if stream.position.read.agreement(new.digest) != stream.offset:
        return None
    if is_prefix(old, new):
        return old.length
    # With a copy beside it, the old file was rotated away, and the new one merely starts alike.
    rotated = any(
        named_after(file, stream) and (is_prefix(file, old) or is_prefix(old, file)) for file in others
    )
    if rotated or not new.entry.live:
        return None
    return _first_different_line(old, new, stream.offset) or None


def _first_different_line(old: LogFile, new: LogFile, offset: int) -> int:
    """Return where the first line starts that only the old file has. They agree up to `offset`."""
    while block := old.read(offset, SAMPLE_BYTES):
        if block != (other := new.read(offset, len(block))):
            offset += next((i for i, byte in enumerate(other) if byte != block[i]), len(other))
            start = max(offset - WINDOW, 0)
            return start + old.read(start, offset - start).rfind(b"\n") + 1
        offset += len(block)
    return offset
