"""Changes to whole columns of a text format's groups, which may be lists or arrays."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from inferslo.collector.columns.texts import encode
from inferslo.collector.formats.servers.common import Columns
from inferslo.collector.framing.cells import WORD, Scalars, Spliced, Texts, part_of, pick, splice
from inferslo.collector.framing.lines import remove
from inferslo.records import Mask

_EXPONENTS = {"ms": "e-3", "ns": "e-9", **dict.fromkeys(("µs", "\u03bcs", "\ufffds"), "e-6")}
"""An editor may save the micro sign as the Greek letter, or in an encoding other than UTF-8."""
_FEW_ROWS = 100
"""Up to this many, deleting rows is quicker than copying the others."""
_PICTURES = {"%Y": "YYYY", "%m": "MM", "%b": "MMM", "%d": "DD", "%H:%M:%S": "TTTTTTTT", "%z": "ZZZZZ"}
_MONTHS = {"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * n : 3 * n + 3]: f"{n + 1:02}" for n in range(12)}


def map_distinct(function: Callable[[Any], str | None], values: Sequence[str | None]) -> Sequence[Any]:
    """Map a column, calling the function once for each distinct value."""
    if isinstance(values, Spliced) and function(None) is None:
        return Spliced([(rows, map_distinct(function, part)) for rows, part in values.parts], len(values))
    if not isinstance(values, Texts):
        values = list(values)
        return list(map({value: function(value) for value in set(values)}.__getitem__, values))
    column = encode(values, str)
    results = list(map(function, column.values))
    if None in results:
        return list(map(results.__getitem__, column.codes.tolist()))
    encoded = [str(result).encode() for result in results]
    lengths = np.array(list(map(len, encoded)))
    words = np.array(encoded, dtype=f"S{lengths.max() // 8 * 8 + 8}").view(WORD).reshape(len(encoded), -1)
    return Texts(words.T.take(column.codes, axis=1), lengths[column.codes])


def in_seconds(durations: Sequence[str | None]) -> Sequence[str | None]:
    """Spell each of Go's or Rust's units as an exponent, so that the column is read as plain numbers."""
    if isinstance(durations, Spliced):
        return Spliced([(rows, in_seconds(part)) for rows, part in durations.parts], len(durations))
    if isinstance(durations, Texts):
        text = durations.joined(b"\n")[:-1].decode(errors="replace")
    else:
        text = "\n".join([duration or "" for duration in durations])
    for unit, exponent in _EXPONENTS.items():
        text = text.replace(unit, exponent) if unit[0] in text else text
    numbers = text.replace("s", "").split("\n")
    if len(numbers) != len(durations):
        return durations
    if "m" in text:  # Such as 1m2.5s. Kept apart, they do not slow the reading of the others.
        minutes = np.array(["m" in number for number in numbers])
        return splice([part_of(numbers, ~minutes), part_of(durations, minutes)], len(numbers))
    return numbers


def present(values: Sequence[Any]) -> Mask:
    """Return the rows that are not None."""
    if isinstance(values, Texts) or None not in values:
        return np.ones(len(values), dtype=np.bool_)
    return np.array([value is not None for value in values], dtype=np.bool_)


def only(columns: Columns, rows: Mask) -> Columns:
    """Return these rows of each column."""
    return {name: _only(values, rows) for name, values in columns.items()}


def _only(values: Sequence[Any], rows: Mask) -> Sequence[Any]:
    if isinstance(values, Texts | Scalars):
        return pick(values, np.flatnonzero(rows))
    if isinstance(values, Spliced):
        new_row = np.cumsum(rows) - 1
        parts = [(new_row[old[rows[old]]], _only(part, rows[old])) for old, part in values.parts]
        return splice(parts, int(np.count_nonzero(rows)))
    if len(dropped := np.flatnonzero(~rows).tolist()) <= _FEW_ROWS:
        return remove(list(values), dropped)
    return list(compress(values, rows.tolist()))


def as_iso(times: Sequence[str], time_format: str) -> Sequence[str]:
    """Respell the times that have this format's length. strptime would take longer than all the rest."""
    length, fields = _layout(time_format)

    def respelled(time: str) -> str:
        year, month, day, clock, zone = fields(time)
        return f"{year}-{_MONTHS.get(month, month)}-{day}T{clock}{zone}" if len(time) == length else time

    return map_distinct(respelled, times)


@cache
def _layout(time_format: str) -> tuple[int, Callable[[str], tuple[str, ...]]]:
    """Return the length of such a time, and what cuts out its year, month, day, time of day and zone."""
    picture = re.sub("%H:%M:%S|%.", lambda code: _PICTURES[code[0]], time_format)
    return len(picture), itemgetter(*(slice(picture.find(mark), picture.rfind(mark) + 1) for mark in "YMDTZ"))
