"""Converts a column of times to epoch seconds. Bad values become UNUSABLE or AMBIGUOUS."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from inferslo.collector.columns.dates import AmbiguousDateError, parse_date
from inferslo.collector.columns.numbers import AMBIGUOUS, UNUSABLE, plain_numbers, to_number
from inferslo.collector.columns.repeated_hour import QUARTER_HOUR, RepeatedHour
from inferslo.collector.framing.cells import Spliced, Texts, pick
from inferslo.config.sources import Reading
from inferslo.records import Floats, Ints, Mask
from inferslo.slo.grouping import Grouping

_EARLIEST, _LATEST = 946_684_800, 7e9
"""2000 and 2191. Outside them a number is an uptime, a counter, zero, or the year 9999 in another unit."""

_PER_SECOND, _NEXT_UNIT_FROM = np.array([1, 1e3, 1e6, 1e9]), np.array([1e11, 1e14, 1e17])
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,](\d{1,9}))?(Z|[+-]\d\d:?\d\d)?", re.ASCII)
_MIN_BULK_ROWS = 24
_MAX_SHAPES = 16
_DATE_LENGTH = 10
_CLOCK_LIMITS = np.array([[24], [60], [60]], dtype=np.uint8)
_MONTH_STARTS = (
    np.arange("1970-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
)
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - local times are counted from it


def to_instants(
    values: Sequence[Any], reading: Reading, repeated: RepeatedHour | None = None
) -> tuple[Floats, Mask]:
    """Return the instants, and which of them were taken as this machine's local time for lack of a zone.

    Without `repeated`, a local time that the end of daylight saving repeats is the first of the two.
    """
    zone = ZoneInfo(reading.timezone) if reading.timezone else None
    if reading.time_format:
        seconds, zoneless = _read_formatted(values, zone, reading.time_format)
    else:
        seconds, zoneless = _read(values, zone, reading.date_order)
    seconds[((seconds < _EARLIEST) & (seconds != AMBIGUOUS)) | (seconds > _LATEST)] = UNUSABLE
    zoneless &= seconds > 0
    if repeated and zoneless.any():
        seconds[zoneless] = repeated.resolve(seconds[zoneless], zone)
    return seconds, zoneless & (zone is None)


def _read(values: Sequence[Any], zone: tzinfo | None, date_order: str | None) -> tuple[Floats, Mask]:
    """As in `datetime`, no zone means the machine's."""
    zoneless = np.zeros(len(values), dtype=np.bool_)
    if isinstance(values, Spliced):
        seconds = np.full(len(values), np.nan)
        for rows, part in values.parts:
            seconds[rows], zoneless[rows] = _read(part, zone, date_order)
    elif (numbers := plain_numbers(values)) is not None:
        seconds = numbers / _PER_SECOND[_NEXT_UNIT_FROM.searchsorted(numbers, "right")]
    else:
        seconds = np.full(len(values), np.nan)
        left = _read_by_shape(values, zone, seconds, zoneless)
        for row, value in zip(left.tolist(), pick(values, left), strict=True):
            seconds[row], zoneless[row] = _instant(value, zone, date_order)
    return seconds, zoneless


def _read_formatted(values: Sequence[Any], zone: tzinfo | None, time_format: str) -> tuple[Floats, Mask]:
    """Read by `time_format:`. ISO 8601 and epoch times are still read, since wrappers write those."""
    seconds, zoneless = np.full(len(values), np.nan), np.zeros(len(values), dtype=np.bool_)
    parsed: dict[str, tuple[float, bool]] = {}
    for row, value in enumerate(pick(values, np.arange(len(values)))):
        if (text := str(value).strip()) not in parsed:
            try:
                parsed[text] = _epoch_seconds(datetime.strptime(text, time_format), zone)  # noqa: DTZ007
            except (ValueError, OverflowError, OSError):
                standard = _ISO.fullmatch(text) or to_number(value) != UNUSABLE
                parsed[text] = _instant(value, zone, None) if standard else (UNUSABLE, False)
        seconds[row], zoneless[row] = parsed[text]
    return seconds, zoneless


