"""Takes the lines out of what a log store or an API exports: a page of rows, or events that quote a line."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw

from inferslo.collector.columns.names import Names
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.framing.bulk import MAX_LINES
from inferslo.collector.framing.documents import DocumentSplitter
from inferslo.collector.framing.lines import Lines
from inferslo.collector.wrappers.benchmark import SUMMARY_ONLY, benchmark_rows
from inferslo.collector.wrappers.events import Entry, in_utc, insights_lines, loki_lines, quoted_line

_SUMMARY: list[Entry] = []
_HEAD_BYTES = 2048
_MAX_OUTER_BYTES = 2**18
_STEP_BYTES = 2**20
_ROWS = re.compile(rb'"(\w{1,40})"\s*+:\s*+\[\s*+[{\]]')
_CSV_HEADER = re.compile(rb"@?timestamp,@?message\s*")
_CSV_ROW = re.compile(rb'([\d :.-]{13,26}+),(?:"((?:[^"]++|"")*+)"?|(.*))')
_OF_A_REQUEST = frozenset(("ts", "start_ts", "latency", "ttft", "input_tokens", "output_tokens", "route"))
_ALWAYS_ROWS = (b"events", b"logEvents", b"records")


class Exports:
    """One for each stream. Its lines are looked into once one at the edge of a block has been an export's."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._seen = self._in_csv = False

    def opened(self, lines: Lines, out: Decoded) -> Iterator[Lines]:
        """Yield the lines that these hold, each under the number of the line that held it."""
        if lines and not self._seen:
            block, starts, ends = lines.located
            self._seen = any(
                self._open(block[starts[row] : ends[row]]) is not None for row in {0, len(lines) - 1}
            )
        if not self._seen:
            yield lines
            return
        found = self._each(lines, out)
        while block_rows := list(islice(found, MAX_LINES)):
            rows, numbers, times = zip(*block_rows, strict=True)
            yield Lines.of(rows, numbers, times if any(times) else None)

    def _each(self, lines: Lines, out: Decoded) -> Iterator[tuple[bytes, int, Any]]:
        for row, number, outer in zip(
            lines.rows, lines.numbers, lines.times or [None] * len(lines), strict=True
        ):
            entries = self._open(row[:-1])
            if entries is _SUMMARY:
                reject(out, number, "not_a_request", SUMMARY_ONLY)
            for text, time in [(row[:-1], None)] if entries is None else entries:
                yield from ((part, number, time or outer) for part in text.splitlines())

    def _open(self, row: bytes) -> Iterable[Entry] | None:
        """Return None for a line that is no export's."""
        if len(row) < 30 and _CSV_HEADER.fullmatch(row):
            self._in_csv = True
            return ()
        if self._in_csv and (cells := _CSV_ROW.fullmatch(row)):
            return [
                (cells[3] if cells[2] is None else cells[2].replace(b'""', b'"'), in_utc(cells[1].decode()))
            ]
        head = row[:_HEAD_BYTES]
        try:
            if b'"resultType"' in head:
                return loki_lines(row)
            if b'"field"' in head and b'"results"' in head:
                return insights_lines(row)
            if b'"total_input_tokens"' in head and b'"completed"' in head:
                return [(line, None) for line in benchmark_rows(row)] or _SUMMARY
            event = quoted_line(row)
            return self._page(row) if event is None else [event]
        except (ValueError, RecursionError):
            return None

    def _page(self, row: bytes) -> Iterator[Entry] | None:
        """Open an object that holds an array of rows, and says nothing of a request itself."""
        if not (found := _ROWS.search(row, 0, _HEAD_BYTES)):
            return None
        array = bytes(_rows_under(found[1].decode())(row).rows)
        if len(row) - len(array) > _MAX_OUTER_BYTES:
            return None
        outer = msgspec.json.decode(row.replace(array, b"[]", 1), type=dict[str, Any])
        markers = self._names.markers(outer)
        logged = markers.levels or markers.messages != markers.texts
        if logged or "usage" in outer or not _OF_A_REQUEST.isdisjoint(self._names.resolve(outer)):
            return None
        first = next(_elements(array), b"{}")
        if found[1] not in _ALWAYS_ROWS and len(first) < _STEP_BYTES:
            keys = msgspec.json.decode(first, type=dict[str, Raw])
            if not (self._names.resolve(keys) or (not keys and not self._names.resolve(outer))):
                return None
        quoted = found[1] in _ALWAYS_ROWS[:2]
        return (quoted_line(element, quoted=quoted) or (element, None) for element in _elements(array))


@lru_cache(maxsize=16)
def _rows_under(key: str) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(msgspec.defstruct("Page", [("rows", Raw)], rename={"rows": key})).decode


def _elements(array: bytes) -> Iterator[bytes]:
    splitter = DocumentSplitter(len(array), 1, "")
    for start in range(0, len(array), _STEP_BYTES):
        for piece in splitter.split(
            array[start : start + _STEP_BYTES], final=start + _STEP_BYTES >= len(array)
        ):
            yield from (row[:-1] for row in piece.rows) if isinstance(piece, Lines) else ()
