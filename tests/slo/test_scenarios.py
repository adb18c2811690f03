"""What each policy does in the situations that docs/evidence.md lists, and around them."""

import numpy as np
import pytest

from tests.support.scenarios import (
    DAY_MINUTES,
    MONTH_MINUTES,
    ONSET,
    SCENARIOS,
    SPARSE,
    availability,
    latency,
    traffic,
)
from tests.support.watching import Watcher

BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}
BUSY_INCIDENTS = [each for each in SCENARIOS if each.pages_by and each.rate == 100]
HEALTHY = [(availability(), 0.0005), (latency(), 0.025)]


def each_of(scenarios):
    return pytest.mark.parametrize("scenario", scenarios, ids=lambda scenario: scenario.name)


def assert_paged_in_time(scenario, pages):
    if scenario.pages_by is None:
        assert pages == []
        return
    [(start, end)] = pages
    assert 0 < start <= scenario.pages_by
    assert scenario.minutes <= end <= scenario.minutes + (scenario.clears_within or 120)


@each_of([each for each in SCENARIOS if not each.random])
def test_workbook(scenario):
    pages = scenario.traffic().episodes(scenario.objective("workbook"))
    assert pages == ([scenario.workbook] if scenario.workbook else [])


@pytest.mark.parametrize(
    ("name", "least", "most"), [("1 a minute, 0.05% fail", 18, 24), ("1 a minute, 2.5% slow", 0, 1)]
)
def test_workbook_pages_a_month_on_a_healthy_service(name, least, most):
    scenario = BY_NAME[name]
    pages = [len(scenario.traffic(seed).episodes(scenario.objective("workbook"))) for seed in range(12)]
    assert least <= np.mean(pages) <= most


@each_of(SCENARIOS)
@pytest.mark.parametrize("history", [DAY_MINUTES, 0])
def test_auto_on_even_traffic(scenario, history):
    assert_paged_in_time(scenario, scenario.traffic(history=history).episodes(scenario.objective()))


@each_of([*BUSY_INCIDENTS, BY_NAME["10 an hour, one fails"]])
@pytest.mark.parametrize("history", [DAY_MINUTES, 0])
def test_auto_on_random_traffic(scenario, history):
    for seed in range(15):
        assert_paged_in_time(scenario, scenario.traffic(seed, history).episodes(scenario.objective()))


@pytest.mark.parametrize("history", [DAY_MINUTES, 0])
def test_a_sparse_outage_at_random_pages_once_and_nearly_always_in_time(history):
    # In 2% of such outages, the third request has not arrived after 45 minutes.
    scenario = BY_NAME["10 an hour, all fail"]
    pages = [scenario.traffic(seed, history).episodes(scenario.objective()) for seed in range(100)]
    assert {len(each) for each in pages} == {1}
    assert sum(each[0][0] <= scenario.pages_by for each in pages) >= 95


@each_of(BUSY_INCIDENTS)
@pytest.mark.parametrize("offset", [0.25, 0.75])
def test_auto_between_whole_minutes(scenario, offset):
    minutes, random = min(scenario.minutes, scenario.pages_by + 10), np.random.default_rng(1)
    watcher = Watcher(scenario.objective()).load(traffic((DAY_MINUTES, 100, 0), before=1))
    for quarter in range((minutes + 30) * 4):
        total = random.poisson(25)
        share = scenario.share if offset <= quarter / 4 < minutes + offset else 0
        watcher.see(random.binomial(total, share), total).look((quarter + 1) / 4)
    [(start, end)] = watcher.spans()
    assert 0 < start - offset <= scenario.pages_by
    assert 0 < end - offset - minutes <= (scenario.clears_within or 25)


@pytest.mark.parametrize(("objective", "share"), HEALTHY)
@pytest.mark.parametrize("rate", [SPARSE, 1, 2, 5, 10, 30, 100])
def test_auto_raises_nothing_in_a_healthy_month(objective, share, rate):
    for seed in range(3):
        assert traffic((MONTH_MINUTES, rate, share), seed=seed).alerts(objective) == []


@pytest.mark.parametrize("objective", [availability(), latency()])
def test_a_fresh_agent_pages_when_its_first_twenty_requests_are_bad(objective):
    assert Watcher(objective).see(20, 20).look(0.1) == [("burn", "page", objective.name)]


@pytest.mark.parametrize(("objective", "bad"), [(availability(), 1), (latency(), 3), (latency(0.9999), 3)])
def test_a_cold_start_raises_nothing(objective, bad):
    watcher = Watcher(objective)
    watcher.see(bad, bad).look(0.1)
    watcher.run(30, 0, 10)
    assert watcher.alerts == {}


@pytest.mark.parametrize(
    ("objective", "rate", "share"),
    [
        (availability(), 1 / 120, 1),
        (latency(), 1 / 120, 1),
        (availability(), SPARSE, 1),
        (availability(), 100, 0.0062),
        (availability(), 100, 0.0144),
        (latency(), 2, 0.16),
        (latency(), 100, 0.151),
    ],
)
def test_a_sparse_or_hovering_incident_is_one_page(objective, rate, share):
    for seed in (None, *range(5)):
        incident = traffic((DAY_MINUTES, rate, 0), (4 * DAY_MINUTES, rate, share), seed=seed, before=1)
        assert [end for _, end in incident.episodes(objective)] == [np.inf]


@pytest.mark.parametrize(("objective", "share"), HEALTHY)
@pytest.mark.parametrize(("rate", "minutes"), [(2, 180), (10, 10), (100, 10), (100, 900)])
def test_nothing_more_is_raised_as_an_outage_leaves_the_windows(objective, share, rate, minutes):
    for seed in range(5):
        after = (4 * DAY_MINUTES, rate, share)
        outage = traffic((DAY_MINUTES, rate, share), (minutes, rate, 1), after, seed=seed, before=1)
        [page] = [
            alert for alert in outage.alerts(objective) if (alert.ended_at or np.inf) / 60 > ONSET + minutes
        ]
        assert page.key.severity == "page"
        assert page.ended_at / 60 <= ONSET + minutes + 15


def test_a_second_incident_pages_as_quickly_as_the_first():
    calm, incident = (60, 100, 0), (10, 100, 0.15)
    twice = traffic((DAY_MINUTES, 100, 0), (10, 100, 1), calm, incident, calm, before=1)
    assert twice.episodes(availability()) == [(1, 14), (73, 84)]


@pytest.mark.parametrize(("rate", "minutes", "hours"), [(100, 10, 2), (20, 1, 2), (1 / 120, 600, 24)])
def test_a_page_ends_when_traffic_has_stopped(rate, minutes, hours):
    [(_, end)] = traffic((minutes, rate, 1), (3 * DAY_MINUTES, 0, 0)).episodes(availability())
    assert minutes + 60 < end <= minutes + hours * 60


def test_a_slow_burn_is_one_ticket_that_a_page_takes_over():
    slow = (2 * DAY_MINUTES, 100, 0.002)
    worsens = traffic((DAY_MINUTES, 100, 0), slow, (30, 100, 1), (DAY_MINUTES, 100, 0), seed=1, before=1)
    [(_, ticket_end)] = worsens.episodes(availability(), "ticket")
    assert worsens.episodes(availability()) == [(ticket_end, 2 * DAY_MINUTES + 34)]


def test_a_ticket_ends_after_the_slow_burn_does():
    passes = traffic((DAY_MINUTES, 100, 0.003), (DAY_MINUTES, 100, 0.0005), seed=1)
    [(_, end)] = passes.episodes(availability(), "ticket")
    assert DAY_MINUTES < end < DAY_MINUTES + 6 * 60