def _epoch_seconds(moment: datetime, zone: tzinfo | None) -> tuple[float, bool]:
    """Return the time, and whether it carried no zone."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp(), not moment.tzinfo


def _instant(value: Any, zone: tzinfo | None, date_order: str | None) -> tuple[float, bool]:
    if type(value) is not str or ":" not in value:
        number = to_number(value)
        if number != UNUSABLE or type(value) is not str:
            return number / (
                1 if number < 1e11 else 1e3 if number < 1e14 else 1e6 if number < 1e17 else 1e9
            ), False
    try:
        return _epoch_seconds(parse_date(value.strip(), date_order), zone)
    except AmbiguousDateError:
        return AMBIGUOUS, False
    except (ValueError, OverflowError, OSError):
        return UNUSABLE, False


def _read_by_shape(values: Sequence[Any], zone: tzinfo | None, seconds: Floats, zoneless: Mask) -> Ints:
    """Fill in the ISO 8601 times, all of one shape at once. Return the rows that are left."""
    if len(values) < _MIN_BULK_ROWS:
        return np.arange(len(values))
    lengths, characters = _measure(values)
    left, untried = lengths > 0, lengths >= 19
    for _ in range(_MAX_SHAPES):
        if not untried[first := int(untried.argmax())]:
            break
        untried[first] = False
        if shape := _ISO.fullmatch(values[first]):
            rows = np.flatnonzero(left & (lengths == lengths[first]))
            fits, instants = _read_shape(characters(rows, shape.end()), shape, zone)
            rows = rows[fits]
            seconds[rows], zoneless[rows] = instants, not shape[2]
            left[rows] = untried[rows] = False
    return np.flatnonzero(left)


def _measure(values: Sequence[Any]) -> tuple[Ints, Callable[[Ints, int], NDArray[np.uint8]]]:
    """Return each text's length, and a way to get the characters of some rows, one text to a column."""
    if isinstance(texts := values, Texts):
        return texts.lengths, lambda rows, length: texts.take(rows).characters()[:length]
    try:
        text = "\n".join(values)
    except TypeError:
        values = [value if type(value) is str else "" if value is None else "?" for value in values]
        text = "\n".join(values)
    data = np.frombuffer(text.encode("ascii", "replace") + b"\n", dtype=np.uint8)
    width = len(values[0]) + 1
    uniform = len(data) == width * len(values) and (data[width - 1 :: width] == 10).all()
    if uniform and np.count_nonzero(data == 10) == len(values):
        lengths = np.full(len(values), width - 1)
    else:
        lengths = np.fromiter(map(len, values), dtype=np.int64, count=len(values))
    starts = np.cumsum(lengths + 1) - lengths - 1
    return lengths, lambda rows, length: sliding_window_view(data, length)[starts[rows]].T.copy()


def _read_shape(cells: NDArray[np.uint8], shape: re.Match[str], zone: tzinfo | None) -> tuple[Mask, Floats]:
    """Return which texts are valid and spelled like `shape`, and their instants. A text is a column."""
    model = np.frombuffer(shape[0].encode(), dtype=np.uint8)[:, None]
    is_digit = model - np.uint8(48) < 10
    digits = cells - np.where(is_digit, np.uint8(48), model)
    fits = (digits <= np.where(is_digit, np.uint8(9), np.uint8(0))).all(axis=0)
    # A block seldom spans two days, and then one text's date does for all.
    dates = digits[:_DATE_LENGTH]
    if not np.count_nonzero(dates != dates[:, :1]):
        dates = dates[:, :1]
    year, month, day = _number(dates[:4]), _number(dates[5:7]), _number(dates[8:])
    dated = (year >= 1970) & (year < 2200) & (month >= 1) & (month <= 12)
    months = np.where(dated, (year - 1970) * 12 + month - 1, 0)
    days = _MONTH_STARTS.take(months) + (day - 1)
    fits &= dated & (day >= 1) & (days < _MONTH_STARTS[1:].take(months))
    hour, minute, second = clock = digits[11:18:3] * np.uint8(10) + digits[12:19:3]
    fits &= (clock < _CLOCK_LIMITS).all(axis=0)
    whole = days * 86_400 + ((hour * np.int32(60) + minute) * 60 + second)
    if shape[2] and shape[2] != "Z":
        zone_hours, zone_minutes = _number(digits[shape.start(2) + 1 :][:2]), _number(digits[-2:])
        fits &= (zone_hours < 24) & (zone_minutes < 60)
        whole -= (zone_hours * 3_600 + zone_minutes * 60) * (1 if shape[2][0] == "+" else -1)
    elif not shape[2]:
        whole[fits] -= _offsets(whole[fits], zone)
    microseconds = whole * 10**6
    if places := min(len(shape[1] or ""), 6):
        microseconds += _number(digits[20 : 20 + places]) * 10 ** (6 - places)
    return fits, microseconds[fits] / 1e6


def _number(digits: NDArray[np.uint8]) -> NDArray[np.int32]:
    total: NDArray[np.int32] = digits[0].astype(np.int32)
    for digit in digits[1:]:
        total *= 10
        total += digit
    return total


def _offsets(local: Ints, zone: tzinfo | None) -> Ints:
    """Return the zone's offset at each local time. Clocks change on the quarter hour."""
    quarters = Grouping(local // QUARTER_HOUR)
    starts = (quarters.keys * QUARTER_HOUR).tolist()
    offsets = [at - (_EPOCH + timedelta(seconds=at)).replace(tzinfo=zone).timestamp() for at in starts]
    return np.array(offsets, dtype=np.int64)[quarters.codes()]
