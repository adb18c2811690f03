"""Decides what each file without a stream is: a log that moved, a copy of one, or something new."""

import glob
from collections.abc import Callable, Iterable, Set
from typing import TypeVar

from inferslo.collector.tail.comparing import is_prefix, late_writes, named_after
from inferslo.collector.tail.content import NotYetError
from inferslo.collector.tail.files import SAMPLE_BYTES, LogFile
from inferslo.collector.tail.listing import Role, unreadable
from inferslo.collector.tail.names import is_scratch
from inferslo.collector.tail.stream import RewrittenError, Stream

_T = TypeVar("_T")


class Matching:
    """One pass over the files. It may stop with NotYetError, and a later pass then does the rest."""

    def __init__(
        self, streams: list[Stream], started: Set[str], homes: Set[tuple[str, str]], now: float
    ) -> None:
        """`streams` is added to. `started` and `homes` say which sources and logs were followed before."""
        self.problems: dict[str, str] = {}
        self._streams = streams
        self._started = started
        self._homes = homes
        self._now = now
        self._copies: dict[Stream, LogFile] = {}
        self._files: list[LogFile] = []
        self._evidence: dict[LogFile, tuple[int, int]] = {}

    def run(self, files: Iterable[LogFile]) -> None:
        stray = {stream.position.inode: stream for stream in self._streams if not stream.file}
        for file in files:
            self._attempt(self._resume, file, stray.get(file.status.st_ino))
        # Originals come before their copies, so that copies have something to be compared with.
        self._files.sort(
            key=lambda file: (
                not _same_file(stray.get(file.status.st_ino), file),
                not file.entry.live,
                file.compressed,
                -file.status.st_size,
            )
        )
        self._files = [file for file in self._files if not self._attempt(self._place, file, False)]
        # A file is taken for a short copy only when no other has proved to be the whole, or more of it.
        for file in sorted(self._files, key=self._evidence.__getitem__, reverse=True):
            self._attempt(self._place, file, True)
        for stream in self._streams:
            if not stream.file:
                if (stream in self._copies) != (stream.copy is not None):
                    stream.changed_at = self._now
                stream.copy = self._copies.get(stream)

    def _attempt(self, step: Callable[[LogFile, _T], bool], file: LogFile, argument: _T) -> bool:
        try:
            return step(file, argument)
        except (FileNotFoundError, RewrittenError):
            raise NotYetError from None  # Rotation is going on under us: look again.
        except OSError as error:
            if file.entry.role is not Role.NEIGHBOUR:
                self.problems[file.entry.source.path] = unreadable(file.entry.path, error)
            return True

    def _resume(self, file: LogFile, stream: Stream | None) -> bool:
        """Resume a file that is where it was, which is the usual case, without comparing it with the rest."""
        if file.entry.role is Role.NEIGHBOUR and not any(s.file is None for s in self._streams):
            return False
        file.examine().forget_digests()
        if stream and (
            stream.position.exhausted == file.signature
            or (
                file.entry.live
                and _same_file(stream, file)
                and self._agreement(stream, file) == stream.offset
            )
        ):
            stream.attach(file, self._now)
            return True
        self._files.append(file)
        return False

    def _place(self, file: LogFile, last: bool) -> bool:
        """Match a file to a log, or start a new one. Return False if that must wait for the `last` round."""
        entry = file.entry
        if not entry.live and not file.digest((0, 1)):
            if file.fault and entry.role is not Role.NEIGHBOUR:
                self._start(file)  # This becomes a gap, unless the archive is still being written.
            return True
        if (not entry.live or self._is_new_archive(file)) and self._is_copy(file):
            return True
        agreed = {
            stream: length
            for stream in self._streams
            if not stream.file and (length := self._agreement(stream, file)) is not None
        }
        if agreed:
            stream = max(agreed, key=lambda s: (agreed[s], agreed[s] == s.offset, _same_file(s, file)))
            if agreed[stream] == stream.offset:
                self._copies.pop(stream, None)
                stream.attach(file, self._now)
            elif last:
                self._copies[stream] = file
            else:
                self._evidence[file] = agreed[stream], file.length or 0
                return False
        elif entry.role is not Role.NEIGHBOUR and not self._continue_rewritten(file):
            self._start(file)
        return True

    def _agreement(self, stream: Stream, file: LogFile) -> int | None:
        """Return how much of what the stream has read is in the file, or None if it is another log."""
        position = stream.position
        if not stream.offset:
            return None  # An unreadable archive's empty fingerprint would match any file.
        if file.entry.live and (position.truncated or (position.skipped and not file.compressed)):
            return None
        agreed = position.read.agreement(file.digest)
        if agreed is None or agreed == stream.offset:
            return agreed
        expected = position.lost_at is None and stream not in self._copies and named_after(file, stream)
        return agreed if expected and (agreed or position.truncated) else None

    def _is_new_archive(self, file: LogFile) -> bool:
        """Archives from before the first start go by their names: there may be thousands to compare."""
        return file.compressed and file.entry.source.path in self._started

    def _is_copy(self, file: LogFile) -> bool:
        """Whether another file that is accounted for holds everything in this one."""
        was_read = any(_same_file(stream, file) for stream in self._streams if not stream.file)
        any_name = self._is_new_archive(file)
        for stream in self._streams:
            original = stream.file or self._copies.get(stream)
            # A compressor may give its unfinished output any name.
            related = named_after(file, stream) or (any_name and stream.trail.folder == file.entry.folder)
            if original and related and not (was_read and stream.rotated):
                original.forget_digests()
                if is_prefix(file, original):
                    return True
                if is_scratch(file.entry.name) and (
                    is_prefix(original, file) or not original.sampled_length()
                ):
                    return True  # A longer version that is about to replace it.
                if stream.file and not original.compressed:
                    # They may differ only because the original was truncated a moment ago.
                    stream.verify(original)
        return False

    def _continue_rewritten(self, file: LogFile) -> bool:
        """Move a stream to the file that has replaced its own, if that holds what was read."""
        for stream in self._streams:
            old = stream.file
            if (
                old
                and not stream.remnant
                and (late := late_writes(stream, old, file, self._files)) is not None
            ):
                # The same inode on another device is this very file, mounted anew.
                if old.status.st_ino != file.status.st_ino:
                    remnant = Stream.starting(old, self._now, late)
                    remnant.remnant = True
                    self._streams.append(remnant)
                stream.attach(file, self._now)
                return True
        return False

    def _start(self, file: LogFile) -> None:
        entry = file.entry
        followed = entry.source.path in self._started or (entry.folder, entry.home) in self._homes
        history = entry.role is Role.GENERATION and not followed
        stream = Stream.starting(file, self._now, file.sampled_length() if history else 0)
        if history and file.compressed:
            stream.position.skipped = stream.offset == SAMPLE_BYTES
            stream.position.exhausted = file.signature
        if followed and glob.has_magic(entry.source.path):
            place = entry.folder, entry.home
            stream.newly_found = all((s.trail.folder, s.home) != place for s in self._streams)
        self._streams.append(stream)


def _same_file(stream: Stream | None, file: LogFile) -> bool:
    if not stream or file.compressed:
        return False
    return (stream.position.inode, stream.position.generation) == (file.status.st_ino, file.generation)
