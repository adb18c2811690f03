"""The page for traffic that stops, on simulated services."""

import numpy as np
import pytest

from inferslo.slo.health import HealthPolicy
from inferslo.slo.windows import Maintenance, Span
from tests.support.rhythms import ONLY_STOPPED, always, arrivals, at, nightly, office, silence_pages
from tests.support.scenarios import ONSET, Traffic, availability, spans, traffic
from tests.support.watching import Watcher

PAGE = [("traffic_stopped", "page", None)]


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def outage(rates, start, minutes, random):
    """Return the pages from `start` on, counted from then."""
    rates[start : start + minutes] = 0
    pages = silence_pages(arrivals(rates[: start + minutes + 30], random))
    return [(first - start, last - start) for first, last in pages if first >= start]


@pytest.mark.parametrize(("rate", "by"), [(100, 3), (10, 4), (5, 5), (3, 10)])
@pytest.mark.parametrize("start", [120, at(3, 11), at(15, 11)])
def test_steady_traffic_that_stops_pages_until_it_returns(random, rate, by, start):
    [(first, last)] = outage(always(19, rate), start, at(3, 0), random)
    assert first <= by
    assert at(3, 0) < last <= at(3, 0, 10)


@pytest.mark.parametrize("after_hours", [0, 0.3])
@pytest.mark.parametrize("start", [at(3, 10), at(4, 15), at(7, 11)])
def test_an_office_service_pages_during_the_working_day(random, start, after_hours):
    assert outage(office(9, random, after_hours=after_hours), start, 30, random) == [(3, 31)]


def test_an_office_service_that_died_overnight_pages_once_its_week_is_known(random):
    [(first, last)] = outage(office(10, random), at(8, 3), at(0, 10), random)
    assert at(0, 7) < first <= at(0, 8) < at(0, 10) < last


@pytest.mark.parametrize("settings", [{}, {"first_day": 4}, {"after_hours": 1}, {"clocks_change_on": 9}])
def test_closing_time_and_weekends_page_no_one_after_the_first_day(random, settings):
    pages = silence_pages(arrivals(office(21, random, **settings), random))
    assert [first for first, _ in pages if first > at(1, 0)] == []


def test_closing_early_on_fridays_pages_only_in_the_first_week(random):
    rates = office(21, random)
    for friday in (4, 11, 18):
        rates[at(friday, 13) : at(friday, 18)] = 0
    assert [first for first, _ in silence_pages(arrivals(rates, random))][1:] == [at(4, 13, 3)]


@pytest.mark.parametrize("trickle", [0, 0.5])
def test_a_nightly_job_ends_quietly_however_long_it_takes(random, trickle):
    pages = silence_pages(arrivals(nightly(21, random) + trickle, random))
    assert [first for first, _ in pages if first > at(1, 0)] == []


def test_a_first_job_ends_quietly_where_the_agent_has_seen_the_service_idle():
    watcher = Watcher(availability(), health=ONLY_STOPPED)
    watcher.look(300)
    watcher.run(120, 0, 500)
    watcher.run(30, 0, 0)
    assert watcher.alerts == {}


@pytest.mark.parametrize(("rate", "clump"), [(1 / 6, 1), (1, 1), (2, 1), (5, 1), (10, 10), (30, 10)])
def test_sparse_and_clumped_traffic_is_no_outage(random, rate, clump):
    assert silence_pages(arrivals(always(14, rate, swing=0.5), random, clump)) == []


def test_an_outage_at_the_same_time_yesterday_does_not_excuse_todays(random):
    rates = always(6, 100)
    rates[at(3, 11) : at(3, 12)] = 0
    assert outage(rates, at(4, 11), 30, random) == [(3, 31)]


def test_maintenance_is_no_outage_until_it_overruns():
    objective = availability(maintenance=(Maintenance(once=Span(ONSET + 120, ONSET + 180)),))
    assert silence_pages(np.repeat([100, 0, 100], [120, 60, 30]), objective) == []
    assert silence_pages(np.repeat([100, 0, 100], [120, 90, 30]), objective) == [(183, 211)]


def test_a_test_request_does_not_end_the_page_and_a_crash_loop_pages_again():
    requests = np.repeat([100, 0, 1, 0, 100, 0, 100], [60, 20, 1, 19, 2, 18, 5])
    assert silence_pages(requests) == [(63, 101), (107, 121)]


def test_the_page_stands_for_the_no_data_ticket():
    [alert] = traffic((60, 100, 0), (600, 0, 0), before=1).alerts(availability(), HealthPolicy())
    assert (alert.key.kind, spans([alert])) == ("traffic_stopped", [(3, np.inf)])
    assert alert.summary.endswith("The silence is in no budget")


def test_a_longer_wait_for_no_data_delays_the_page_too():
    health = HealthPolicy(no_data_after_seconds=1800)
    assert spans(traffic((60, 100, 0), (60, 0, 0), before=1).alerts(availability(), health)) == [(30, np.inf)]


def test_a_writer_that_flushes_every_five_minutes_pages_only_when_it_stops():
    watcher = Watcher(availability(), health=ONLY_STOPPED)
    for minute in range(1, 121):
        watcher.look(minute)
        for earlier in range(minute - 5, minute) if minute % 5 == 0 else ():
            watcher.see(0, 100, at=earlier)
    assert watcher.alerts == {}
    assert watcher.run(7, 0, 0) == PAGE


@pytest.mark.parametrize(("ended_ago", "expected"), [(10, PAGE), (180, [])])
def test_a_log_that_ended_long_before_the_start_pages_no_one(ended_ago, expected):
    watcher = Watcher(availability(), health=ONLY_STOPPED, at=ended_ago).load(
        traffic((120, 100, 0), before=1)
    )
    assert watcher.run(2, 0, 0) == []
    assert watcher.run(10, 0, 0) == expected


def test_replay_equals_the_live_evaluator_over_days(random):
    rates = office(4, random, rate=8, after_hours=0.05)
    for start in random.integers(0, len(rates), 12):
        rates[start : start + random.integers(2, 60)] = 0
    requests = arrivals(rates, random)[at(0, 10) :]
    watcher = Watcher(health=ONLY_STOPPED, at=int(np.argmax(requests > 0)))
    for count in requests[watcher.at :]:
        watcher.run(1, 0, count)
    assert watcher.spans() == silence_pages(requests) != []


@pytest.mark.parametrize("rhythm", [office, nightly])
def test_a_logs_first_closing_time_is_no_outage_in_hindsight(random, rhythm):
    rates = rhythm(7, random)
    rates[at(0, 11) : at(0, 11, 30)] = 0
    requests = arrivals(rates, random)
    alerts = Traffic(ONSET + np.arange(len(rates)), 0 * requests, requests).alerts(
        availability(), ONLY_STOPPED
    )
    assert spans(alerts) == ([(at(0, 11, 3), at(0, 11, 31))] if rhythm is office else [])
