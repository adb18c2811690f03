"""Takes the lines out of what a log store or an API exports: a page of rows, or events that quote a line."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw, Struct

from inferslo.collector.columns.names import Names
from inferslo.collector.framing.bulk import MOST_LINES
from inferslo.collector.framing.documents import DocumentSplitter
from inferslo.collector.framing.lines import Lines
from inferslo.collector.wrappers.benchmark import benchmark_rows

Entry = tuple[bytes, Any]
"""A line, and its time if the export has one."""

_HEAD_BYTES = 2048
_MAX_OUTER_BYTES = 2**18
_STEP_BYTES = 2**20
_ROWS = re.compile(rb'"(\w{1,40})"\s*+:\s*+\[\s*+[{\]]')
_EVENT_KEY = re.compile(rb'"(?:@?message|line|log)"\s*+:\s*+"')
_CSV_HEADER = re.compile(rb"@?timestamp,@?message\s*")
_CSV_ROW = re.compile(rb'([\d :.-]{13,26}+),(?:"((?:[^"]++|"")*+)"?|(.*))')
_OF_A_REQUEST = frozenset(("ts", "start_ts", "latency", "ttft", "input_tokens", "output_tokens", "route"))
_ALWAYS_ROWS = (b"events", b"logEvents", b"records")


class _Event(Struct):
    """CloudWatch's, as its API and Logs Insights give it; logcli's and Grafana's; or Fluent Bit's."""

    message: str | None = None
    stream_name: Raw = msgspec.field(name="logStreamName", default=Raw())
    ingested: Raw = msgspec.field(name="ingestionTime", default=Raw())
    insights_message: Raw = msgspec.field(name="@message", default=Raw())
    insights_time: str | None = msgspec.field(name="@timestamp", default=None)
    line: str | None = None
    labels: Raw = Raw()
    fields: Raw = Raw()
    log: str | None = None
    kubernetes: Raw = Raw()
    timestamp: int | str | None = None


class _Stream(Struct):
    values: list[list[Raw]]


class _Streams(Struct):
    result: list[_Stream]


class _Loki(Struct):
    data: _Streams


class _Cell(Struct, gc=False):
    field: str
    value: str


class _Insights(Struct):
    results: list[list[_Cell]]


class Exports:
    """One for each stream. Its lines are looked into once one at the edge of a block has been an export's."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._seen = self._in_csv = False

    def opened(self, lines: Lines) -> Iterator[Lines]:
        """Yield the lines that these hold, each under the number of the line that held it."""
        if lines and not self._seen:
            block, starts, ends = lines.located
            self._seen = any(
                self._open(block[starts[row] : ends[row]]) is not None for row in {0, len(lines) - 1}
            )
        if not self._seen:
            yield lines
            return
        found = self._each(lines)
        while block_rows := list(islice(found, MOST_LINES)):
            rows, numbers, times = zip(*block_rows, strict=True)
            yield Lines.of(rows, numbers, times if any(times) else None)

    def _each(self, lines: Lines) -> Iterator[tuple[bytes, int, Any]]:
        for row, number, outer in zip(
            lines.rows, lines.numbers, lines.times or [None] * len(lines), strict=True
        ):
            entries = self._open(row[:-1])
            for text, time in [(row[:-1], None)] if entries is None else entries:
                yield from ((part, number, time or outer) for part in text.splitlines())

    def _open(self, row: bytes) -> Iterable[Entry] | None:
        """Return None for a line that is no export's."""
        if len(row) < 30 and _CSV_HEADER.fullmatch(row):
            self._in_csv = True
            return ()
        if self._in_csv and (cells := _CSV_ROW.fullmatch(row)):
            return [
                (cells[3] if cells[2] is None else cells[2].replace(b'""', b'"'), _utc(cells[1].decode()))
            ]
        head = row[:_HEAD_BYTES]
        try:
            if b'"resultType"' in head:
                return _loki(row)
            if b'"field"' in head and b'"results"' in head:
                return _insights(row)
            if b'"total_input_tokens"' in head and b'"completed"' in head:
                return [(line, None) for line in benchmark_rows(row)]
            event = _event(row)
            return self._page(row) if event is None else [event]
        except (ValueError, RecursionError):
            return None

    def _page(self, row: bytes) -> Iterator[Entry] | None:
        """Open an object that holds an array of rows, and says nothing of a request itself."""
        if not (found := _ROWS.search(row, 0, _HEAD_BYTES)):
            return None
        holder = msgspec.defstruct("Page", [("rows", Raw)], rename={"rows": found[1].decode()})
        array = bytes(msgspec.json.decode(row, type=holder).rows)  # type: ignore[attr-defined]
        if len(row) - len(array) > _MAX_OUTER_BYTES:
            return None
        outer = msgspec.json.decode(row.replace(array, b"[]", 1), type=dict[str, Any])
        markers = self._names.markers(outer)
        if markers.levels or "usage" in outer or not _OF_A_REQUEST.isdisjoint(self._names.resolve(outer)):
            return None
        first = next(_elements(array), b"{}")
        if found[1] not in _ALWAYS_ROWS and len(first) < _STEP_BYTES:
            keys = msgspec.json.decode(first, type=dict[str, Raw])
            if not (self._names.resolve(keys) or (not keys and not self._names.resolve(outer))):
                return None
        quoted = found[1] in _ALWAYS_ROWS[:2]
        return (_event(element, quoted=quoted) or (element, None) for element in _elements(array))


