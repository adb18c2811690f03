"""Moves a backlog back when its writer's clock or zone is ahead of this machine's.

Read as it stands, an outage that ended hours ago would be happening now.
"""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from inferslo.collector.compression import MAGIC_BYTES, codec_of
from inferslo.collector.contract import Decoded, Delivery, MakeDecoder, Notice
from inferslo.config.sources import Source
from inferslo.records import Floats
from inferslo.units import HOUR, MINUTE

_RACING_TIMES, _RACE_SECONDS, _RACE_CAP_SECONDS = 20, 2 * MINUTE, 5 * MINUTE
"""A stream is history while its times advance so many times as fast as the clock, and have gained so much."""
_WIDEST_OFFSET_SECONDS = 26 * HOUR
"""Between any two zones. A time that is further ahead is simply wrong."""
_SAMPLE_BYTES = 2**16
_LAST_LINES = 5
_HISTORY_MINUTES = 10
"""A live writer's lines do not come with so many different minutes at once."""
_ADVICE = (
    "the log's times are ahead of this machine's clock, so its backlog is moved back by as much; "
    "check the writer's clock, or name its zone with --timezone ZONE or `timezone:` on the source"
)


class ClocksAhead:
    """No line is newer than its file, so the last lines tell the offset."""

    def __init__(self, sources: Sequence[Source], make_decoder: MakeDecoder, skew_seconds: float) -> None:
        self._sources = {source.path: source for source in sources}
        self._make_decoder = make_decoder
        self._skew_seconds = skew_seconds
        self._offsets: dict[str, float] = {}
        """For each file whose backlog is being read."""

    def correct(self, delivery: Delivery, now: float) -> Delivery:
        """Take every delivery of the followed files, in order."""
        if delivery.appended_within is not None or not delivery.written_at:
            return delivery
        offset = self._offsets.pop(delivery.origin, None)
        if offset is None and delivery.decoded.requests:
            offset = self._offset(delivery, now)
        if offset is not None and delivery.unread_bytes:
            self._offsets[delivery.origin] = offset
        return _moved_back(delivery, offset) if offset else delivery

    def _offset(self, delivery: Delivery, now: float) -> float:
        end, written_at = delivery.decoded, delivery.written_at or now
        if delivery.unread_bytes:
            end = Decoded()
            with suppress(OSError):  # It may just have been rotated.
                end, written_at = self._sample(Path(delivery.origin), self._sources[delivery.source])
        if not len(last := np.sort(_times(end)[-_LAST_LINES:])):
            return 0.0
        written_at = min(written_at, now)
        # A time that names its zone is likelier to be right than a file server's clock.
        zoneless = any(notice.kind == "zoneless_time" for notice in delivery.decoded.notices)
        believable = (written_at if zoneless else now) + self._skew_seconds
        if last[(len(last) - 1) // 2] <= believable:
            return 0.0
        if last[-1] in _times(delivery.decoded)[:1]:  # A clock that stands still dates nothing.
            return 0.0
        offset = float(last[-1]) - written_at
        return offset if offset <= _WIDEST_OFFSET_SECONDS else 0.0

    def _sample(self, path: Path, source: Source) -> tuple[Decoded, float]:
        """Return a plain file's last lines, and when it was written. Its first lines give the format."""
        with path.open("rb") as file:
            status, head = os.fstat(file.fileno()), file.read(_SAMPLE_BYTES)
            tail = os.pread(file.fileno(), _SAMPLE_BYTES, max(status.st_size - _SAMPLE_BYTES, 0))
        if codec_of(head[:MAGIC_BYTES]):
            return Decoded(), status.st_mtime
        decoder = self._make_decoder(source, None)
        decoder.feed(head[: head.rfind(b"\n") + 1])
        return decoder.feed(tail.partition(b"\n")[2]), status.st_mtime


class FutureHistory:
    """Does the same for piped or pushed history, which has no file to go by."""

    def __init__(self, skew_seconds: float) -> None:
        self._skew_seconds = skew_seconds
        self._progress: dict[str, tuple[float, float, float]] = {}
        """For each source: when it last delivered, its newest time then, and how far its times had raced."""

    def correct(self, delivery: Delivery, now: float) -> Delivery:
        ts = _times(delivery.decoded)
        if not len(ts := ts[ts <= now + _WIDEST_OFFSET_SECONDS]):
            return delivery
        newest, racing = float(ts.max()), self._is_racing(delivery.source, ts, now)
        if newest <= now + self._skew_seconds:
            return delivery
        if racing and not (delivery.written_at and delivery.appended_within is not None):
            # More may follow, so nothing says how far ahead these are: they are a backlog without times.
            recent = now - _RACE_CAP_SECONDS
            batches = [replace(b, ts=np.where(b.ts > recent, np.inf, b.ts)) for b in delivery.decoded.batches]
            return replace(delivery, decoded=replace(delivery.decoded, batches=batches), fresh_requests=0)
        is_history = len(np.unique(ts[ts > now + self._skew_seconds] // MINUTE)) >= _HISTORY_MINUTES
        return _moved_back(delivery, newest - now) if is_history else delivery

    def _is_racing(self, source: str, ts: Floats, now: float) -> bool:
        """Whether these times carry on a run that advances much faster than the clock."""
        oldest, newest = float(ts.min()), float(ts.max())
        heard_at, reached, raced = self._progress.get(source, (now, -math.inf, 0.0))
        follows = reached - MINUTE <= oldest <= reached + HOUR
        gain = newest - reached - _RACING_TIMES * abs(now - heard_at) if follows else 0
        lead = max(raced + gain, 0) if follows else newest - oldest
        self._progress[source] = now, newest, min(lead, _RACE_CAP_SECONDS)
        return gain > 0 and raced >= _RACE_SECONDS


def _times(decoded: Decoded) -> Floats:
    ts: Floats = np.concatenate([np.zeros(0), *(batch.ts for batch in decoded.batches)])
    return ts[~np.isnan(ts)]


def _moved_back(delivery: Delivery, seconds: float) -> Delivery:
    decoded = delivery.decoded
    batches = [replace(batch, ts=batch.ts - seconds) for batch in decoded.batches]
    notices = [*decoded.notices, Notice("future_timestamp", _ADVICE, decoded.requests)]
    return replace(delivery, decoded=replace(decoded, batches=batches, notices=notices))
