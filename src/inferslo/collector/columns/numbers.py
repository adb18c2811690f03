"""Numbers and durations, from JSON values or from text as people write it.

Every converter returns NaN where there is no value, and one of the markers below where there is one
that cannot be used. The markers are negative, so whoever drops negative values drops them too.
"""

import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np

from inferslo.collector.columns.decimals import short_decimals
from inferslo.collector.framing.cells import Scalars, Spliced, Texts
from inferslo.config.sources import PER_SECOND
from inferslo.records import Floats
from inferslo.units import parse_duration

UNUSABLE = -math.inf
AMBIGUOUS = -1.5e308
NO_UNIT = -1.6e308

BLANKS = (
    "",
    "-",
    "null",
    "NULL",
    "Null",
    "None",
    "none",
    "nil",
    "<nil>",
    "N/A",
    "n/a",
    "NA",
    "#N/A",
    "undefined",
)
"""How logs spell a missing value."""

_MISSING: dict[Any, Any] = dict.fromkeys((None, *BLANKS))
_WITH_UNIT = re.compile(r"([\d.,' \u00a0\u202f]++)([a-z]++)")
_GROUPING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_POINT = re.compile(r"(?:\d{1,3}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


def to_numbers(values: Sequence[Any], decimal_mark: str | None = None, *, whole: bool = False) -> Floats:
    """Read amounts or, if `whole`, counts."""
    if isinstance(values, Spliced):
        return values.convert(lambda part: to_numbers(part, decimal_mark, whole=whole), math.nan)
    numbers = plain_numbers(values, points=not whole and decimal_mark != "comma")
    if numbers is None:
        numbers = _each(values, lambda value: to_number(value, decimal_mark, whole=whole))
    return numbers


def to_seconds(values: Sequence[Any], per_second: float | None, decimal_mark: str | None = None) -> Floats:
    """Read durations. `per_second` is the unit of those that carry none, such as 1000 for ms."""
    if isinstance(values, Spliced):
        return values.convert(lambda part: to_seconds(part, per_second, decimal_mark), math.nan)
    numbers = plain_numbers(values, points=decimal_mark != "comma")
    if numbers is None:
        return _each(values, lambda value: _duration(value, per_second, decimal_mark))
    return numbers / per_second if per_second else np.where(numbers > 0, NO_UNIT, numbers)


def to_number(value: Any, decimal_mark: str | None = None, *, whole: bool = False) -> float:
    if type(value) is str:
        text = value.strip()
        if text in _MISSING:
            return math.nan
        number = _from_text(text, decimal_mark, whole)
        return number if number == number else UNUSABLE
    if type(value) is int or isinstance(value, float):
        return UNUSABLE if abs(value) > 1e300 else float(value)
    return math.nan if value is None or type(value) is dict else UNUSABLE


def decimal_mark_of(text: str) -> str | None:
    """Return the mark that this number proves to be decimal, if it proves one."""
    number = text.strip("$ abcdefghijklmnopqrstuvwxyzµμ")
    if _EITHER.fullmatch(number) or not to_number(number) >= 0:
        return None
    mark = max(".,", key=number.rfind)
    return None if number.count(mark) != 1 else "point" if mark == "." else "comma"


def _each(values: Sequence[Any], convert: Callable[[Any], float]) -> Floats:
    return np.fromiter(map(convert, values), dtype=np.float64, count=len(values))


def plain_numbers(values: Sequence[Any], *, points: bool = True) -> Floats | None:
    """Convert at C speed if that gives what `to_number` would. `points` says that a point is decimal."""
    if isinstance(values, Scalars):
        return values.array.copy() if values.array.dtype == np.float64 else None
    if isinstance(values, Texts):
        return _from_texts(values, points)
    try:
        try:
            numbers = _pack(values)
        except struct.error:
            numbers = _with_blanks_or_text(values, points)
    except (ValueError, TypeError, OverflowError):
        return None
    # True and False have become 1 and 0.
    suspects = np.flatnonzero((numbers == 0) | (numbers == 1)).tolist()
    if bool in map(type, map(values.__getitem__, suspects)):
        return None
    numbers[np.abs(numbers) > 1e300] = UNUSABLE
    return numbers


def _from_texts(texts: Texts, points: bool) -> Floats | None:
    # A column of dates or of durations with units shows it at once.
    if plain_numbers([texts[0]], points=points) is None:
        return None
    short, numbers = short_decimals(texts, points=points)
    if len(others := np.flatnonzero(~short)):
        if (rest := plain_numbers(list(texts.take(others)), points=points)) is None:
            return None
        numbers[others] = rest
    return numbers


def _pack(values: Sequence[Any]) -> Floats:
    return np.frombuffer(bytearray(struct.Struct(f"{len(values)}d").pack(*values)))


def _with_blanks_or_text(values: Sequence[Any], points: bool) -> Floats:
    try:
        if type(values[0]) is str:
            # Twice as fast as float(), but for blanks and odd spellings.
            numbers = _pack(msgspec.convert(values, list[float], strict=False))
        else:
            numbers = np.fromiter(values, dtype=np.float64, count=len(values))
    except ValueError:
        # A column of dates or of durations with units shows it at once.
        if values[0] not in _MISSING:
            float(values[0])
        values = list(map(_MISSING.get, values, values))
        numbers = np.fromiter(values, dtype=np.float64, count=len(values))
    if (unknown := np.count_nonzero(np.isnan(numbers))) and unknown != values.count(None):
        raise ValueError("a text spells NaN")
    if not points:
        try:
            text = "".join(values)
        except TypeError:
            text = "".join([value for value in values if type(value) is str])
        if "." in text:
            raise ValueError("a point may group thousands")
    return numbers


def _from_text(text: str, decimal_mark: str | None, whole: bool) -> float:
    if "," not in text and ("." not in text or not (whole or decimal_mark == "comma")):
        try:
            number = float(text)
        except ValueError:
            pass
        else:
            return UNUSABLE if abs(number) > 1e300 else number
    if len(text) >= 100:
        return UNUSABLE
    text = _GROUPING.sub("", normalize("NFKC", text).strip("$ ").removeprefix("+"))
    if _EITHER.fullmatch(text):
        if decimal_mark:
            text = text.translate(_SWAP_MARKS) if decimal_mark == "comma" else text
        elif whole and not text.endswith(".000"):
            text = text.replace(".", ",")
        elif "," in text:
            return AMBIGUOUS
    elif not _WITH_POINT.fullmatch(text) or text.startswith("0,"):
        text = text.translate(_SWAP_MARKS)
    try:
        return float(text.replace(",", "")) if _WITH_POINT.fullmatch(text) else UNUSABLE
    except ValueError:
        return UNUSABLE


def _duration(value: Any, per_second: float | None, decimal_mark: str | None) -> float:
    if type(value) is str and value[-1:] == "s" and decimal_mark != "comma":
        # The two usual units, without a regular expression.
        digits, scale = (value[:-2], 1e3) if value[-2:] == "ms" else (value[:-1], 1.0)
        if digits.replace(".", "", 1).isdecimal() and len(digits) < 20:
            return float(digits) / scale
    if type(value) is str and value[-1:].isalpha() and value not in _MISSING and len(value) < 100:
        text = value.strip().lower().replace("µ", "u").replace("μ", "u")
        if (parts := _WITH_UNIT.fullmatch(text)) and parts[2] in PER_SECOND:
            value, per_second = parts[1], PER_SECOND[parts[2]]
        else:
            try:
                return parse_duration(text)
            except ValueError:
                return to_number(value)
    number = to_number(value, decimal_mark)
    if not number > 0:
        return number
    return number / per_second if per_second else NO_UNIT
