"""Parses the time range of a report, from the command's flags or a URL's query."""

from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from msgspec import Struct

from inferslo.errors import UsageError
from inferslo.slo.periods import YEARS, Period, named_period
from inferslo.slo.windows import Span, minute_of
from inferslo.units import DAY, MINUTE

_CENTURY_SECONDS = 36_525 * DAY
_EXAMPLE_TIME = "2026-03-01T12:00:00Z"
_EXAMPLE_PERIODS = "2026-11, 2026-Q4, 2026-W48, 2026-11-03, last-month, yesterday or 7d"


class TimeArguments(Struct, frozen=True):
    """The time arguments, as the user typed them. The methods raise UsageError."""

    period: str | None = None
    start: str | None = None
    end: str | None = None
    at: str | None = None
    dashes: str = ""
    """What errors put before a name: `--` on the command line."""

    def instant(self, timezone: str) -> float | None:
        """Return `at` in epoch seconds, if it was given."""
        if not self.at:
            return None
        try:
            return _parse_time(self.at, timezone)
        except ValueError:
            raise self._error(
                "at", self.at, f"this is not a time; write one such as {_EXAMPLE_TIME}"
            ) from None

    def chosen(self, now: float, timezone: str) -> Period | None:
        """Return the period, if one was asked for. `at` takes the place of `now`."""
        now = self.instant(timezone) or now
        if self.period and (self.start or self.end):
            both = f"{self.dashes}from and {self.dashes}to"
            raise self._error("period", self.period, f"give this or {both}, not both")
        if self.period:
            try:
                period = named_period(self.period, now, timezone)
            except ValueError:
                problem = f"this is not a period; write one such as {_EXAMPLE_PERIODS}"
                raise self._error("period", self.period, problem) from None
            self._check_start("period", self.period, period.span.start, now)
            return period
        if self.start:
            return self._between(self.start, now, timezone)
        if self.end:
            problem = f"add {self.dashes}from, or use {self.dashes}at to end the objectives' windows there"
            raise self._error("to", self.end, problem)
        return None

    def _between(self, first: str, now: float, timezone: str) -> Period:
        start = self._parse_bound("from", first, now, timezone).start
        self._check_start("from", first, start, now)
        stop = self._parse_bound("to", self.end, now, timezone).stop if self.end else minute_of(now) + 1
        if stop <= start:
            raise self._error("to", self.end or "", f"it must be at least a minute after {self.dashes}from")
        period = Period.between(Span(start, stop), timezone)
        month = Period.holding(start, "month", timezone)
        return month if month.span == period.span else period

    def _parse_bound(self, name: str, text: str, now: float, timezone: str) -> Span:
        """Parse `from` or `to`. A day or month is included whole; a duration means that long ago."""
        with suppress(ValueError):
            period = named_period(text, now, timezone)
            return period.span if period.unit else Span(period.span.start, period.span.start)
        try:
            minute = minute_of(now if text.strip().lower() == "now" else _parse_time(text, timezone))
        except ValueError:
            problem = f"this is not a time; write one such as 2026-03-01, {_EXAMPLE_TIME}, yesterday or 6h"
            raise self._error(name, text, problem) from None
        return Span(minute, minute)

    def _check_start(self, name: str, text: str, minute: int, now: float) -> None:
        limit = f"{self.dashes}at" if self.at else "now"
        if minute * MINUTE > now:
            raise self._error(name, text, f"this starts later than {limit}; choose an earlier one")
        if minute * MINUTE < now - _CENTURY_SECONDS:
            raise self._error(name, text, f"this starts over 100 years before {limit}; choose a later one")

    def _error(self, name: str, text: str, problem: str) -> UsageError:
        return UsageError(f"{self.dashes}{name} {text[:100]}: {problem}")


def _parse_time(text: str, timezone: str) -> float:
    text = text.strip()
    try:
        if text.replace(".", "", 1).isdigit() and len(text) > len("20260301"):
            moment = datetime.fromtimestamp(float(text), UTC)
        else:
            moment = datetime.fromisoformat(text.upper())
    except (OverflowError, OSError):
        raise ValueError(text) from None
    if moment.year not in YEARS:
        raise ValueError(text)
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp()
