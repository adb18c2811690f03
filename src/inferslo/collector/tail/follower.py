"""The input that reads every file source."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import fsdecode, fsencode

from inferslo.collector.contract import Delivery, MakeDecoder, SourceHealth
from inferslo.collector.tail.checkpoint import Checkpoint, decode, encode
from inferslo.collector.tail.content import NotYetError
from inferslo.collector.tail.files import LogFile
from inferslo.collector.tail.names import lineage
from inferslo.collector.tail.open_log import OpenLog
from inferslo.collector.tail.stream import RewrittenError, Stream
from inferslo.collector.tail.timeouts import Timeouts
from inferslo.collector.tail.tracker import Tracker
from inferslo.config.sources import Source

BLOCK = 1 << 21
FRESH_REQUESTS = 100
"""Up to this many lines without a time, in a newly found file, are taken to be as recent as the file."""
_MAX_MATCHING_SECONDS = 15.0
"""How long reading waits for all files to be matched to their logs."""


class Follower:
    """Follows files and globs. A file that several sources match belongs to the first of them.

    Raises DamagedCheckpointError, or UsageError if the checkpoint is from a newer release.
    """

    def __init__(
        self, sources: Sequence[Source], make_decoder: MakeDecoder, checkpoint: bytes | None
    ) -> None:
        self._paths: dict[str, Source] = {}
        for source in sources:
            self._paths.setdefault(source.path, source)
        self._make_decoder = make_decoder
        self._tracker = Tracker(sources, decode(checkpoint))
        self._endings = Timeouts(self._tracker, self._paths)
        self._turn = 0
        self._settled_at: float | None = None
        self._polled_at = 0.0
        self.behind = False
        self.gaps: Counter[str] = self._endings.gaps
        """By source, how many times lines are known to have been lost since this was created."""

    def poll(self, now: float, most_bytes: int | None = None) -> Sequence[Delivery]:
        tracker = self._tracker
        if not self.behind and tracker.is_idle(now):
            self._polled_at = now
            return self._tick(now)
        tracker.update(now)
        if not tracker.unsettled or self._settled_at is None:
            self._settled_at = now
        # Waiting until every file is placed keeps lines in order, but a huge archive must not stop the rest.
        waiting = tracker.unsettled and abs(now - self._settled_at) < _MAX_MATCHING_SECONDS
        deliveries = [] if waiting else self._read(now, min(most_bytes or BLOCK, BLOCK))
        if not tracker.unsettled:
            deliveries += [*self._endings.review(now), *self._tick(now)]
        self.behind = tracker.unsettled or any(map(_is_ready, tracker.streams))
        if not tracker.unsettled:
            self._polled_at = now
            for stream in tracker.streams:
                stream.at_end = bool(stream.file) and not (stream.unread or stream.problem)
                stream.newly_found &= not stream.at_end
        return deliveries

    def _with_age(self, delivery: Delivery, stream: Stream, now: float) -> Delivery:
        """Add what is known of when the lines were written."""
        was_at_end, stream.at_end = stream.at_end, False
        if was_at_end and not (stream.unread or (stream.file and stream.file.compressed)):
            return replace(delivery, appended_within=max(now - self._polled_at, 0))
        many = delivery.decoded.requests > FRESH_REQUESTS
        if stream.newly_found and (stream.offset > BLOCK or stream.unread or many):
            return replace(delivery, fresh_requests=0)  # A copy of an old log has a new time.
        return delivery

    def _read(self, now: float, room: int) -> list[Delivery]:
        deliveries = []
        for stream, file in self._queue():
            self._turn += 1
            stream.turn, before = self._turn, stream.offset
            if not (stream.offset or stream.position.state):
                self._continue_log(stream, file)
            try:
                if delivery := stream.advance(file, room, self._make_decoder):
                    deliveries.append(self._with_age(delivery, stream, now))
                    self._tracker.changed = True
            except RewrittenError:
                self._tracker.release(stream, now, truncated=True)
            except NotYetError:
                break
            except FileNotFoundError:
                self._tracker.unsettled = True
            except OSError as error:
                self._tracker.fail(stream, error, now)
            room -= stream.offset - before
            if room <= 0:
                break
        return deliveries

    def _tick(self, now: float) -> list[Delivery]:
        deliveries = []
        for stream in self._tracker.streams:
            if stream.position.pending and stream.source in self._paths and _is_drained(stream):
                before = stream.position.state
                if delivery := stream.tick(now, self._paths[stream.source], self._make_decoder):
                    deliveries.append(delivery)
                self._tracker.changed |= stream.position.state != before
        return deliveries

    def _continue_log(self, stream: Stream, file: LogFile) -> None:
        """A new file takes over its formats and unfinished requests from the one that had its name."""
        place = stream.position.folder, stream.position.home
        earlier = [
            other
            for other in self._tracker.streams
            if other.position.state and (other.position.folder, other.position.home) == place
        ]
        if earlier and not stream.rotated:
            last = max(reversed(earlier), key=lambda other: (other.turn, other.position.pending))
            if _is_drained(last) and last.position.lost_at is None:
                stream.position.state = last.hand_over(file.entry.source, self._make_decoder)

    def _queue(self) -> list[tuple[Stream, LogFile]]:
        """Return what to read: the log that has waited longest first, and its generations oldest first."""
        logs: defaultdict[tuple[str, str], list[tuple[Stream, LogFile]]] = defaultdict(list)
        for stream in self._tracker.streams:
            if (file := stream.file) and _is_ready(stream):
                family = (stream.home, *lineage(stream.home).rotated_from)[-1]
                logs[file.entry.folder, family].append((stream, file))
        queue = []
        archive = None
        for generations in logs.values():
            generations.sort(key=lambda pair: _age(*pair))
        # One archive is read at a time, since closing one halfway means decompressing it again.
        firsts = [first for (first, *_) in logs.values() if first[1].compressed]
        if firsts and not self._tracker.unsettled:
            archive = max(firsts, key=lambda pair: pair[0].turn)[1]
        for generations in sorted(logs.values(), key=lambda pairs: max(pair[0].turn for pair in pairs)):
            for stream, file in generations:
                if file.compressed and file is not archive:
                    break
                queue.append((stream, file))
        return queue

    def checkpoint(self) -> bytes | None:
        tracker = self._tracker
        if not tracker.changed:
            return None
        tracker.changed = False
        positions = [
            s.position for s in tracker.streams if (s.offset or s.position.exhausted) and not s.remnant
        ]
        return encode(Checkpoint(sorted(map(fsencode, tracker.started)), positions))

    def health(self) -> Sequence[SourceHealth]:
        by_source: dict[str, list[Stream]] = {path: [] for path in self._paths}
        for stream in self._tracker.streams:
            if stream.file and not stream.position.exhausted:
                by_source[stream.source].append(stream)
        return [
            SourceHealth(
                path,
                files=len(streams),
                unread_bytes=sum(stream.unread for stream in streams),
                problem=self._problem(path, streams),
            )
            for path, streams in by_source.items()
        ]

    def _problem(self, source: str, streams: list[Stream]) -> str | None:
        if problem := self._tracker.problem(source) or next((s.problem for s in streams if s.problem), None):
            return problem
        if self._tracker.has_vanished(source):
            return f"{source} has gone, with its rotated files; check that its volume is mounted"
        return None

    def suspend(self) -> None:
        """Close the files that can be opened again, and keep the rest for a successor."""
        orphans = {stream.file for stream in self._tracker.streams if stream.file and stream.file.is_orphan}
        self._tracker.close(but=orphans)

    def open_logs(self) -> list[OpenLog]:
        """Return the open files, for `adopt`. An archive that still has its name can be found again."""
        return [
            OpenLog.of(stream, file)
            for stream in self._tracker.streams
            if (file := stream.file) and (file.is_orphan or (file.is_open and not file.compressed))
        ]

    def adopt(self, logs: Sequence[OpenLog], *, astray: bool) -> None:
        """Read on in another follower's files. Call it before the first poll.

        One that was `astray` had read past the checkpoint, so its own positions are of no use.
        """
        for log in logs:
            if source := self._paths.get(fsdecode(log.position.source)):
                with suppress(OSError):  # Its volume has gone, which the next listing reports.
                    self._tracker.adopt(log, source, astray=astray)

    def succeed(self, astray: "Follower") -> None:
        """Take the files of a suspended follower whose last reads were not stored, and close it."""
        logs = astray.open_logs()
        self.adopt(logs, astray=True)
        astray.close()
        for log in logs:
            os.close(log.descriptor)

    def close(self) -> None:
        self._tracker.close()


def _is_ready(stream: Stream) -> bool:
    return bool(stream.file and not stream.problem and (stream.unread or stream.must_replay))


def _is_drained(stream: Stream) -> bool:
    return not (stream.unread or stream.must_replay)


def _age(stream: Stream, file: LogFile) -> tuple[bool, int, int]:
    """Sorts the oldest first. Where times are equal, app.log.2 is older than app.log.1."""
    number = file.entry.name.removeprefix(f"{stream.home}.").partition(".")[0]
    return not stream.rotated, file.status.st_mtime_ns, -int(number) if number.isdecimal() else 0
