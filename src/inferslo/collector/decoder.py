"""Turns UTF-8 into batches: it cuts whole lines, removes the container's wrapper, then reads the format."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from inferslo.collector.contract import Decoded, Snapshot
from inferslo.collector.findings import reject
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.detection import named_format
from inferslo.collector.formats.router import Router
from inferslo.collector.framing.bulk import abridged, in_pieces
from inferslo.collector.framing.documents import DocumentSplitter, is_document
from inferslo.collector.framing.lines import BOM, Dropped, Lines, LineSplitter
from inferslo.collector.screening.pushed import PushedLines
from inferslo.collector.wrappers import Unwrapper
from inferslo.collector.wrappers.exports import Exports
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading
from inferslo.records import BlindSpot

_BLOCK_BYTES = 2**20
_LARGE_BLOCK_BYTES = 2**21
"""A quarter of the time to scan a block is the same for any size. Larger ones fall out of the cache."""
_LEADING_BOMS = re.compile(rb"\A(?:%s)+" % BOM)
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_DROPPED = {
    "too_long": "the line is longer than {:,} bytes; log less of each request, or raise limits.line_size",
    "wrong_encoding": (
        "the line is in UTF-16 or UTF-32, and a log is followed only in UTF-8; have the service write UTF-8 "
        "(in PowerShell, with Out-File -Encoding utf8), or read the file with `inferslo report`"
    ),
}


def decoders(limits: Limits) -> Callable[[Reading, bytes | None], "StreamDecoder"]:
    """Return the MakeDecoder for these limits."""
    # glibc keeps up to twice the largest buffer that was ever freed. Without this one, it would return each
    # block's buffers to the kernel and fault them in again, which adds a fifth to the CPU time of a backlog.
    bytes(4 * _LARGE_BLOCK_BYTES)
    return lambda reading, state: StreamDecoder(reading, limits, state)


def check_reading(reading: Reading) -> None:
    """Raise UsageError unless a decoder can be made for this source."""
    named_format(reading)


class Detected(Struct, frozen=True):
    """What a decoder has learned of its stream so far."""

    format: str | None
    """The one with the most requests, which the rest describes."""
    other_formats: Sequence[str]
    wrapper: str | None
    document: bool
    """Whether it is a JSON array, or objects that span lines."""
    mapping: Mapping[str, Sequence[str]]
    """Each field that was found, and the log's keys for it."""
    unused_keys: Sequence[str]
    notes: Sequence[str]
    blind_spots: Sequence[BlindSpot]


class _State(msgspec.Struct, omit_defaults=True):
    """Stored in the ledger: add to it, and never change what a field means."""

    encoding: str | None = None
    """Only the first release stored another."""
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
    later_formats: dict[str, Any] = {}
    """The states of the formats that appeared after the first."""
    overlap: Any = None

    def formats(self) -> dict[str, Any]:
        states = {self.format: self.format_state, **self.later_formats} if self.format else {}
        # The first release kept the format of an application's lines in that of uvicorn's.
        if self.format in ("uvicorn", "vllm") and self.format_state and self.format_state[1]:
            states[self.format_state[1]] = None
        return states


def _with_formats(state: _State, formats: dict[str, Any], overlap: Any) -> _State:
    state.format = next(iter(formats), None)
    state.format_state = formats.pop(state.format or "", None)
    state.later_formats, state.overlap = formats, overlap
    return state


