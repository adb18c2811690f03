"""Labels, flags and identifiers. The work is done once for each distinct value."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from inferslo.collector.framing.cells import Scalars, Spliced, Texts, Words, pick
from inferslo.instrument.label_values import to_label
from inferslo.records import Ints, LabelColumn, Mask

_SURROGATE = re.compile("[\ud800-\udfff]")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), "false"),
}
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HASH_BITS = 12
_LONGEST_ID = 128
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def to_text(value: Any) -> str:
    """Spell a scalar. An object or a list is never spelled, since it may hold anything."""
    if type(value) is str:
        return value.strip() if value.isascii() else _SURROGATE.sub("\ufffd", value.strip())
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int or type(value) is float:
        return str(int(value)) if value % 1 == 0 else str(value)
    return ""


def encode(values: Sequence[Any], spell: Callable[[Any], str] = to_text) -> LabelColumn:
    """Return the values as a column of text."""
    if isinstance(values, Spliced):
        return _encode_parts(values, spell)
    if isinstance(values, Scalars | Texts) and (column := _encode_array(values, spell)):
        return column
    index: defaultdict[Any, int] = defaultdict(count().__next__)
    try:
        found = itemgetter(*values)(index) if len(values) > 1 else [index[value] for value in values]
    except TypeError:
        return encode(list(map(spell, values)), str)
    # To a dictionary, True is 1.
    if (0 in index or 1 in index) and len(set(map(type, values)) & {bool, int, float}) > 1:
        return encode(list(map(spell, values)), str)
    # Bytes are the quickest way from Python's integers to NumPy's.
    codes = np.frombuffer(bytes(found), dtype=np.uint8) if len(index) <= 256 else np.array(found)
    return LabelColumn(codes.astype(np.int64), list(map(spell, index)))


def _encode_parts(values: Spliced, spell: Callable[[Any], str]) -> LabelColumn:
    texts = [spell(None)] if sum(len(rows) for rows, _ in values.parts) < len(values) else []
    codes = np.zeros(len(values), dtype=np.int64)
    for rows, part in values.parts:
        column = encode(part, spell)
        codes[rows] = column.codes + len(texts)
        texts += column.values
    return LabelColumn(codes, texts)


def _encode_array(values: Scalars | Texts, spell: Callable[[Any], str]) -> LabelColumn | None:
    """Return None in the rare case that two texts have the same hash."""
    words = (
        values.words if isinstance(values, Texts) else values.array.astype(np.float64).view(np.uint64)[None]
    )
    keys = words[0] * _MIXER
    for word in words[1:]:
        keys = (keys ^ (keys >> 29) ^ word) * _MIXER
    # The top bits tell a few values apart, which saves sorting.
    distinct, codes = _numbered((keys >> (64 - _HASH_BITS)).view(np.int64))
    if not _are_copies(words, distinct, codes):
        distinct, codes = _numbered(_ranks(keys))
        if not _are_copies(words, distinct, codes):
            return None
    return LabelColumn(codes, list(map(spell, pick(values, distinct))))


def _numbered(slots: Ints) -> tuple[Ints, Ints]:
    """Return the first row of each slot that is used, and each row's index among those."""
    table = np.full(max(2**_HASH_BITS, len(slots)), len(slots))
    np.minimum.at(table, slots, np.arange(len(slots)))
    distinct = np.sort(table[table < len(slots)])
    table[slots[distinct]] = np.arange(len(distinct))
    return distinct, table[slots]


def _are_copies(words: Words, distinct: Ints, codes: Ints) -> bool:
    return not any(np.count_nonzero(word[distinct][codes] != word) for word in words)


def distinct_rows(columns: Sequence[LabelColumn], rows: int) -> tuple[Ints, list[tuple[str, ...]]]:
    """Return each row's index into the distinct combinations of these columns' values."""
    codes = np.zeros(rows, dtype=np.int64)
    found: list[tuple[str, ...]] = [()]
    for column in columns:
        width = len(column.values)
        if width == 1 or len(found) == 1:
            codes = codes if width == 1 else column.codes
            found = [(*head, value) for head in found for value in column.values]
            continue
        keys = codes * width + column.codes
        first, codes = _numbered(keys if len(found) * width <= 2**_HASH_BITS else _ranks(keys))
        found = [(*found[key // width], column.values[key % width]) for key in keys[first].tolist()]
    return codes, found


def _ranks(keys: NDArray[Any]) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def starting_with(values: Sequence[Any], prefix: str) -> Mask:
    """Return the rows whose text starts with a prefix, of 8 bytes or more, that hardly any has."""
    if isinstance(values, Spliced):
        return values.convert(lambda part: starting_with(part, prefix), False)
    found = np.zeros(len(values), dtype=np.bool_)
    rows: Sequence[int] = range(len(values))
    if isinstance(values, Texts):
        rows = np.flatnonzero(values.words[0] == int.from_bytes(prefix.encode()[:8], "little")).tolist()
    elif isinstance(values, Scalars):
        rows = ()
    else:
        with suppress(TypeError):
            rows = rows if prefix in "".join(filter(None, values)) else ()
    for row in rows:
        found[row] = type(text := values[row]) is str and text.startswith(prefix)
    return found


def to_flag(text: str) -> str:
    return _FLAGS.get(text.lower(), "")


def to_request_id(value: Any) -> str | None:
    return to_label(to_text(value))[:_LONGEST_ID] or None


def to_traceparent(value: Any) -> str | None:
    text = to_text(value).lower()
    return text if _TRACEPARENT.fullmatch(text) else None


def scalars_only(values: Sequence[Any]) -> Sequence[Any]:
    """Let go of lists and objects, which are never spelled, and take thirty times the room of their text."""
    if isinstance(values, Spliced):
        return Spliced([(rows, scalars_only(part)) for rows, part in values.parts], len(values))
    if isinstance(values, list) and not {list, dict}.isdisjoint(map(type, values)):
        return [None if isinstance(value, list | dict) else value for value in values]
    return values


class LazyTexts(Sequence[str | None]):
    """Cleans a row's value when it is asked for, taking it from the first column that has one."""

    def __init__(
        self, columns: Sequence[Sequence[Any]], rows: Ints, clean: Callable[[Any], str | None]
    ) -> None:
        self._columns, self._rows, self._clean = columns, rows, clean

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str | None]:
        rows = self._rows.tolist()
        columns = [map(self._clean, map(list(column).__getitem__, rows)) for column in self._columns]
        if len(columns) == 1:
            return columns[0]
        return (next(filter(None, texts), None) for texts in zip(*columns, strict=True))

    @overload
    def __getitem__(self, index: int) -> str | None: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyTexts": ...
    def __getitem__(self, index: int | slice) -> "str | LazyTexts | None":
        if isinstance(index, slice):
            return LazyTexts(self._columns, self._rows[index], self._clean)
        row = int(self._rows[index])
        return next(filter(None, (self._clean(column[row]) for column in self._columns)), None)
