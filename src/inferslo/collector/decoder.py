"""Bytes to batches: encoding, then whole lines, then the container's wrapper, then the format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded, Snapshot
from inferslo.collector.findings import reject
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.detection import Detector, known_formats, named_format
from inferslo.collector.framing.bulk import abridged, in_pieces
from inferslo.collector.framing.documents import DocumentSplitter, is_document
from inferslo.collector.framing.encoding import Transcoder
from inferslo.collector.framing.lines import Lines, LineSplitter, TooLong
from inferslo.collector.wrappers import Unwrapper
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading

_BLOCK_BYTES = 2**20
_LARGE_BLOCK_BYTES = 2**21
"""A quarter of the time to scan a block is the same for any size. Larger ones fall out of the cache."""


def decoders(limits: Limits) -> Callable[[Reading, bytes | None], "StreamDecoder"]:
    """Return the MakeDecoder for these limits."""
    return lambda reading, state: StreamDecoder(reading, limits, state)


def check_reading(reading: Reading) -> None:
    """Raise UsageError unless a decoder can be made for this source."""
    named_format(reading)


class Detected(Struct, frozen=True):
    """What a decoder has learned of its stream so far."""

    format: str | None
    encoding: str | None
    wrapper: str | None
    document: bool
    """Whether it is a JSON array, or objects that span lines."""
    mapping: Mapping[str, Sequence[str]]
    """Each field that was found, and the log's keys for it."""
    unused_keys: Sequence[str]
    notes: Sequence[str]


class _State(msgspec.Struct, omit_defaults=True):
    """Stored in the ledger: add to it, and never change what a field means."""

    encoding: str | None = None
    document: bool | None = None
    line: int = 1
    dropping: str = ""
    replay_before: int = 0
    """Lines before this one were counted, and are read again only for the wrapper's fragments."""
    reported_before: int = 0
    """Over-long and badly wrapped lines before this one were counted."""
    wrapper: Any = None
    detector: Any = None
    format: str | None = None
    format_state: Any = None


