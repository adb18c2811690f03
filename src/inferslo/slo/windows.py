"""Budget windows and maintenance exclusions, as spans of whole epoch minutes."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct

from inferslo.records import Ints, Mask
from inferslo.units import DAY, MINUTE, format_window

Calendar = Literal["day", "week", "month", "quarter"]
Unit = Literal["day", "week", "month", "quarter", "year"]

_USUAL_DAYS = {"day": 1, "week": 7, "month": 30, "quarter": 90}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


class Span(NamedTuple):
    """Epoch minutes from `start` up to, and not including, `stop`."""

    start: int
    stop: int


def minute_of(timestamp: float) -> int:
    return int(timestamp // MINUTE)


def trailing(seconds: float, now: float) -> Span:
    """Return the last `seconds`, reaching back to a whole minute and including the current one."""
    return Span(minute_of(now - seconds), minute_of(now) + 1)


class Window(Struct, frozen=True):
    """A rolling window of `seconds`, or the current calendar period in a time zone."""

    seconds: int = 30 * DAY
    """For a calendar window, its usual length, which burn thresholds derive from."""
    calendar: Calendar | None = None
    timezone: str = "UTC"

    @classmethod
    def of_calendar(cls, calendar: Calendar, timezone: str = "UTC") -> "Window":
        return cls(_USUAL_DAYS[calendar] * DAY, calendar, timezone)

    def __str__(self) -> str:
        return self.calendar or format_window(self.seconds)

    def span(self, now: float) -> Span:
        """Return the minutes that the budget covers at `now`."""
        period = self.period(now)
        return Span(period.start, minute_of(now) + 1) if period else trailing(self.seconds, now)

    def period(self, now: float) -> Span | None:
        """Return the whole calendar period around `now`; weeks start on Monday. None if rolling."""
        if self.calendar is None:
            return None
        zone = ZoneInfo(self.timezone)
        first, following = calendar_days(datetime.fromtimestamp(now, zone).date(), self.calendar)
        return Span(_local_minute(first, 0, zone), _local_minute(following, 0, zone))


class Maintenance(Struct, frozen=True):
    """Time that counts for nothing: one span, or a local time of day on some weekdays."""

    once: Span | None = None
    weekdays: tuple[int, ...] = ()
    """Monday is 0."""
    minute_of_day: int = 0
    minutes: int = 0
    timezone: str = "UTC"

    def spans(self, within: Span) -> Iterator[Span]:
        """Yield every occurrence that may touch `within`."""
        if self.once is not None:
            yield self.once
            return
        zone = ZoneInfo(self.timezone)
        day = datetime.fromtimestamp((within.start - self.minutes) * MINUTE, zone).date()
        while (start := _local_minute(day, self.minute_of_day, zone)) < within.stop:
            if day.weekday() in self.weekdays:
                yield Span(start, start + self.minutes)
            day += timedelta(days=1)


def excluded_spans(maintenance: Iterable[Maintenance], within: Span) -> list[Span]:
    """Return the excluded parts of `within`, in order and without overlap."""
    merged: list[Span] = []
    for span in sorted(span for entry in maintenance for span in entry.spans(within)):
        start, stop = max(span.start, within.start), min(span.stop, within.stop)
        if start >= stop:
            continue
        if merged and start <= merged[-1].stop:
            merged[-1] = Span(merged[-1].start, max(stop, merged[-1].stop))
        else:
            merged.append(Span(start, stop))
    return merged


def in_maintenance(maintenance: tuple[Maintenance, ...], minutes: Ints) -> Mask:
    """Return which of these minutes are excluded."""
    if not maintenance or not len(minutes):
        return np.zeros(len(minutes), dtype=np.bool_)
    spans = excluded_spans(maintenance, Span(int(minutes.min()), int(minutes.max()) + 1))
    edges = np.array(spans, dtype=np.int64).ravel()
    return np.asarray(np.searchsorted(edges, minutes, side="right") % 2 == 1)


def calendar_days(day: date, unit: Unit) -> tuple[date, date]:
    """Return the first day of the period that holds `day`, and of the next. Weeks start on Monday."""
    if months := _MONTHS_IN.get(unit):
        first = date(day.year, (day.month - 1) // months * months + 1, 1)
        return first, (first + timedelta(days=31 * months)).replace(day=1)
    first = day - timedelta(days=day.weekday() if unit == "week" else 0)
    return first, first + timedelta(days=_USUAL_DAYS[unit])


def _local_minute(day: date, minute_of_day: int, zone: ZoneInfo) -> int:
    return minute_of(datetime.combine(day, time(*divmod(minute_of_day, 60)), zone).timestamp())
