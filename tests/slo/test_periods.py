from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from inferslo.slo.gaps import gaps_in
from inferslo.slo.periods import MAX_STEPS, Period, named_period, step_edges, step_minutes
from inferslo.slo.windows import Span
from inferslo.units import rfc3339

NOW = datetime.fromisoformat("2027-01-01T03:00:00Z").timestamp()


def edges(period):
    return tuple(rfc3339(minute * 60)[:16] for minute in period.span)


@pytest.mark.parametrize(
    ("text", "zone", "name", "start", "end"),
    [
        ("2026-11", "America/New_York", "November 2026", "2026-11-01T04:00", "2026-12-01T05:00"),
        ("2026-03-29", "Europe/Berlin", "29 March 2026", "2026-03-28T23:00", "2026-03-29T22:00"),
        ("2026-10-25", "Europe/Berlin", "25 October 2026", "2026-10-24T22:00", "2026-10-25T23:00"),
        ("2026-09-06", "America/Santiago", "6 September 2026", "2026-09-06T04:00", "2026-09-07T03:00"),
        ("2026-10-04", "Australia/Lord_Howe", "4 October 2026", "2026-10-03T13:30", "2026-10-04T13:00"),
        ("2026-Q4", "Asia/Kolkata", "Q4 2026", "2026-09-30T18:30", "2026-12-31T18:30"),
        ("2026-w01", "UTC", "the week of 29 December 2025", "2025-12-29T00:00", "2026-01-05T00:00"),
        ("2024", "Asia/Kathmandu", "2024", "2023-12-31T18:15", "2024-12-31T18:15"),
        ("2024-02", "UTC", "February 2024", "2024-02-01T00:00", "2024-03-01T00:00"),
        ("last-month", "UTC", "December 2026", "2026-12-01T00:00", "2027-01-01T00:00"),
        ("Last month", "America/Chicago", "November 2026", "2026-11-01T05:00", "2026-12-01T06:00"),
        ("yesterday", "America/Chicago", "30 December 2026", "2026-12-30T06:00", "2026-12-31T06:00"),
        ("7d", "Asia/Tokyo", "the last 7 days", "2026-12-25T03:00", "2027-01-01T03:00"),
        ("1h", "UTC", "the last hour", "2027-01-01T02:00", "2027-01-01T03:00"),
    ],
)
def test_a_period_has_its_local_edges(text, zone, name, start, end):
    period = named_period(text, NOW, zone)
    assert (period.name, *edges(period)) == (name, start, end)


@pytest.mark.parametrize(
    "text", ["2026-13", "2026-Q5", "2026-Q0", "2025-W53", "2026-02-30", "0001", "soon", "30", "5s", "99999d"]
)
def test_what_is_no_period_is_refused(text):
    with pytest.raises(ValueError):
        named_period(text, NOW, "UTC")


def test_the_period_before_is_of_the_same_kind():
    assert named_period("2026-03", NOW, "UTC").previous().name == "February 2026"
    assert named_period("2026-Q1", NOW, "UTC").previous().name == "Q4 2025"
    first, last = (named_period(day, NOW, "Europe/Berlin").span for day in ("2026-03-30", "2026-04-01"))
    before = Period.between(Span(first.start, last.stop), "Europe/Berlin").previous()
    assert (before.name, edges(before)[0]) == ("27 March 2026 to 29 March 2026", "2026-03-26T23:00")


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Santiago"])
@pytest.mark.parametrize("minutes", [1, 10, 120, 1440, 7 * 1440, 31 * 1440, 92 * 1440, 400 * 1440, 10**7])
def test_steps_cover_any_span_on_the_local_clock(zone, minutes):
    stop = int(datetime.fromisoformat("2026-10-27T10:07:00Z").timestamp()) // 60
    span = Span(stop - minutes, stop)
    step = step_minutes(span)
    cuts = step_edges(span, step, zone)
    assert (cuts[0], cuts[-1]) == span
    assert all(a < b for a, b in pairwise(cuts))
    assert min(minutes, 40) <= len(cuts) - 1 <= MAX_STEPS
    assert all(datetime.fromtimestamp(cut * 60, ZoneInfo(zone)).minute % step == 0 for cut in cuts[1:-1])


def gaps(counts):
    heard = np.flatnonzero(counts)
    return gaps_in(Span(0, len(counts)), heard, counts[heard], 1, np.zeros(len(counts), dtype=bool))


@pytest.mark.parametrize("per_minute", [0.02, 0.5, 100])
def test_random_traffic_has_no_gap_until_it_stops(per_minute):
    counts = np.random.default_rng(1).poisson(per_minute, 30 * 1440)
    assert gaps(counts) == []
    counts[10_000:12_000] = 0
    (gap,) = gaps(counts)
    assert gap.start <= 10_000 < 12_000 <= gap.stop


def test_nights_weekends_and_schedules_are_no_gaps():
    minute = np.arange(28 * 1440)
    office = 20 * ((minute % 1440 // 60 >= 9) & (minute % 1440 // 60 < 17) & (minute // 1440 % 7 < 5))
    assert gaps(office) == []
    office[1440 + 12 * 60 : 1440 + 13 * 60] = 0
    assert gaps(office) == [(2160, 2220)]
    hourly = 500 * (minute % 60 == 0)
    assert gaps(hourly) == []
    hourly[600:800] = 0
    assert gaps(hourly) == [(541, 840)]
