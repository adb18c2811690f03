"""Keeps what a format is given small, since parsing takes up to thirty times the size of what is parsed."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
from msgspec import Struct

from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.framing.lines import Inset, Lines

LONG_BYTES = 2**20
"""A JSON line beyond this loses its long arrays, and the middle of its long strings. No field is in them."""
MAX_LINES = 16_384
"""In one block. A line takes a cell in every column, however short it is."""

MESSAGES = {
    "too_deep": "the JSON is nested too deeply; flatten it, or raise limits.json_depth",
    "too_complex": "the line has over 1 MiB of keys and short values outside arrays; log less of a request",
}

_WIDE = bytes(range(0xF0, 0xF5))
"""What the characters of four bytes start with, in UTF-8."""
_NARROW = bytes.maketrans(_WIDE, b"\xff" * len(_WIDE))
_END_BYTES = 2048
_STEP_BYTES = 2**18
_OBJECT_START = re.compile(rb'\{\s*+"')
_NOTHING_MORE = re.compile(rb"\s*+,?\s*+")
_OUTSIDE_ESCAPE = re.compile(rb"(?<!\\)(?=\\)|(?<=[^\\]{6})")


class _Outline(Struct, frozen=True):
    bulk: list[tuple[int, int]]
    """The long strings and arrays: where each opens, and where it closes."""
    depth: int
    end: int | None
    """Past the object's closing brace."""


def in_pieces(lines: Lines) -> Iterator[Lines]:
    """Cut a block of very many lines."""
    if len(lines) <= MAX_LINES:
        yield lines
        return
    for first in range(0, len(lines), MAX_LINES):
        rows = slice(first, first + MAX_LINES)
        data = lines.data[lines.starts[first] : lines.ends[rows][-1] + 1]
        yield Lines(data, lines.numbers[rows], None if lines.times is None else lines.times[rows])


def abridged(lines: Lines, json_depth: int, out: Decoded) -> Lines:
    """Return the block with its long JSON objects made short, or else rejected and left blank."""
    if isinstance(lines, Inset) and not any(_long_lines(lines.located.block)):
        return lines
    data, parts, done = lines.data, list[bytes](), 0
    for start, end in _long_lines(data):
        line = _abridge(data, start, end, json_depth)
        if isinstance(line, str):
            reject(out, lines.numbers[data.count(b"\n", 0, start)], line, MESSAGES[line])
            line = b""
        if line is not None:
            parts += (data[done:start], line)
            done = end
    return Lines(b"".join((*parts, data[done:])), lines.numbers, lines.times) if parts else lines


def narrowed(text: bytes) -> bytes:
    """Spoil the emoji of a long text, since one of them makes a string take four bytes for each letter."""
    return text.translate(_NARROW) if len(text) > LONG_BYTES else text


def without_long_lines(lines: Lines) -> Lines:
    """Put a short piece of broken JSON in the place of each line that could not be abridged."""
    edges = [0, *chain.from_iterable(_long_lines(lines.data)), len(lines.data)]
    if len(edges) == 2:
        return lines
    kept = (lines.data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return Lines(b"{".join(kept), lines.numbers, lines.times)


def _long_lines(data: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    while len(data) - start > LONG_BYTES:
        end = data.rfind(b"\n", start, start + LONG_BYTES + 1)
        if end < 0:
            end = data.index(b"\n", start)
            yield start, end
        start = end + 1


def _abridge(data: bytes, start: int, end: int, json_depth: int) -> bytes | str | None:
    """Return what takes the line's place, the reason to reject it, or None to leave it."""
    if opening := _OBJECT_START.search(data, start, end):
        outline = _outline(data, opening.start(), end)
        whole = outline.end is not None and _NOTHING_MORE.fullmatch(data, outline.end, end)
        if outline.depth > json_depth and (whole or opening.start() == start):
            return "too_deep"
        if whole:
            return _without_bulk(data, start, end, outline.bulk) or "too_complex"
    # Text, which may quote some JSON, or a line that is cut short.
    return narrowed(data[start:end]) if any(data.find(lead, start, end) >= 0 for lead in _WIDE) else None


def _outline(data: bytes, at: int, end: int) -> _Outline:
    """Follow the object that opens here, a step at a time, without making any of its values."""
    bulk: list[tuple[int, int]] = []
    opened = np.zeros(0, dtype=np.int64)
    in_string, depth, arrays, deepest = False, 0, 0, 0
    while at < end:
        # Escapes keep their length, and lose any quote.
        text = data[at : min(at + _STEP_BYTES, end)].replace(b"\\\\", b"__").replace(b'\\"', b"__")
        signs = np.frombuffer(text, dtype=np.uint8)
        quoted = np.logical_xor.accumulate(signs == ord('"')) ^ in_string
        signs = signs * ~quoted
        squares, braces = ((signs == a).astype(np.int8) - (signs == b) for a, b in (b"[]", b"{}"))
        depths = np.cumsum(squares + braces, dtype=np.int32) + depth
        in_arrays = np.cumsum(squares, dtype=np.int32) + arrays
        closed = np.flatnonzero(depths <= 0)
        length = int(closed[0]) + 1 if len(closed) else len(text)
        deepest = max(deepest, int(depths[:length].max()))
        inside = (quoted | (in_arrays > 0))[:length]
        edges = np.append(opened, at + np.flatnonzero(np.diff(inside, prepend=len(opened) > 0)))
        pairs, opened = edges[: len(edges) & ~1].reshape(-1, 2), edges[len(edges) & ~1 :]
        bulk += map(tuple, pairs[pairs[:, 1] - pairs[:, 0] > 2 * _END_BYTES].tolist())
        if len(closed):
            return _Outline(bulk, deepest, at + length)
        in_string, depth, arrays = bool(quoted[-1]), int(depths[-1]), int(in_arrays[-1])
        at += length + text.endswith(b"\\")
    return _Outline(bulk, deepest, None)


def _without_bulk(data: bytes, start: int, end: int, bulk: list[tuple[int, int]]) -> bytes | None:
    """Return None if too much is left."""
    edges = [start]
    for opens, closes in bulk:
        head = tail = None
        if data[opens] == ord('"'):
            head = _OUTSIDE_ESCAPE.search(data, opens + _END_BYTES - 16, opens + _END_BYTES)
            tail = _OUTSIDE_ESCAPE.search(data, closes - _END_BYTES, closes)
        edges += (head.start() if head else opens + 1, tail.start() if tail else closes)
    kept = list(zip(edges[::2], [*edges[1::2], end], strict=True))
    if sum(stop - first for first, stop in kept) > LONG_BYTES:
        return None
    return b"".join(data[first:stop] for first, stop in kept)
