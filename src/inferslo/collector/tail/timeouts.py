"""Timeouts: for a last line's newline, for a deleted file's writer, and for a missing file."""

import logging
from collections import Counter
from collections.abc import Container, Iterator

from inferslo.collector.contract import Delivery
from inferslo.collector.tail.files import LogFile
from inferslo.collector.tail.stream import Stream
from inferslo.collector.tail.tracker import Tracker

log = logging.getLogger(__name__)

SETTLE_SECONDS = 5.0
"""Longer than the steps of one rotation take."""
HALF_LINE_SECONDS = 60.0
DELETED_SECONDS = 600.0
"""A deleted file's disk space is not freed while we hold it open for late writes."""
_MAX_LOST = 32
_MAX_LOST_WITHIN_A_DAY = 1000
_DAY_SECONDS = 86400.0
_ROTATION_HINT = (
    "rotate by renaming, and keep rotated files beside the log for longer than the agent may be down"
)


class Timeouts:
    def __init__(self, tracker: Tracker, sources: Container[str]) -> None:
        self.gaps: Counter[str] = Counter()
        self._tracker = tracker
        self._sources = sources

    def review(self, now: float) -> Iterator[Delivery]:
        """Expire what has waited long enough, and yield the last lines that will get no newline."""
        for stream in list(self._tracker.streams):
            delivery = None
            if not stream.file:
                if stream.position.lost_at is None and now - stream.changed_at >= SETTLE_SECONDS:
                    delivery = self._on_missing_file(stream, now)
            elif not (stream.unread or stream.must_replay):
                delivery = self._at_end_of_file(stream, stream.file, now)
            if delivery:
                yield delivery

    def _at_end_of_file(self, stream: Stream, file: LogFile, now: float) -> Delivery | None:
        """Handle a file that is read to its end: flush its last line, and let go of it if it was deleted."""
        position, quiet = stream.position, now - stream.changed_at
        if file.compressed and not (position.exhausted or position.skipped):
            if file.fault:
                if quiet < HALF_LINE_SECONDS:  # It may still be being written.
                    return None
                self._report_gap(
                    stream, f"the rest of {stream.path} is lost: {file.fault}; restore it from a backup"
                )
            position.exhausted = file.signature
            file.close()
            return self._finish(stream)
        # A closing brace suggests a whole JSON line. Anything else may yet be completed by a late write.
        timeout = SETTLE_SECONDS if stream.ends_in_brace else HALF_LINE_SECONDS
        if not position.finished and quiet >= timeout and stream.rotated:
            return self._finish(stream)
        if not file.listed and quiet >= DELETED_SECONDS and file.status.st_nlink == 0:
            self._tracker.release(stream, now)
            position.drained = True
        return None

    def _on_missing_file(self, stream: Stream, now: float) -> Delivery | None:
        """Handle a log whose file is missing, and report a gap if lines may have been lost with it."""
        position = stream.position
        if self._tracker.problem(stream.source) or (
            stream.copy and position.finished and not stream.stranded
        ):
            return None
        if stream.source not in self._sources:
            # Its file is not gone, only no longer asked for. The position stays as it is in case it returns.
            self._mark_lost(stream, now)
            return None
        if self._tracker.has_vanished(stream.source):
            return None  # Nothing is lost if its volume comes back.
        if stream.stranded:
            lost = f"at least {stream.stranded} bytes of {stream.path} were truncated or deleted unread"
            self._report_gap(stream, f"{lost}, and no copy holds them; {_ROTATION_HINT}")
        elif not (stream.copy or position.drained) and (
            position.name == position.home or not position.finished
        ):
            # A rotated file that was not finished was still being written when last seen.
            self._report_gap(
                stream,
                f"{stream.path} was truncated or deleted and no copy was found, so any lines written since "
                f"it was last read are lost; {_ROTATION_HINT}",
            )
        position.seen = stream.offset
        if not stream.copy:
            self._mark_lost(stream, now)
        return self._finish(stream)

    def _mark_lost(self, stream: Stream, now: float) -> None:
        """Remember a missing log for a while, in case its volume or its source comes back."""
        stream.position.lost_at = now
        self._tracker.changed = True
        streams = self._tracker.streams
        lost = [(at, other) for other in streams if (at := other.position.lost_at) is not None]
        lost.sort(key=lambda pair: pair[0], reverse=True)
        for rank, (lost_at, other) in enumerate(lost):
            if rank >= (_MAX_LOST_WITHIN_A_DAY if now - lost_at < _DAY_SECONDS else _MAX_LOST):
                streams.remove(other)

    def _finish(self, stream: Stream) -> Delivery | None:
        self._tracker.changed = True
        return stream.finish()

    def _report_gap(self, stream: Stream, message: str) -> None:
        self.gaps[stream.source] += 1
        log.warning("%s", message)
