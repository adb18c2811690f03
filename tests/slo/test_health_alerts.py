"""The alerts that say the agent cannot see the service: no data, and rejected lines."""

import numpy as np
import pytest

from inferslo.slo.health import HealthPolicy
from inferslo.slo.replay import replay
from inferslo.slo.windows import Maintenance, Span
from tests.support.scenarios import (
    DAY_MINUTES,
    MONTH_MINUTES,
    ONSET,
    SPARSE,
    availability,
    latency,
    spans,
    traffic,
)
from tests.support.watching import Watcher

HEALTH = HealthPolicy(stopped_severity=None)
SILENT = [("no_data", "ticket", None)]


def test_no_request_since_the_start_is_one_alert_until_one_arrives():
    watcher = Watcher(availability(), latency(), health=HEALTH)
    assert watcher.look(9.9) == []
    assert watcher.look(10) == watcher.look(100 * DAY_MINUTES) == SILENT
    assert watcher.see(0, 1).look() == []


def test_traffic_that_stops_is_one_alert_however_long_and_across_a_restart():
    watcher = Watcher(availability(), latency(), health=HEALTH)
    watcher.run(5, 0, 100)
    watcher.run(30, 0, 0)
    assert watcher.look(MONTH_MINUTES) == SILENT
    assert watcher.spans("ticket") == [(15, np.inf)]
    assert Watcher(availability(), health=HEALTH, still_open=watcher.episodes.open.values()).look() == SILENT


def test_time_that_the_agent_was_down_is_no_silence():
    watcher = Watcher(availability(), health=HEALTH, at=300).load(traffic((60, 100, 0), before=1))
    assert watcher.look(309) == []
    assert watcher.look(310) == SILENT


def test_the_wait_and_the_severity_can_be_set():
    health = HealthPolicy(no_data_severity="page", no_data_after_seconds=120, stopped_severity=None)
    [alert] = traffic((60, 1, 0), (60, 0, 0)).alerts(availability(), health)
    assert (alert.key.severity, spans([alert])) == ("page", [(62, np.inf)])


@pytest.mark.parametrize("rate", [SPARSE, 1])
def test_sparse_traffic_is_no_silence_until_it_stops(rate):
    for seed in range(3):
        stops = traffic((10 * DAY_MINUTES, rate, 0), (DAY_MINUTES, 0, 0), seed=seed, before=1)
        [(start, _)] = spans(stops.alerts(availability(), HEALTH))
        assert 0 < start <= 25 / rate


def test_scheduled_bursts_soon_stop_being_silences():
    bursts = traffic(*[(1, 500, 0), (59, 0, 0)] * 48)
    assert len(bursts.alerts(availability(), HEALTH)) <= 3


def test_an_objective_that_judges_nothing_is_named_only_while_requests_flow():
    busy, idle = availability(), latency(match=(("route", ("/chat",)),))
    watcher = Watcher(busy, idle, health=HEALTH)
    assert watcher.run(15, 0, 100, judged_by=[busy]) == [("no_data", "ticket", "latency")]
    [alert] = watcher.episodes.open.values()
    assert "none fits its `match`, or none succeeded with its latency logged" in alert.summary
    assert watcher.run(15, 0, 0) == SILENT


def test_an_outage_of_the_log_is_not_held_against_an_objective():
    busy, rare = availability(), latency()
    watcher = Watcher(busy, rare, health=HEALTH)
    watcher.run(5, 0, 100)
    watcher.run(2, 0, 100, judged_by=[busy])
    watcher.run(60, 0, 0)
    watcher.run(3, 0, 100, judged_by=[busy])
    assert [key.objective for key, _ in watcher.alerts] == [None]


def test_probes_need_no_real_traffic_and_real_traffic_does_not_hide_their_silence():
    probed = availability(synthetic=True)
    watcher = Watcher(probed, health=HEALTH, at=30)
    watcher.watch.add(probed.name, traffic((30, 20, 0)).counts(), watcher.now)
    assert watcher.look(39) == []
    assert watcher.run(15, 0, 100, judged_by=[]) == [("no_data", "ticket", "availability")]


def test_silence_during_maintenance_does_not_count():
    objective = availability(maintenance=(Maintenance(once=Span(ONSET + 4, ONSET + 64)),))
    stops = traffic((60, 100, 0), (120, 0, 0), before=1)
    assert spans(stops.alerts(objective, HEALTH)) == [(70, np.inf)]


def rejections(lines):
    health = HealthPolicy(no_data_severity=None, stopped_severity=None)
    return replay([], {}, health, lines.minute, lines.total - lines.bad, lines.bad, lines.end)


@pytest.mark.parametrize("rate", [SPARSE, 1, 100])
def test_one_stray_line_raises_nothing(rate):
    assert rejections(traffic((1, 1, 1), (20, 0, 0), (600, rate, 0), (1, 1, 1), (600, rate, 0))) == []


@pytest.mark.parametrize(("rate", "by", "clears_within"), [(100, 1, 10), (1, 5, 60), (SPARSE, 30, 60)])
@pytest.mark.parametrize("history", [0, DAY_MINUTES])
def test_rejecting_everything_is_one_alert(rate, by, clears_within, history):
    [(start, end)] = spans(rejections(traffic((history, rate, 0), (600, rate, 1), (600, rate, 0), before=1)))
    assert start <= by
    assert 600 < end <= 600 + clears_within


@pytest.mark.parametrize("rate", [5, 100])
def test_a_share_that_hovers_at_the_limit_does_not_flap(rate):
    for seed in range(5):
        assert len(rejections(traffic((DAY_MINUTES, rate, 0.05), seed=seed))) == 1


def test_a_share_within_the_limit_raises_nothing_and_one_above_it_gives_counts():
    assert rejections(traffic((600, 100, 0.05))) == []
    [alert] = rejections(traffic((600, 100, 0.06)))
    assert alert.summary.startswith("6 of 100 log lines (6%) could not be read in the last 10 minutes")
