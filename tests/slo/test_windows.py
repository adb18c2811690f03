from datetime import datetime

import pytest

from inferslo.slo.windows import Maintenance, Span, Window, excluded_spans, minute_of


def at(text):
    return datetime.fromisoformat(text).timestamp()


def span(start, stop):
    return Span(minute_of(at(start)), minute_of(at(stop)))


def test_a_rolling_window_starts_on_a_whole_minute():
    assert Window(3600).span(at("2026-03-01T12:00:45Z")) == span("2026-03-01T11:00Z", "2026-03-01T12:01Z")


@pytest.mark.parametrize(
    ("calendar", "zone", "now", "start", "stop"),
    [
        ("month", "UTC", "2026-12-31T23:59:59Z", "2026-12-01T00:00Z", "2027-01-01T00:00Z"),
        ("month", "Europe/Berlin", "2026-03-31T21:59Z", "2026-03-01T00:00+01:00", "2026-04-01T00:00+02:00"),
        ("month", "Europe/Berlin", "2026-03-31T22:00Z", "2026-04-01T00:00+02:00", "2026-05-01T00:00+02:00"),
        ("week", "America/New_York", "2026-03-08T20:00Z", "2026-03-02T00:00-05:00", "2026-03-09T00:00-04:00"),
        (
            "quarter",
            "Asia/Kathmandu",
            "2026-11-15T00:00Z",
            "2026-10-01T00:00+05:45",
            "2027-01-01T00:00+05:45",
        ),
        ("day", "America/Santiago", "2026-09-06T15:00Z", "2026-09-06T01:00-03:00", "2026-09-07T00:00-03:00"),
    ],
)
def test_calendar_periods_follow_local_midnight(calendar, zone, now, start, stop):
    assert Window.of_calendar(calendar, zone).period(at(now)) == span(start, stop)


def test_weekly_maintenance_keeps_its_local_time_across_daylight_saving():
    sunday_night = Maintenance(weekdays=(6,), minute_of_day=23 * 60, minutes=120, timezone="Europe/Berlin")
    assert excluded_spans([sunday_night], span("2026-03-22T23:30Z", "2026-04-01T00:00Z")) == [
        span("2026-03-22T23:30Z", "2026-03-23T01:00+01:00"),
        span("2026-03-29T23:00+02:00", "2026-03-30T01:00+02:00"),
    ]


def test_overlapping_maintenance_is_excluded_once():
    entries = [Maintenance(Span(10, 30)), Maintenance(Span(20, 25)), Maintenance(Span(28, 50))]
    assert excluded_spans(entries, Span(0, 40)) == [Span(10, 40)]