def _elements(array: bytes) -> Iterator[bytes]:
    splitter = DocumentSplitter(len(array), 1, "")
    for start in range(0, len(array), _STEP_BYTES):
        for piece in splitter.split(
            array[start : start + _STEP_BYTES], final=start + _STEP_BYTES >= len(array)
        ):
            yield from (row[:-1] for row in piece.rows) if isinstance(piece, Lines) else ()


def _event(row: bytes, *, quoted: bool = False) -> Entry | None:
    """An application's own line may have a `message` too, so an event also needs its store's keys."""
    if b'"@message"' not in row and not _EVENT_KEY.search(row):
        return None
    try:
        event = msgspec.json.decode(row, type=_Event)
        if inner := bytes(event.insights_message):
            text, time = (
                msgspec.json.decode(inner) if inner[:1] == b'"' else inner.decode(),
                event.insights_time,
            )
            return text.encode(), _utc(time)
    except (ValueError, RecursionError):
        return None
    if event.message is not None and (quoted or event.stream_name or event.ingested):
        text = event.message
    elif event.line is not None and event.timestamp and (event.labels or event.fields):
        text = event.line
    elif event.log is not None and event.kubernetes:
        text = event.log
    else:
        return None
    # Fluent Bit's record comes inside CloudWatch's or Loki's.
    inner_text, inner_time = _event(text.encode()) or (text.encode(), None)
    return inner_text, inner_time or (event.timestamp and str(event.timestamp))


def _loki(row: bytes) -> list[Entry]:
    """A reply has one stream after another, each with its newest line first."""
    streams = msgspec.json.decode(row, type=_Loki).data.result
    pairs = [
        [msgspec.json.decode(part, type=str) for part in value[:2]] for one in streams for value in one.values
    ]
    entries = ((text.encode(), time) for time, text in sorted(pairs, key=lambda pair: int(pair[0])))
    return [((_event(text) or (text,))[0], time) for text, time in entries]


def _insights(row: bytes) -> list[Entry]:
    results = (
        {cell.field: cell.value for cell in cells}
        for cells in msgspec.json.decode(row, type=_Insights).results
    )
    return [
        (
            one["@message"].encode() if "@message" in one else msgspec.json.encode(one),
            _utc(one.get("@timestamp")),
        )
        for one in sorted(results, key=lambda one: one.get("@timestamp", ""))
    ]


def _utc(time: str | None) -> str | None:
    """Logs Insights writes UTC without saying so."""
    return f"{time}Z" if time and time[10:11] == " " and time[-1].isdigit() else time
