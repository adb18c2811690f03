from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferslo.reports.content import trends
from inferslo.reports.content.chart import Chart, Line, number_axis, time_axis
from inferslo.reports.html import plot, render_html
from inferslo.units import DAY, HOUR
from tests.support.reports import full_report, steps
from tests.support.traffic import NOON

BERLIN = ZoneInfo("Europe/Berlin")


def latency_chart(p95s):
    return next(trends.latency_charts(full_report(steps=steps(p95s))))


def test_a_step_without_requests_breaks_the_line_and_a_lone_point_is_a_dot():
    chart = latency_chart([1.5, 3, None, 3, None])
    stroke = plot.stroke(chart, chart.lines[0])
    assert (stroke.path, stroke.dots) == ("M100,500 300,0", "M700,0h.01")


@pytest.mark.parametrize("p95s", [[], [None], [2.0], [0.0], [None, None]], ids=str)
def test_there_is_a_latency_chart_however_little_data_there_is(p95s):
    page = render_html(full_report(steps=steps(p95s)))
    assert 'role="img" aria-label="Latency:' in page
    assert "limit 3 s" in page
    assert ("No data" in page) == all(p95 is None for p95 in p95s)


def test_a_spike_does_not_flatten_the_limit():
    assert not latency_chart([2, 2, 9]).y.log
    axis = latency_chart([2, 2, 300]).y
    assert axis.log
    assert axis.place(3) > 0.1


def test_the_minute_that_is_still_filling_is_not_drawn_as_a_fall_in_traffic():
    chart = next(trends.requests_chart(full_report(steps=steps([1, 1, None], seconds=60))))
    assert [rate for _, rate in chart.lines[0].points] == [80, 80]


def test_incidents_are_shaded_once_and_never_too_thinly_to_see():
    axis = number_axis([100], str)
    spans = [(-9, -5), (10, 30), (20, 40), (50, 50.01), (90, float("inf"))]
    bands = plot.bands(Chart("", "", axis, axis, [Line("", [])], incidents=spans))
    assert [band[:2] for band in bands] == [("10%", "30%"), ("50%", "0.5%"), ("90%", "10%")]


@given(st.lists(st.floats(-1e12, 1e12).map(lambda value: round(value, 9))), st.booleans())
def test_a_number_axis_holds_its_values_with_few_ticks(values, log):
    axis = number_axis(values, str, log=log)
    held = [value for value in values if value > 0 or not axis.log]
    slack = (axis.high - axis.low) * 1e-6
    assert all(axis.low - slack <= value <= axis.high + slack for value in held)
    assert 2 <= len(axis.ticks) <= 6


@given(st.floats(0, 400 * DAY), st.floats(0, 800 * DAY))
def test_a_time_axis_has_labels_that_fit_a_phone(offset, seconds):
    axis = time_axis(NOON + offset, NOON + offset + seconds, BERLIN)
    assert 1 <= len(axis.ticks) <= 6


def test_ticks_stay_on_local_midnights_across_daylight_saving():
    start = datetime(2026, 3, 27, tzinfo=BERLIN).timestamp()
    ticks = time_axis(start, start + 4 * DAY, BERLIN).ticks
    assert [tick.label for tick in ticks] == ["27 Mar", "28 Mar", "29 Mar", "30 Mar", "31 Mar"]
    assert ticks[3].at - ticks[2].at == 23 * HOUR