class StreamDecoder:
    def __init__(
        self, reading: Reading, limits: Limits, state: bytes | None = None, pushed: PushedLines | None = None
    ) -> None:
        saved = msgspec.json.decode(state, type=_State) if state else _State()
        self._limits = limits
        self._head = b""
        """The first bytes, until they show whether the stream is lines or a JSON document."""
        self._ends_in_return = False
        """Whether a carriage return is held back, in case a line feed follows."""
        self._splitter: LineSplitter | DocumentSplitter | None = None
        if saved.document and saved.encoding not in (None, "utf-8"):
            saved.document, saved.dropping = False, ""  # As lines, it is rejected with the cause.
        if saved.document is not None:
            self._splitter = self._make_splitter(saved.document, saved.line, saved.dropping)
        self._replay_before, self._reported_before = saved.replay_before, saved.reported_before
        self._bytes_since = {saved.line: 0}
        """How much input has followed the start of each line that a snapshot may have to reach back to."""
        self._unwrapper = Unwrapper(limits, saved.wrapper, keep_times=reading.pattern is not None)
        self._router = Router(reading, limits, saved.formats(), saved.detector, saved.overlap, pushed)
        self._exports = Exports(self._router.builder.names)

    def feed(self, data: bytes) -> Decoded:
        out, start = Decoded(), 0
        while start < len(data):
            size = _LARGE_BLOCK_BYTES if self._router.is_frugal else _BLOCK_BYTES
            self._take(data[start : start + size], out, final=False)
            start += size
        out.rejections.sort(key=lambda rejection: rejection.line)
        return out

    def finish(self) -> Decoded:
        out = Decoded()
        self._take(b"", out, final=True)
        self._read(self._unwrapper.flush(out), out)
        self._router.finish(out)
        return out

    def tick(self, now: float) -> Decoded:
        self._router.tick(now, out := Decoded())
        return out

    def hand_over(self) -> bytes:
        return msgspec.json.encode(_with_formats(_State(), *self._router.hand_over()))

    def snapshot(self) -> Snapshot:
        router = self._router
        state = _State(wrapper=self._unwrapper.state())
        state.detector = None if router.active else router.doubts
        _with_formats(state, router.states(), router.merger.state)
        held = len(self._splitter.pending if self._splitter else self._head)
        if splitter := self._splitter:
            state.document = isinstance(splitter, DocumentSplitter)
            state.line, state.dropping = splitter.line, splitter.dropping
            if not state.document:
                unread = min(router.waiting, default=splitter.line)
                state.replay_before = max(self._replay_before, unread)
                state.reported_before = max(self._reported_before, splitter.line + bool(splitter.dropping))
            if not state.document and (waiting := self._waiting()):
                state.line, state.dropping = min(waiting), ""
                held = self._bytes_since[state.line]
        return Snapshot(held + self._ends_in_return, msgspec.json.encode(state), router.pending)

    @property
    def detected(self) -> Detected:
        router, main = self._router, self._router.main
        return Detected(
            format=main.name if main else None,
            other_formats=[
                one.name for one in router.active if one is not main and router.merger.counts[one.name]
            ],
            wrapper=self._unwrapper.name,
            document=isinstance(self._splitter, DocumentSplitter),
            mapping=main.mapping() if main else {},
            unused_keys=sorted({*router.builder.unused_keys, *(main.builder.unused_keys if main else ())}),
            notes=main.notes if main else (),
            blind_spots=main.blind_spots if main else (),
        )

    def _make_splitter(self, document: bool, line: int, dropping: str) -> LineSplitter | DocumentSplitter:
        return (DocumentSplitter if document else LineSplitter)(self._limits.line_size, line, dropping)

    def _take(self, data: bytes, out: Decoded, *, final: bool) -> None:
        text = self._with_line_feeds(data, final=final)
        if self._splitter is None:
            self._head = _LEADING_BOMS.sub(b"", self._head + text)
            if not self._head or (BOM.startswith(self._head) and not final):
                return
            if (document := is_document(self._head, final=final)) is None:
                return
            text, self._head = self._head, b""
            self._splitter = self._make_splitter(
                document and not isinstance(self._router.main, Delimited), 1, ""
            )
        wrapped = isinstance(self._splitter, LineSplitter)
        for piece in self._splitter.split(text, final=final):
            if not isinstance(piece, Dropped):
                for lines in in_pieces(piece):
                    for unwrapped in self._unwrap(lines, out) if wrapped else [lines]:
                        self._read(unwrapped, out)
            elif piece.line >= self._reported_before:
                reject(out, piece.line, piece.reason, _DROPPED[piece.reason].format(self._limits.line_size))
        if wrapped:
            self._count_bytes(text, self._splitter.line, final=final)

    def _with_line_feeds(self, data: bytes, *, final: bool) -> bytes:
        """Replace each carriage return that ends a line by itself, which keeps the length."""
        if self._ends_in_return:
            data = b"\r" + data
        self._ends_in_return = data.endswith(b"\r") and not final
        if b"\r" not in data:
            return data
        return _LONE_RETURN.sub(b"\n", data[:-1] if self._ends_in_return else data)

    def _unwrap(self, lines: Lines, out: Decoded) -> Iterator[Lines]:
        if counted := bisect_left(lines.numbers, self._replay_before):
            self._unwrapper.replay(lines.take(range(counted)))
            lines = lines.take(range(counted, len(lines)))
        if seen := bisect_left(lines.numbers, self._reported_before):
            # The format wants these again, but what the wrapper had to say of them has been counted.
            yield self._unwrapper.unwrap(lines.take(range(seen)), Decoded())
            lines = lines.take(range(seen, len(lines)))
        if lines:
            yield self._unwrapper.unwrap(lines, out)

    def _read(self, lines: Lines, out: Decoded) -> None:
        for opened in self._exports.opened(lines, out):
            opened = abridged(opened, self._limits.json_depth, out)
            self._router.read(opened, out, document=isinstance(self._splitter, DocumentSplitter))

    def _waiting(self) -> list[int]:
        return [*self._unwrapper.waiting, *self._router.waiting]

    def _count_bytes(self, text: bytes, unfinished: int, *, final: bool) -> None:
        """Bring `_bytes_since` up to date with the text that has just been split."""
        before, self._bytes_since = self._bytes_since, {}
        for line in (unfinished, *self._waiting()):
            if final:
                self._bytes_since[line] = 0
            elif line in before:
                self._bytes_since[line] = before[line] + len(text)
            else:
                end = len(text)
                for _ in range(unfinished - line + 1):
                    end = text.rfind(b"\n", 0, max(end, 0))
                self._bytes_since[line] = len(text[end + 1 :])
