"""One date and time, in any usual spelling."""

import re
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}

_CLOCK = re.compile(
    r"(?:^|(?<=[\st,_])|(?<=\d{4}:))(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([+-])(\d\d?)(?::?(\d\d))?(?!\d)(?:\s*\(?[a-z][a-z ]+\)?(?:\s*m=\S+)?|\[\S+\])?)?",
    re.ASCII,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th|t)\b|\b(?:at|of)\b|[年月日]")
_PART = re.compile(r"[0-9]+|[^\W\d_]+")
_LEADING = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")


class AmbiguousDateError(ValueError):
    """Either of two numbers could be the month."""


def leading_time(prefix: str) -> str | None:
    """Return the time near the start of a logger's prefix."""
    found = _LEADING.search(prefix, 0, 80)
    return found[0] if found else None


def parse_date(text: str, date_order: str | None) -> datetime:
    """Return the moment, naive if the text has no zone. Raise ValueError if it is not one."""
    if len(text) > 80:
        raise ValueError("too long for a date")
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_spelling(text, date_order)


@lru_cache(maxsize=1024)
def _parse_spelling(text: str, date_order: str | None) -> datetime:
    text = text.lower().strip(" []'")
    clock = _CLOCK.search(text)
    if clock is None:
        return datetime(*_day(text, date_order))  # noqa: DTZ001 - the caller knows the zone
    year, month, day = _day(f"{text[: clock.start()]} {text[clock.end() :]}", date_order)
    hour, minute, second, fraction, half, utc, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + (12 if half == "p" else 0) if half else int(hour)
    zone = UTC if utc else None
    if sign:
        zone = timezone(timedelta(hours=int(sign + zone_hours), minutes=int(sign + (zone_minutes or "0"))))
    microseconds = int((fraction or "").ljust(6, "0")[:6])
    # A leap second is the last of its minute.
    seconds = 59 if second == "60" else int(second or 0)
    return datetime(year, month, day, hours, int(minute), seconds, microseconds, zone)


def _day(text: str, date_order: str | None) -> tuple[int, int, int]:
    parts = _PART.findall(_FILLER.sub(" ", _WEEKDAY.sub("", text)))
    if len(parts) != 3 or max(map(len, parts)) > 9:
        raise ValueError("not a year, a month and a day")
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        return int(first), _MONTH_NUMBERS.get(second) or int(second), int(third)
    year = int(third) + (2000 if len(third) == 2 else 0)
    if first in _MONTH_NUMBERS:
        return year, _MONTH_NUMBERS[first], int(second)
    if second in _MONTH_NUMBERS:
        return year, _MONTH_NUMBERS[second], int(first)
    one, two = int(first), int(second)
    # Where dates are written with points, the day always comes first.
    if date_order is None and one <= 12 and two <= 12 and one != two and f"{first}.{second}." not in text:
        raise AmbiguousDateError
    return (
        (year, one, two)
        if date_order == "month_first" or (date_order is None and two > 12)
        else (year, two, one)
    )
