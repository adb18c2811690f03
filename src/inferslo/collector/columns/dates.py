"""Parses one date and time. dateutil reads the date, and is never left to guess the month."""

import re
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache

_MAX_LENGTH = 80
_CLOCK = re.compile(
    r"(?:^|(?<=[\st,_])|(?<=\d{4}:))(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([+-])(\d\d?)(?::?(\d\d))?(?!\d)(?:\s*\(?[a-z][a-z ]+\)?(?:\s*m=\S+)?|\[\S+\])?)?",
    re.ASCII,
)
"""The time of day and its zone. dateutil takes ten times as long, and reads GMT+1 as an hour behind UTC."""
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)(\W+)(\d\d?)\W+(\d{4}|\d\d)(?!\d)", re.ASCII)
_NUMBER = re.compile(r"\d+")
_SEPARATOR = re.compile(r"[\W_年月日]+|\b(?:tues|thurs?)\b")
_LEADING = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")


class AmbiguousDateError(ValueError):
    """Either of two numbers could be the month."""


def leading_time(prefix: str) -> str | None:
    """Return the time near the start of a logger's prefix."""
    found = _LEADING.search(prefix, 0, 80)
    return found[0] if found else None


def parse_date(text: str, date_order: str | None) -> datetime:
    """Return the date and time, naive if the text has no zone. Raise ValueError if it is not one."""
    if len(text) > _MAX_LENGTH:
        raise ValueError("too long for a date")
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_free_form(text, date_order)


@lru_cache(maxsize=1024)
def _parse_free_form(text: str, date_order: str | None) -> datetime:
    text = text.lower().strip(" []'")
    clock = _CLOCK.search(text)
    if clock is None:
        return datetime.combine(_parse_day(text, date_order), datetime.min.time())
    day = _parse_day(f"{text[: clock.start()]} {text[clock.end() :]}", date_order)
    hour, minute, second, fraction, half, utc, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + (12 if half == "p" else 0) if half else int(hour)
    zone = UTC if utc else None
    if sign:
        zone = timezone(timedelta(hours=int(sign + zone_hours), minutes=int(sign + (zone_minutes or "0"))))
    microseconds = int((fraction or "").ljust(6, "0")[:6])
    # A leap second is the last of its minute.
    seconds = 59 if second == "60" else int(second or 0)
    return datetime(day.year, day.month, day.day, hours, int(minute), seconds, microseconds, zone)


@lru_cache(maxsize=1024)
def _parse_day(text: str, date_order: str | None) -> date:
    from dateutil.parser import parse  # Most logs write ISO 8601.

    lengths = [len(number) for number in _NUMBER.findall(text)]
    if len(lengths) > 3 or 6 in lengths:  # In 010203, any pair could be the year.
        raise ValueError("not a year, a month and a day")
    if numbers := _YEAR_LAST.search(text):
        text = text.replace(numbers[0], _year_first(numbers, date_order))
    text = _SEPARATOR.sub(" ", text)
    # dateutil takes what is missing from a default, so a date is whole if two defaults give the same.
    one, other = (parse(text, default=datetime(n, n, n), ignoretz=True) for n in (1, 3))  # noqa: DTZ001
    if one != other or one.time() != datetime.min.time():
        raise ValueError("not a year, a month and a day")
    return one.date()


def _year_first(numbers: re.Match[str], date_order: str | None) -> str:
    """Rewrite a date such as 14/03/2026 as 2026-03-14."""
    first, second, year = int(numbers[1]), int(numbers[3]), numbers[4]
    # Where dates are written with points, the day always comes first.
    if date_order is None and max(first, second) <= 12 and first != second and numbers[2] != ".":
        raise AmbiguousDateError
    month_first = date_order == "month_first" or (date_order is None and second > 12)
    month, day = (first, second) if month_first else (second, first)
    return date(int(year) + (2000 if len(year) == 2 else 0), month, day).isoformat()
