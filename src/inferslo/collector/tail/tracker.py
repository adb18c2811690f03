"""Keeps each stream attached to the file that holds its content, as files change and move."""

import errno
import glob
import os
from collections.abc import Container, Sequence
from contextlib import suppress

from inferslo.collector.tail.checkpoint import Checkpoint
from inferslo.collector.tail.content import NotYetError
from inferslo.collector.tail.files import Descriptors, LogFile
from inferslo.collector.tail.listing import Key, Listing, unreadable
from inferslo.collector.tail.matching import Matching
from inferslo.collector.tail.open_log import OpenLog
from inferslo.collector.tail.stream import RewrittenError, Stream
from inferslo.config.sources import Source

_ACTIVE_SECONDS = 4.0
"""A file written this recently is verified at every poll: timestamps are too coarse to trust.

It is longer than the loop's pause, or a busy log among thousands would wait for the next listing.
"""
_CALLS_PER_SECOND = 200
"""The system calls that listing may use, which keeps thousands of idle files cheap."""
_MAX_LISTING_INTERVAL_SECONDS = 10.0
_POLL_SECONDS = 0.25
_DEAD_DESCRIPTOR = (errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ENODEV)


class Tracker:
    def __init__(self, sources: Sequence[Source], stored: Checkpoint) -> None:
        self.streams = [Stream(position, 0.0) for position in stored.positions]
        self.started = set(map(os.fsdecode, stored.started)) & {source.path for source in sources}
        self.descriptors = Descriptors()
        self.unsettled = True
        """Whether files must be matched to streams before anything more is read."""
        self.changed = False
        """Whether there is something new to store."""
        self._sources = sources
        self._homes = {(stream.trail.folder, stream.home) for stream in self.streams}
        self._files: dict[Key, LogFile] = {}
        self._literal: set[str] = set()
        self._listed_at: float | None = None
        self._wait = 0.0
        self._watching = False
        self._unlisted: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}

    def problem(self, source: str) -> str | None:
        return self._unlisted.get(source) or self._unreadable.get(source)

    def has_vanished(self, source: str) -> bool:
        """Whether all that was being read has gone, from a source that is one file."""
        if glob.has_magic(source) and source not in self._literal:
            return False
        mine = [stream for stream in self.streams if stream.source == source]
        return bool(mine) and not any(
            file.listed and file.entry.source.path == source for file in self._files.values()
        )

    def is_idle(self, now: float) -> bool:
        """Whether no file is in use and no listing is due, so that a poll can be skipped."""
        return not (self.unsettled or self._watching or self._is_due(now))

    def update(self, now: float) -> None:
        self.descriptors.allowance.renew()
        if self._listed_at is None:
            for stream in self.streams:
                stream.changed_at = now
        looked = self.unsettled or self._is_due(now)
        written = self._list_files(now) if looked else set()
        checked = self._check_streams(written, now)
        self.unsettled |= not checked or (looked and self._needs_matching(written))
        # Matching needs a listing from this poll, and streams that are known to be in their files.
        if self.unsettled and looked and checked:
            with suppress(NotYetError):
                self._match(now)
                self.unsettled = False
        self._watching = any(_is_watched(stream, now) for stream in self.streams)

    def release(self, stream: Stream, now: float, *, truncated: bool = False) -> None:
        """Detach a stream from its file. Both are matched again."""
        if stream.file and not stream.file.listed:
            stream.file.close()
        stream.detach(now)
        stream.position.truncated = truncated
        if stream.remnant or not stream.offset:
            self.streams.remove(stream)
        self.unsettled = self.changed = True

    def fail(self, stream: Stream, error: OSError, now: float) -> None:
        """Note that a stream's file cannot be read, and let go of a descriptor that will never work again."""
        stream.problem = unreadable(stream.path, error)
        if stream.file and not stream.file.listed:
            self.release(stream, now)
        elif stream.file and error.errno in _DEAD_DESCRIPTOR:
            stream.file.close()

    def _is_due(self, now: float) -> bool:
        return self._wait <= _POLL_SECONDS or not 0 <= now - (self._listed_at or 0) < self._wait

    def _list_files(self, now: float) -> set[LogFile]:
        """List the files, and return those that are new, renamed, written or gone."""
        trails = (stream.trail for stream in self.streams if stream.position.lost_at is None)
        listing = Listing(self._sources, trails, self._literal)
        self._listed_at, self._unlisted = now, listing.problems
        self._wait = min(listing.effort / _CALLS_PER_SECOND, _MAX_LISTING_INTERVAL_SECONDS)
        attached = {stream.file for stream in self.streams}
        written = set()
        for key, file in list(self._files.items()):
            if key not in listing.entries:
                if file.listed:
                    written.add(file)
                file.listed = False
                if not (file.is_open and file in attached):
                    self._files.pop(key).close()
        for key, entry in listing.entries.items():
            if not (known := self._files.get(key)):
                self._files[key] = known = LogFile(entry, self.descriptors)
                written.add(known)
            before = known.entry.name, known.entry.folder, known.entry.role, known.entry.live, known.listed
            known.entry, known.listed = entry, True
            if known.refresh(entry.status) or before != (
                entry.name,
                entry.folder,
                entry.role,
                entry.live,
                True,
            ):
                written.add(known)
        return written

    def _check_streams(self, written: set[LogFile], now: float) -> bool:
        """Release the streams whose files have lost their content. Return whether all could be checked."""
        checked = True
        for stream in list(self.streams):
            stream.changed_at = min(stream.changed_at, now)  # The clock may have stepped back.
            if not (file := stream.file) or not (file in written or _is_watched(stream, now)):
                continue
            try:
                if file.refresh() or file in written:
                    stream.changed_at = now
                self._check(stream, file, now)
                stream.problem = None
            except RewrittenError:
                self.release(stream, now, truncated=stream.is_where_it_was(file))
            except (NotYetError, FileNotFoundError):
                checked, stream.changed_at = False, now
            except OSError as error:
                self.fail(stream, error, now)
        return checked

    def _check(self, stream: Stream, file: LogFile, now: float) -> None:
        if not (file.listed or file.is_open):
            self.release(stream, now)
        elif file.signature != stream.signature and (
            file.compressed or not (stream.offset or file.entry.live)
        ):
            # There is no cheap way to tell whether it grew or was overwritten with a copy of another log.
            self.release(stream, now)
        else:
            if not file.compressed:
                stream.verify(file)
            self.changed |= stream.note_place(file)

    def _unattached_files(self) -> list[LogFile]:
        attached = {stream.file for stream in self.streams}
        return [file for file in self._files.values() if file.listed and file not in attached]

    def _needs_matching(self, written: set[LogFile]) -> bool:
        if self._unreadable or any(s.path not in self.started for s in self._sources):
            return True
        return bool(written) and (
            bool(self._unattached_files()) or any(stream.copy for stream in self.streams)
        )

    def _match(self, now: float) -> None:
        matching = Matching(self.streams, self.started, self._homes, now)
        before = [stream.file for stream in self.streams]
        try:
            matching.run(self._unattached_files())
        finally:
            self.changed |= before != [stream.file for stream in self.streams]
        self._unreadable = matching.problems
        for file in self._unattached_files():
            file.close()
        for source in self._sources:
            if source.path not in self.started and source.path not in self._unlisted:
                self.started.add(source.path)
                self.changed = True

    def adopt(self, log: OpenLog, source: Source, *, astray: bool) -> None:
        """Read on in another tracker's open file, from our own position in it if we have one.

        If the other is `astray`, what it has read since the last stored checkpoint was not counted.
        """
        other, file = log.stream(), log.file(source, self.descriptors)
        self._files[file.status.st_dev, file.status.st_ino] = file
        stream = next((s for s in self.streams if not s.file and s.was_in(file)), None)
        if not stream and astray and not other.remnant:
            with suppress(OSError, NotYetError):
                stream = self._counted_part(other, file)
        if not stream:
            self.streams.append(stream := other)
        stream.attach(file, 0.0)

    def _counted_part(self, other: Stream, file: LogFile) -> Stream:
        """Return our stream of the file's content, which may have been stored for a copy, or a new one."""
        for stream in self.streams:
            same_log = (stream.trail.folder, stream.home) == (other.trail.folder, other.home)
            unplaced = same_log and not stream.file and stream.offset
            if unplaced and stream.position.read.agreement(file.digest) == stream.offset:
                return stream
        self.streams.append(stream := Stream.starting(file, 0.0, other.began_at))
        return stream

    def close(self, but: Container[LogFile | None] = ()) -> None:
        for file in [file for file in self.descriptors.open if file not in but]:
            file.close()


def _is_watched(stream: Stream, now: float) -> bool:
    """Whether the stream's file is checked at every poll, rather than when a listing shows a change."""
    if not stream.file:
        return False
    return now - stream.changed_at < _ACTIVE_SECONDS or not stream.file.listed or bool(stream.problem)
