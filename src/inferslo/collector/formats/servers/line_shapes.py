"""Matches a block of lines by running a regular expression once for each shape of line.

Two lines have the same shape if they differ only in the values of digits and of hexadecimal ids. A pattern
that names no particular digit finds its groups at the same offsets in both, so NumPy can cut them out.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import chain, count

import numpy as np

from inferslo.collector.formats.servers.common import Columns
from inferslo.collector.framing.cells import WORD, Texts, splice
from inferslo.collector.framing.scanner import MAX_WORDS
from inferslo.records import Ints, Mask

MIN_LINES, MIN_LINES_PER_SHAPE = 500, 4
"""With fewer, matching each line is quicker."""

_MAX_BYTES = 4 * 2**20
"""A line takes several times its own room here, and only a very long one makes a block this large."""
_NOT_DIGITS_TO_MATCH = re.compile(r"\{[\d,]+\}|\(\?P?[<(]\w+[>)]|0-9")
"""In a pattern: a count, a group's name, and the range of all digits."""
_PIECE_BYTES = 2**16
_ID_STEPS = (1, 2, 4, 8)
"""An id is a run of 16 or more hexadecimal digits and dashes: one more than the sum of these."""
_FIRST_BYTES = np.array([256**length - 1 for length in range(9)], dtype=WORD)


def match_by_shape(each_line: re.Pattern[str], data: bytes) -> tuple[Columns, Mask] | None:
    """Return the groups of the lines that match, and which lines those are.

    `each_line` matches any line, and its last group takes part for a request. None means that the lines
    are too varied or too unusual for this, or that the pattern names a digit.
    """
    if re.search(r"\d", _NOT_DIGITS_TO_MATCH.sub("", each_line.pattern)):
        return None
    if len(data) > _MAX_BYTES or b"\0" in data or b"\x1b" in data:
        return None
    numbers: defaultdict[bytes, int] = defaultdict(count().__next__)
    shape_of = np.fromiter(map(numbers.__getitem__, chain.from_iterable(_shapes(data))), np.int64)
    if len(numbers) * MIN_LINES_PER_SHAPE > len(shape_of):
        return None
    sizes = np.fromiter(map(len, numbers), np.int64, len(numbers))
    lengths = sizes[shape_of]
    starts, examples = np.cumsum(lengths) - lengths, np.empty(len(numbers), dtype=np.int64)
    examples[shape_of] = starts
    try:
        lines = [
            data[at : at + size].decode() for at, size in zip(examples.tolist(), sizes.tolist(), strict=True)
        ]
    except UnicodeDecodeError:
        return None
    spans = np.array([_byte_spans(each_line, line) for line in lines])
    matched = spans[:, -1, 0][shape_of] >= 0
    starts, shape_of, data = starts[matched], shape_of[matched], data + bytes(8 * MAX_WORDS)
    columns: Columns = {}
    for name, group in each_line.groupindex.items():
        offsets, ends = spans[:, group, 0], spans[:, group, 1]
        if offsets.max() >= 0 and len(rows := np.flatnonzero(offsets[shape_of] >= 0)):
            present = shape_of[rows]
            values = _cut(data, starts[rows] + offsets[present], (ends - offsets)[present])
            columns[name] = splice([(rows, values)], len(starts))
    return columns, matched


def _shapes(data: bytes) -> Iterator[BytesIO]:
    """Yield the lines' shapes a piece at a time, so that the work stays in the processor's cache."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _PIECE_BYTES) + 1 or len(data)
        yield BytesIO(_without_values(data[start:end]))
        start = end


def _without_values(data: bytes) -> bytes:
    """Turn each digit into a zero, and each character of an id into a NUL."""
    cells = np.frombuffer(data, dtype=np.uint8)
    values = cells - np.uint8(ord("0"))
    is_digit = values < 10
    values *= is_digit.view(np.uint8)
    shapes = cells - values
    in_id = is_digit | (cells - np.uint8(ord("a")) < 6) | (cells == ord("-"))
    for step in _ID_STEPS:  # Keep the places where an id could start.
        in_id = in_id[:-step] & in_id[step:]
    if in_id.any():
        for step in _ID_STEPS:  # Grow them back to the whole ids.
            gap = np.zeros(step, dtype=np.bool_)
            in_id = np.concatenate((in_id, gap)) | np.concatenate((gap, in_id))
        shapes *= (~in_id).view(np.uint8)
    return shapes.tobytes()


def _byte_spans(each_line: re.Pattern[str], line: str) -> Sequence[tuple[int, ...]]:
    """Return where each group starts and ends in the line's UTF-8, or -1 for one that takes no part."""
    spans = next(each_line.finditer(line)).regs
    if line.isascii():
        return spans
    return [tuple(at if at < 0 else len(line[:at].encode()) for at in span) for span in spans]


def _cut(data: bytes, starts: Ints, lengths: Ints) -> Sequence[str]:
    """`data` is padded, so that the widest value can be fetched from any start."""
    room = int(lengths.max()) // 8 + 1
    if room > MAX_WORDS:
        return [
            data[at : at + size].decode() for at, size in zip(starts.tolist(), lengths.tolist(), strict=True)
        ]
    windows = np.ndarray((len(data) - 8 * room + 1,), f"V{8 * room}", data, strides=(1,))
    words = windows[starts].view(WORD).reshape(-1, room).T.copy()
    for word in range(int(lengths.min()) // 8, room):
        words[word] &= _FIRST_BYTES.take(lengths - 8 * word, mode="clip")
    return Texts(words, lengths)
