"""Entries of `maintenance:`, the time that objectives leave out."""

import math
import re
from datetime import datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, model_validator

from inferslo.config.base import Section, TimeZone, WholeMinutes, as_list, suggest
from inferslo.slo.windows import Maintenance, Span, minute_of
from inferslo.units import DAY, MINUTE

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_WORDS = {"day": tuple(range(7)), "weekday": tuple(range(5)), **{d: (i,) for i, d in enumerate(_DAYS)}}


def _weekdays(value: object) -> tuple[int, ...]:
    words = as_list(value)
    assert isinstance(words, list | tuple)
    days: set[int] = set()
    for word in (str(word).lower() for word in words):
        named = [numbers for name, numbers in _DAY_WORDS.items() if word in (name, name[:3], name + "s")]
        if not named:
            raise ValueError(f"{word} is not a day; {suggest(word, _DAY_WORDS)}")
        days.update(named[0])
    return tuple(sorted(days))


def _minute_of_day(value: object) -> int:
    clock = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(value))
    if clock is None:
        raise ValueError("write a 24-hour time such as 02:00")
    return int(clock[1]) * 60 + int(clock[2])


def _moment(value: object) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a time such as 2026-03-01 02:00 or 2026-03-01T02:00:00Z") from None


def _within_a_year(seconds: float) -> float:
    if seconds > 365 * DAY:
        raise ValueError("is over a year; write a shorter one, such as 2h")
    return seconds


Moment = Annotated[datetime, BeforeValidator(_moment)]


def timestamp(moment: datetime, timezone: str) -> float:
    """`timezone` is for a moment that was written without an offset."""
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp()


class MaintenanceEntry(Section):
    start: Moment | None = None
    """With `end`, for a single stretch: `2026-03-14 22:00`."""
    end: Moment | None = None
    every: Annotated[tuple[int, ...], BeforeValidator(_weekdays)] | None = None
    """With `at` and `duration`: `day`, `weekday`, or days such as `sunday`."""
    at: Annotated[int, BeforeValidator(_minute_of_day)] | None = None
    duration: Annotated[WholeMinutes, AfterValidator(_within_a_year)] | None = None
    timezone: TimeZone | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {name for name, value in self if value is not None} - {"timezone"}
        if given not in ({"start", "end"}, {"start", "duration"}, {"every", "at", "duration"}):
            raise ValueError("give start with end or duration, or else every, at and duration")
        if self.start and self.end:
            if (self.start.tzinfo is None) != (self.end.tzinfo is None):
                raise ValueError("write start and end alike: both with a UTC offset, or neither")
            if self.end <= self.start:
                raise ValueError("end is not after start; correct one of them")
        return self

    def build(self, default_timezone: str) -> Maintenance:
        timezone = self.timezone or default_timezone
        minutes = int((self.duration or 0) // MINUTE)
        if self.start is None:
            return Maintenance(None, self.every or (), self.at or 0, minutes, timezone)

        start = minute_of(timestamp(self.start, timezone))
        return Maintenance(
            Span(start, math.ceil(timestamp(self.end, timezone) / MINUTE) if self.end else start + minutes)
        )