class StreamDecoder:
    def __init__(self, reading: Reading, limits: Limits, state: bytes | None = None) -> None:
        saved = msgspec.json.decode(state, type=_State) if state else _State()
        self._limits = limits
        self._transcoder = Transcoder(saved.encoding)
        self._head = b""
        self._splitter: LineSplitter | DocumentSplitter | None = None
        if saved.document is not None:
            self._splitter = self._make_splitter(saved.document, saved.line, saved.dropping)
        self._replay_before, self._reported_before = saved.replay_before, saved.reported_before
        self._bytes_since = {saved.line: 0}
        """How much input has followed the start of each line that a snapshot may have to reach back to."""
        self._unwrapper = Unwrapper(limits, saved.wrapper, keep_times=reading.pattern is not None)
        self._builder = Builder(reading, limits)
        self._detector = Detector(self._builder, saved.detector)
        self._format: Format | None = None
        if kind := named_format(reading) or known_formats().get(saved.format or ""):
            self._format = kind(self._builder, saved.format_state if kind.name == saved.format else None)

    def feed(self, data: bytes) -> Decoded:
        out, start = Decoded(), 0
        while start < len(data):
            size = _LARGE_BLOCK_BYTES if self._format and self._format.is_frugal else _BLOCK_BYTES
            self._take(data[start : start + size], out, final=False)
            start += size
        out.rejections.sort(key=lambda rejection: rejection.line)
        return out

    def finish(self) -> Decoded:
        out = Decoded()
        self._take(b"", out, final=True)
        self._read(self._unwrapper.flush(out), out)
        if self._format:
            self._format.flush(out)
        self._detector.settle(out)
        self._builder.conclude(out)
        return out

    def snapshot(self) -> Snapshot:
        state = _State(
            encoding=self._transcoder.encoding,
            wrapper=self._unwrapper.state(),
            detector=None if self._format else self._detector.doubts,
            format=self._format.name if self._format else None,
            format_state=self._format.state() if self._format else None,
        )
        held = self._transcoder.source_length(self._splitter.pending if self._splitter else self._head)
        if splitter := self._splitter:
            state.document = isinstance(splitter, DocumentSplitter)
            state.line, state.dropping = splitter.line, splitter.dropping
            if not state.document:
                unread = min(self._format.waiting if self._format else (), default=splitter.line)
                state.replay_before = max(self._replay_before, unread)
                state.reported_before = max(self._reported_before, splitter.line + bool(splitter.dropping))
            if not state.document and (waiting := self._waiting()):
                state.line, state.dropping = min(waiting), ""
                held = self._bytes_since[state.line]
        return Snapshot(held + self._transcoder.held, msgspec.json.encode(state))

    @property
    def detected(self) -> Detected:
        return Detected(
            format=self._format.name if self._format else None,
            encoding=self._transcoder.encoding,
            wrapper=self._unwrapper.name,
            document=isinstance(self._splitter, DocumentSplitter),
            mapping=self._format.mapping() if self._format else {},
            unused_keys=self._builder.unused_keys,
            notes=self._format.notes if self._format else (),
        )

    def _make_splitter(self, document: bool, line: int, dropping: str) -> LineSplitter | DocumentSplitter:
        return (DocumentSplitter if document else LineSplitter)(self._limits.line_size, line, dropping)

    def _take(self, data: bytes, out: Decoded, *, final: bool) -> None:
        text = self._transcoder.convert(data, final=final)
        if self._splitter is None:
            self._head += text
            document = is_document(self._head, final=final) if self._head else None
            if document is None:
                return
            text, self._head = self._head, b""
            self._splitter = self._make_splitter(document and not isinstance(self._format, Delimited), 1, "")
        wrapped = isinstance(self._splitter, LineSplitter)
        for piece in self._splitter.split(text, final=final):
            if not isinstance(piece, TooLong):
                for lines in in_pieces(piece):
                    for unwrapped in self._unwrap(lines, out) if wrapped else [lines]:
                        self._read(unwrapped, out)
            elif piece.line >= self._reported_before:
                limit = f"{self._limits.line_size:,} bytes"
                advice = "log less of each request, or raise limits.line_size"
                reject(out, piece.line, "too_long", f"the line is longer than {limit}; {advice}")
        if wrapped:
            self._measure(text, self._splitter.line, final=final)

    def _unwrap(self, lines: Lines, out: Decoded) -> Iterator[Lines]:
        if (counted := min(self._replay_before - lines.numbers[0], len(lines))) > 0:
            self._unwrapper.replay(lines.take(range(counted)))
            lines = lines.take(range(counted, len(lines)))
        if lines and (seen := min(self._reported_before - lines.numbers[0], len(lines))) > 0:
            # The format wants these again, but what the wrapper had to say of them has been counted.
            yield self._unwrapper.unwrap(lines.take(range(seen)), Decoded())
            lines = lines.take(range(seen, len(lines)))
        if lines:
            yield self._unwrapper.unwrap(lines, out)

    def _read(self, lines: Lines, out: Decoded) -> None:
        lines = abridged(lines, self._limits.json_depth, out)
        document = isinstance(self._splitter, DocumentSplitter)
        if lines and self._format is None and (found := self._detector.search(lines, out, document=document)):
            kind, lines = found
            self._format = kind(self._builder)
        if lines and self._format:
            self._format.read(lines, out)

    def _waiting(self) -> list[int]:
        return [*self._unwrapper.waiting, *(self._format.waiting if self._format else ())]

    def _measure(self, text: bytes, unfinished: int, *, final: bool) -> None:
        """Bring `_bytes_since` up to date with the text that has just been split."""
        before, self._bytes_since = self._bytes_since, {}
        for line in (unfinished, *self._waiting()):
            if final:
                self._bytes_since[line] = 0
            elif line in before:
                self._bytes_since[line] = before[line] + self._transcoder.source_length(text)
            else:
                end = len(text)
                for _ in range(unfinished - line + 1):
                    end = text.rfind(b"\n", 0, max(end, 0))
                self._bytes_since[line] = self._transcoder.source_length(text[end + 1 :])
