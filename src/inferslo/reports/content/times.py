"""Formats a report's times in its time zone."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from inferslo.reports.model import Report
from inferslo.units import format_duration


def epoch(instant: str) -> float:
    return datetime.fromisoformat(instant).timestamp()


class Times:
    def __init__(self, report: Report) -> None:
        self.zone = ZoneInfo(report.period.timezone if report.period else "UTC")
        self._end = report.period.end if report.period else report.at

    def brief(self, instant: str) -> str:
        """Return `1 Mar 12:00`, with the year if it is not the report's."""
        moment = self._local(instant)
        same_year = self._end is not None and self._local(self._end).year == moment.year
        return f"{moment.day} {moment:%b %H:%M}" if same_year else self.full(instant)

    def full(self, instant: str) -> str:
        moment = self._local(instant)
        return f"{moment.day} {moment:%b %Y %H:%M}"

    def between(self, start: str, end: str) -> str:
        """Return `1 Mar 12:00 to 31 Mar 2026 12:00 UTC`, or for whole days, `1 Mar to 30 Mar 2026 UTC`."""
        first, stop = self._local(start), self._local(end)
        if first < stop and first.time() == stop.time() == time():
            last = stop - timedelta(days=1)
            since = f"{first.day} {first:%b}{'' if first.year == last.year else f' {first.year}'} to "
            return f"{since if first < last else ''}{last.day} {last:%b %Y} {self.zone.key}"
        if first.date() == stop.date():
            return f"{self.full(start)} to {stop:%H:%M} {self.zone.key}"
        return f"{self.brief(start)} to {self.full(end)} {self.zone.key}"

    def lasted(self, start: str, end: str | None) -> str:
        return "still open" if end is None else format_duration(epoch(end) - epoch(start))

    def _local(self, instant: str) -> datetime:
        return datetime.fromisoformat(instant).astimezone(self.zone)
