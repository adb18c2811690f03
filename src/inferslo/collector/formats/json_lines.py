"""One JSON object a line, perhaps after a logger's prefix."""

import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from io import BytesIO
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.dates import leading_time
from inferslo.collector.columns.names import PREFIX_TIME
from inferslo.collector.columns.records import patch, unnest
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.formats.json_layout import JsonLayout
from inferslo.collector.formats.json_shapes import Shape, shape_of
from inferslo.collector.formats.scanned import Layout, Parsed, ScannedFormat
from inferslo.collector.framing.bulk import LONG_BYTES, MESSAGES, without_long_lines
from inferslo.collector.framing.lines import Lines, remove
from inferslo.records import Mask

_SLACK_BYTES = 2**16
"""A block is as long as was read, and the line that was unfinished before it."""
_OBJECT_START = re.compile(r'\{\s*"')
_PREFIXED = re.compile(rb'([^{\n]*+(?=\{")|)([^\n]*+\n)')
_decode_strictly = msgspec.json.Decoder(dict[str, Any]).decode
# NaN becomes infinite, so that it is reported like any other impossible number.
_decode_leniently = json.JSONDecoder(
    strict=False,
    parse_constant=lambda _: math.inf,
    parse_int=lambda digits: int(digits) if len(digits) < 400 else math.inf,
).decode

_MESSAGES = {
    "invalid_json": "the line is not one whole JSON object; it may be cut short, joined to another, or text "
    "from elsewhere, so have the service write each request as one line, in a single write",
    **MESSAGES,
}


class JsonLines(ScannedFormat):
    name = "json"
    _shape: Shape | None = None
    _decoded: tuple[Lines, list[Any]] | None = None
    """What `fitting` decoded, for the `read` that follows it."""

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        record = parse_object(line)
        return isinstance(record, dict) and builder.is_request(record)

    @staticmethod
    def resembles(line: str) -> bool:
        return line.lstrip().startswith("{") or isinstance(parse_object(line), dict)

    def fitting(self, lines: Lines) -> Mask:
        """A block with no key that is new is in no other format either, which spares a search for each."""
        self._decoded = None
        if self.is_frugal or self._shape is None or len(lines.data) > LONG_BYTES + _SLACK_BYTES:
            return super().fitting(lines)
        try:
            self._decoded = lines, list(map(self._shape.decode, BytesIO(lines.data)))
        except (ValueError, RecursionError):
            return super().fitting(lines)
        return np.ones(len(lines), dtype=np.bool_)

    def read(self, lines: Lines, out: Decoded) -> None:
        super().read(lines, out)
        self._decoded = None

    def learn(self, samples: Lines) -> Layout | None:
        return JsonLayout.learned(samples, self.builder)

    def record_in(self, line: str) -> dict[str, Any]:
        record = parse_object(line)
        return record if isinstance(record, dict) else {}

    def parse(self, lines: Lines, out: Decoded) -> Parsed:
        names, note = self.builder.names, self.builder.note_keys
        prefixes: Sequence[bytes] = ()
        lines = whole = without_long_lines(lines)
        if not lines.data.startswith(b"{"):
            prefixes, rows = zip(*_PREFIXED.findall(lines.data), strict=True)
            lines = Lines(b"".join(rows), lines.numbers, lines.times)
        shape = self._shape = self._shape or self._first_shape(lines)
        done = self._decoded[1] if self._decoded and self._decoded[0] is lines else None
        structs, failed = _decode_each(lines, shape.decode, done, self.builder.limits.json_depth, out)
        strays = {}
        if dict in map(type, structs):
            strays = {row: record for row, record in enumerate(structs) if type(record) is dict}
            structs = [shape.blank if type(record) is dict else record for record in structs]
            self._shape = shape.widened(strays.values())
        columns = shape.columns(structs)
        note(shape.unused)
        patch(columns, len(structs), strays, names, note)
        if any(prefixes):
            texts = b"\n".join(remove(list(prefixes), failed)).decode(errors="replace").split("\n")
            # A line whose prefix holds a brace was parsed whole, and has its time already.
            known = columns.get(PREFIX_TIME, [None] * len(texts))
            times = [time or leading_time(text) for time, text in zip(known, texts, strict=True)]
            if any(times):
                columns[PREFIX_TIME] = times

        kept = remove(list(range(len(lines))), failed) if failed else range(len(lines))

        def record_of(row: int) -> dict[str, Any]:
            block, starts, ends = whole.located
            return self.record_in(block[starts[kept[row]] : ends[kept[row]]].decode(errors="replace"))

        return Parsed(unnest(columns, names, note), failed, record_of)

    def _first_shape(self, lines: Lines) -> Shape:
        first = parse_object(lines.data[: lines.data.find(b"\n")].decode(errors="replace"))
        return shape_of((), self.builder.names).widened([first] if isinstance(first, dict) else [])


