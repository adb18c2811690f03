"""The stretches of time that a report covers, by a time zone's calendar, and the steps of its charts."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from inferslo.slo.windows import Span, Unit, Window, calendar_days, minute_of
from inferslo.units import DAY, HOUR, MINUTE, format_count, parse_duration

MAX_STEPS = 125
YEARS = range(1972, 4001)

_UNITS: tuple[Unit, ...] = ("day", "week", "month", "quarter", "year")
_HOUR, _DAY = HOUR // MINUTE, DAY // MINUTE
_STEP_MINUTES = (1, 2, 5, 10, 15, 30, *(hours * _HOUR for hours in (1, 2, 3, 6, 12, 24)), 7 * _DAY)
_RELATIVE: dict[str, tuple[Unit, bool]] = {
    "today": ("day", False),
    "yesterday": ("day", True),
    **{f"{which}-{unit}": (unit, which == "last") for which in ("this", "last") for unit in _UNITS},
}


@dataclass(frozen=True, slots=True)
class Period:
    name: str
    span: Span
    timezone: str
    unit: Unit | None = None

    @classmethod
    def around(cls, day: date, unit: Unit, timezone: str) -> "Period":
        """Return the day, week, month, quarter or year that holds a day."""
        first, following = calendar_days(day, unit)
        names = {
            "day": _day_name(first),
            "week": f"the week of {_day_name(first)}",
            "month": f"{first:%B %Y}",
            "quarter": f"Q{first.month // 3 + 1} {first.year}",
            "year": str(first.year),
        }
        return cls(names[unit], Span(_wall(first, timezone), _wall(following, timezone)), timezone, unit)

    @classmethod
    def holding(cls, minute: int, unit: Unit, timezone: str) -> "Period":
        return cls.around(_local(minute, timezone).date(), unit, timezone)

    @classmethod
    def between(cls, span: Span, timezone: str) -> "Period":
        start, stop, last = (_local(minute, timezone) for minute in (*span, span.stop - 1))
        if span == (_wall(start.date(), timezone), _wall(stop.date(), timezone)):
            name = " to ".join(dict.fromkeys(map(_day_name, (start, last))))
        else:
            until = "" if start.date() == stop.date() else f"{_day_name(stop)}, "
            name = f"{_day_name(start)}, {start:%H:%M} to {until}{stop:%H:%M}"
        return cls(name, span, timezone)

    @classmethod
    def of_window(cls, window: Window, now: float, timezone: str) -> "Period":
        """A calendar window keeps its own zone."""
        if window.calendar:
            return cls.holding(minute_of(now), window.calendar, window.timezone)
        return cls(f"the last {_length(window.seconds)}", window.span(now), timezone)

    def previous(self) -> "Period":
        """Return the period of the same kind that ends where this one starts."""
        start, stop = self.span
        if self.unit:
            return self.holding(start - 1, self.unit, self.timezone)
        first, following = (_local(minute, self.timezone).date() for minute in self.span)
        if self.span == (_wall(first, self.timezone), _wall(following, self.timezone)):
            earlier = _wall(first - (following - first), self.timezone)  # Days may have 23 or 25 hours.
        else:
            earlier = start - (stop - start)
        return self.between(Span(max(earlier, 0), start), self.timezone)


def named_period(text: str, now: float, timezone: str) -> Period:
    """Read `2026-11`, `last-week`, `7d` and the like. Raises ValueError."""
    word = re.sub(r"[\s_]+", "-", text.strip().lower())
    if word in _RELATIVE:
        unit, earlier = _RELATIVE[word]
        present = Period.holding(minute_of(now), unit, timezone)
        return present.previous() if earlier else present
    if found := re.fullmatch(r"(\d{4})(?:-?q(\d)|-?w(\d\d?)|-(\d\d?)(?:-(\d\d?))?)?", word):
        year = int(found[1])
        quarter, week, month, day = (int(part) if part else None for part in found.groups()[1:])
        if year not in YEARS:
            raise ValueError(text)
        if quarter is not None:
            return Period.around(date(year, quarter * 3, 1), "quarter", timezone)
        if week is not None:
            return Period.around(date.fromisocalendar(year, week, 1), "week", timezone)
        if month is not None and day is not None:
            period = Period.around(date(year, month, day), "day", timezone)
            if period.span.start == period.span.stop:  # A zone that crosses the date line skips a day.
                raise ValueError(text)
            return period
        if month is not None:
            return Period.around(date(year, month, 1), "month", timezone)
        return Period.around(date(year, 1, 1), "year", timezone)
    seconds = parse_duration(text)
    if seconds % MINUTE or not MINUTE <= seconds < now - DAY:
        raise ValueError(text)
    # The minute that starts at `now` holds nothing yet, and would take the place of a whole one.
    return Period(
        f"the last {_length(int(seconds))}", Span(minute_of(now - seconds), -minute_of(-now)), timezone
    )


def step_minutes(span: Span, least: int = 1) -> int:
    """Return the shortest round step of which a chart of the span has at most MAX_STEPS."""
    needed = max((span.stop - span.start) / (MAX_STEPS - 1), least)
    weeks = -int(-needed // _STEP_MINUTES[-1])
    return next((step for step in _STEP_MINUTES if step >= needed), weeks * _STEP_MINUTES[-1])


def step_edges(span: Span, minutes: int, timezone: str) -> list[int]:
    """Cut a span where the local clock shows a multiple of `minutes`. Both its ends are included."""
    start, last = _local(span.start, timezone), _local(span.stop, timezone).date()
    if minutes <= _HOUR:
        inner = list(range(span.start - start.minute % minutes, span.stop, minutes))
    else:
        days = max(minutes // _DAY, 1)
        first = start.date() - timedelta(days=start.weekday() if days > 1 else 0)
        inner = [
            _wall(first + timedelta(days=day), timezone, minute // _HOUR)
            for day in range(0, (last - first).days + 1, days)
            for minute in range(0, _DAY, minutes)
        ]
    return sorted({*span, *(edge for edge in inner if span.start < edge < span.stop)})


def _local(minute: int, timezone: str) -> datetime:
    return datetime.fromtimestamp(minute * MINUTE, ZoneInfo(timezone))


def _wall(day: date, timezone: str, hour: int = 0) -> int:
    return minute_of(datetime.combine(day, time(hour), ZoneInfo(timezone)).timestamp())


def _day_name(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _length(seconds: int) -> str:
    for noun, size, least in (("day", DAY, 2 * DAY), ("hour", HOUR, HOUR)):
        if seconds >= least and seconds % size == 0:
            return format_count(seconds // size, noun).removeprefix("1 ")
    return format_count(seconds // MINUTE, "minute").removeprefix("1 ")
