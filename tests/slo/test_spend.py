"""Seeded scenarios for the runaway alert and the forecast. docs/spend.md quotes these bounds."""

import numpy as np
import pytest

from inferslo.slo.spend.forecast import outlook
from inferslo.slo.spend.usage import Moments
from tests.support.spending import DAY, MARCH, Spending, budget_for

SHAPES = ("flat", "day and night", "office hours", "nightly batch")
SEEDS = range(7)
"""One for each day of the week on which the history can begin."""


def minutes(timestamp, start=MARCH):
    return timestamp / 60 - start


def with_runaway(spending, at, lasting, per_minute, seed=99):
    extra = Spending.of("flat", per_minute, lasting / DAY, seed)
    spending.usd[at : at + len(extra.usd)] += extra.usd
    spending.requests[at : at + len(extra.usd)] += extra.requests
    return spending


def forecast(spending, budget, minute):
    seen = outlook(spending.past(), Moments.at(budget, minute * 60.0))
    return float((seen.spent + seen.likely)[0, 0])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("period", "used"), [("month", 0.8), ("day", 0.55)])
def test_ordinary_traffic_neither_pages_nor_is_forecast_to_overspend(shape, period, used):
    for seed in SEEDS:
        spending = Spending.of(shape, 3, 15, seed, MARCH + seed * DAY)
        alerts = spending.alerts(budget_for(3, period, used))
        raised = [(a.key.trigger, minutes(a.started_at, spending.start) // DAY) for a in alerts]
        first_night = [("burn", 0)] if (shape, period) == ("nightly batch", "day") else []
        assert [each for each in raised if each[0] in ("burn", "forecast")] == first_night


@pytest.mark.parametrize(
    ("shape", "per_minute", "times"),
    [("flat", 3, 10), ("day and night", 3, 10), ("office hours", 3, 50), ("day and night", 0.3, 50)],
)
def test_a_runaway_on_a_monthly_budget_pages_once_within_seven_minutes(shape, per_minute, times):
    for seed in SEEDS:
        at = 8 * DAY + seed * 205
        spending = with_runaway(Spending.of(shape, per_minute, 10, seed), at, 120, per_minute * times, seed)
        (page,) = spending.alerts(budget_for(per_minute), "burn")
        assert 0 < minutes(page.started_at) - at <= 7
        assert 0 < minutes(page.ended_at) - (at + 120) <= 20


@pytest.mark.parametrize(
    ("shape", "per_minute", "most"), [("day and night", 0.3, 60), ("office hours", 3, 300)]
)
def test_a_runaway_that_sparse_or_peaked_traffic_hides_at_first_still_pages(shape, per_minute, most):
    for seed in SEEDS:
        at = 8 * DAY + seed * 205
        spending = with_runaway(Spending.of(shape, per_minute, 10, seed), at, 600, per_minute * 10, seed)
        assert 0 < minutes(spending.alerts(budget_for(per_minute), "burn")[0].started_at) - at <= most


def delays(times, used, day, lasting):
    """Return the minutes to the page for each seed, and the share of the limit that the runaway had cost."""
    for seed in SEEDS:
        at, budget = day * DAY + seed * 205, budget_for(3, used=used)
        spending = with_runaway(Spending.of("flat", 3, day + 2, seed), at, lasting, 3 * times, seed)
        (page,) = spending.alerts(budget, "burn")
        delay = minutes(page.started_at) - at
        yield delay, delay * 0.03 * times / budget.limit


@pytest.mark.parametrize(
    ("times", "used", "day", "most_minutes", "most_cost"),
    [(10, 0.8, 20, 45, 0.01), (100, 0.5, 8, 7, 0.01), (50, 0.5, 8, 45, 0.025), (10, 0.5, 8, 375, 0.05)],
)
def test_the_more_room_a_budget_has_the_longer_a_runaway_may_run(times, used, day, most_minutes, most_cost):
    waited, cost = np.max(list(delays(times, used, day, 480)), axis=0)
    assert waited <= most_minutes
    assert cost <= most_cost


@pytest.mark.parametrize(("share", "lasting"), [(0.009, 20), (0.009, 60), (0.02, 180)])
@pytest.mark.parametrize(("used", "pages"), [(0.5, False), (0.62, False), (1.02, True)])
def test_a_new_job_pages_only_if_the_budget_has_no_room_for_it(share, lasting, used, pages):
    for day in (4, 10, 20, 29) if pages else (0, 1, 2, 4, 10, 20, 29):
        spending, budget = Spending.of("flat", 3, day + 1, day), budget_for(3, used=used)
        job = slice(day * DAY + 120, day * DAY + 120 + lasting)
        spending.usd[job] += share * budget.limit / lasting
        spending.requests[job] += 30
        assert len(spending.alerts(budget, "burn")) == pages, day


def test_a_loop_of_dear_requests_two_minutes_apart_pages_within_45_minutes():
    spending = Spending.of("flat", 0.1, 5, 0)
    spending.usd[4 * DAY :: 2] += 0.1
    spending.requests[4 * DAY :: 2] += 1
    (page,) = spending.alerts(budget_for(0.1), "burn")
    assert minutes(page.started_at) - 4 * DAY <= 45


@pytest.mark.parametrize("dear", [[0], [0, 2], [0, 20]])
def test_one_or_two_requests_that_cost_a_days_budget_each_do_not_page(dear):
    spending = Spending.of("flat", 30, 5, 0)
    spending.usd[4 * DAY + np.array(dear)] += 540
    assert spending.alerts(budget_for(30), "burn") == []


def test_a_runaway_does_not_excuse_one_at_the_same_time_on_a_later_day():
    spending = Spending.of("day and night", 3, 11, 0)
    for day in (8, 9):
        with_runaway(spending, day * DAY + 600, 60, 100)
    assert len(spending.alerts(budget_for(3), "burn")) == 2


@pytest.mark.parametrize("shape", SHAPES)
def test_with_a_week_of_history_the_forecast_is_within_3_percent_from_the_first_minute(shape):
    for seed in SEEDS:
        spending = Spending.of(shape, 3, 41, seed, MARCH - 10 * DAY)
        for minute in (1, 3 * DAY + 600, 15 * DAY + 200):
            truth = spending.usd[10 * DAY :].sum()
            assert forecast(spending, budget_for(3), MARCH + minute) == pytest.approx(truth, rel=0.03)


def test_a_runaway_that_is_over_is_counted_once_and_not_forecast_again():
    calm, wild = (Spending.of("day and night", 3, 31, 0) for _ in range(2))
    with_runaway(wild, 9 * DAY + 600, 60, 300)
    extra, at = wild.usd.sum() - calm.usd.sum(), MARCH + 11 * DAY
    assert forecast(wild, budget_for(3), at) == pytest.approx(
        forecast(calm, budget_for(3), at) + extra, rel=0.03
    )


@pytest.mark.parametrize("shape", SHAPES[:3])
def test_spending_that_doubles_is_forecast_within_four_days_and_before_80_percent_is_gone(shape):
    for seed in SEEDS:
        times = np.where(np.arange(30 * DAY) < 9 * DAY, 1, 2)
        alerts = Spending.of(shape, 3, 30, seed, times=times).alerts(budget_for(3))
        assert [alert.key.trigger for alert in alerts if alert.key.trigger != "50%"] == [
            "forecast",
            "80%",
            "100%",
        ]
        (warned,) = (minutes(alert.started_at) for alert in alerts if alert.key.trigger == "forecast")
        assert 9 * DAY < warned <= 13 * DAY


def test_the_forecast_alert_does_not_flap_as_a_past_runaway_leaves_its_week():
    times = np.where(np.arange(25 * DAY) < 14 * DAY, 1, 1.8)
    spending = with_runaway(Spending.of("flat", 3, 25, 0, times=times), 9 * DAY + 570, 60, 120)
    (alert,) = spending.alerts(budget_for(3, used=0.82), "forecast")
    assert alert.ended_at is None