def parse_object(line: str) -> dict[str, Any] | str:
    """Return the line's object, whatever its logger did to it, or the reason why there is none."""
    if len(line) > LONG_BYTES:  # A whole object would have been abridged.
        return "invalid_json"
    line = line.strip()
    prefix = ""
    if not line.startswith("{"):
        start = _OBJECT_START.search(line)
        if start is None:
            return "invalid_json"
        prefix, line = line[: start.start()], line[start.start() :]
    line = line.removesuffix(",")
    if (body := line[:-1].rstrip()).endswith(",") and line.endswith("}"):
        line = body[:-1] + "}"
    try:
        try:
            record = _decode_strictly(line)
        except ValueError:
            record = _decode_leniently(line)
    except ValueError:
        return "invalid_json"
    except RecursionError:
        return "too_deep"
    if prefix and (time := leading_time(prefix)):
        record[PREFIX_TIME] = time
    return record


def parse_row(row: bytes) -> dict[str, Any] | str:
    """Do what `parse_object` does, and sooner for a line that is plain JSON."""
    try:
        return _decode_strictly(row) if len(row) <= LONG_BYTES else parse_object(row.decode(errors="replace"))
    except (ValueError, RecursionError):
        return parse_object(row.decode(errors="replace"))


def _decode_each(
    lines: Lines,
    decode: Callable[[bytes], Any],
    done: list[Any] | None,
    json_depth: int,
    out: Decoded,
) -> tuple[list[Any], Collection[int]]:
    """Return the records, and the indexes of the lines that held none.

    A line that `decode` refuses is parsed leniently, into a dictionary, and slows no other line.
    `done` has the records if every line has been decoded already.
    """
    records: list[Any] = done or []
    failed: dict[int, str | None] = {}
    stream = BytesIO(lines.data)
    while done is None:
        try:
            # What was decoded before an error stays in the list, and the stream is already past the line.
            records.extend(map(decode, stream))
            break
        except (ValueError, RecursionError):
            end = stream.tell()
            line = lines.data[lines.data.rfind(b"\n", 0, end - 1) + 1 : end].decode(errors="replace")
            record = None if line.isspace() else parse_object(line)
            if isinstance(record, dict):
                records.append(record)
            else:
                failed.setdefault(len(records), record)
                records.append(None)
    for index in _deep_lines(lines, len(records) - len(failed), json_depth):
        failed.setdefault(index, "too_deep")
    for index in sorted(failed):
        if reason := failed[index]:
            reject(out, lines.numbers[index], reason, _MESSAGES[reason])
    return remove(records, failed), failed


_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def _deep_lines(lines: Lines, objects: int, json_depth: int) -> list[int]:
    """Return the lines nested beyond the limit. Only those with enough brackets are measured."""
    data = np.frombuffer(lines.data, dtype=np.uint8)
    opens = data == ord("{")
    if b"[" in lines.data:
        opens |= data == ord("[")
    if np.count_nonzero(opens) - objects < json_depth:
        return []
    counts = np.diff(np.searchsorted(np.flatnonzero(opens), lines.ends), prepend=0)
    return [
        index
        for index in np.flatnonzero(counts > json_depth).tolist()
        if _depth(lines.rows[index]) > json_depth
    ]


def _depth(row: bytes) -> int:
    # Square brackets differ from braces by this one bit.
    signs = np.frombuffer(_STRING.sub(b"", row), dtype=np.uint8) | 0x20
    brackets = signs[(signs == ord("{")) | (signs == ord("}"))]
    return int(
        np.cumsum(np.where(brackets == ord("{"), np.int8(1), np.int8(-1)), dtype=np.int32).max(initial=0)
    )
