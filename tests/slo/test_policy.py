import pytest

from inferslo.slo import policy
from inferslo.slo.objective import Tier
from inferslo.slo.windows import Window
from inferslo.units import DAY, HOUR
from tests.support.scenarios import availability, latency, traffic

TARGETS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999, 0.99999)
WINDOWS = (HOUR, DAY, 7 * DAY, 30 * DAY, 400 * DAY)


@pytest.mark.parametrize(("days", "burns"), [(30, [14.4, 6, 3, 1]), (28, [13.44, 5.6, 2.8, 14 / 15])])
def test_workbook_tiers_are_the_published_ones(days, burns):
    tiers = policy.tiers(availability(alerts="workbook", window=Window(days * DAY)))
    assert [tier.burn for tier in tiers] == burns
    assert [(tier.severity, tier.long_seconds / HOUR, tier.short_seconds / 60) for tier in tiers] == [
        ("page", 1, 5),
        ("page", 6, 30),
        ("ticket", 24, 120),
        ("ticket", 72, 360),
    ]


@pytest.mark.parametrize("alerts", ["auto", "workbook"])
@pytest.mark.parametrize("seconds", WINDOWS[:3])
def test_a_short_window_never_alerts_on_a_service_within_its_objective(alerts, seconds):
    objective = availability(0.99, alerts=alerts, window=Window(seconds))
    assert traffic((5000, 1000, 0.008)).alerts(objective) == []


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seconds", WINDOWS)
def test_auto_pages_for_an_outage_at_any_target_and_window(target, seconds):
    objective = availability(target, window=Window(seconds))
    assert policy.warnings(objective) == []
    healthy = (1440, 100, (1 - target) / 2)
    [(start, end)] = traffic(healthy, (30, 100, 1), healthy, seed=1, before=1).episodes(objective)
    assert start <= 8
    assert 30 < end <= 40


def test_a_tier_that_can_never_fire_is_reported_with_the_fix():
    [warning] = policy.warnings(latency(0.9, alerts="workbook"))
    assert warning.startswith("latency: the 1h page tier can never fire")
    assert "a 90% target burns at 10 " in warning
    assert "alerts: auto" in warning


def test_a_threshold_of_exactly_every_request_can_never_be_exceeded():
    assert "can never fire" in policy.warnings(latency(alerts=(Tier("page", HOUR, 300, 20),)))[0]


def test_a_tier_that_fires_within_the_budget_is_reported():
    assert "being met" in policy.warnings(latency(alerts=(Tier("ticket", HOUR, 300, 0.5),)))[0]


def test_off_raises_nothing():
    assert traffic((60, 100, 1)).alerts(availability(alerts="off")) == []


def test_a_custom_tier_waits_for_its_bad_requests_and_holds_between_sparse_ones():
    objective = availability(alerts=(Tier("page", HOUR, 300, 14.4, min_bad=5),))
    assert traffic((120, 0.1, 1), (60, 0.1, 0)).episodes(objective) == [(41, 121)]
