"""Seeded scenarios for the runaway alert and the forecast. docs/evidence.md quotes these bounds."""

import numpy as np
import pytest

from inferslo.cost.spend.forecast import outlook
from inferslo.cost.spend.usage import Moments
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
    ("shape", "per_minute", "times", "most_minutes"),
    [
        ("flat", 3, 10, 130),
        ("day and night", 3, 10, 130),
        ("office hours", 3, 50, 25),
        ("day and night", 0.3, 50, 25),
        ("flat", 3, 200, 7),
    ],
)
def test_a_runaway_on_a_monthly_budget_pages_once(shape, per_minute, times, most_minutes):
    for seed in SEEDS:
        at = 8 * DAY + seed * 205
        spending = with_runaway(Spending.of(shape, per_minute, 10, seed), at, 180, per_minute * times, seed)
        (page,) = spending.alerts(budget_for(per_minute), "burn")
        assert 0 < minutes(page.started_at) - at <= most_minutes
        assert 0 < minutes(page.ended_at) - (at + 180) <= 20


@pytest.mark.parametrize(("shape", "per_minute"), [("day and night", 0.3), ("office hours", 3)])
def test_a_runaway_that_sparse_or_peaked_traffic_hides_at_first_still_pages(shape, per_minute):
    for seed in SEEDS:
        at = 8 * DAY + seed * 205
        spending = with_runaway(Spending.of(shape, per_minute, 10, seed), at, 600, per_minute * 10, seed)
        assert 0 < minutes(spending.alerts(budget_for(per_minute), "burn")[0].started_at) - at <= 330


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
    [(10, 0.95, 20, 130, 0.025), (100, 0.5, 8, 20, 0.025), (50, 0.5, 8, 45, 0.025), (10, 0.5, 8, 375, 0.05)],
)
def test_the_more_room_a_budget_has_the_longer_a_runaway_may_run(times, used, day, most_minutes, most_cost):
    waited, cost = np.max(list(delays(times, used, day, 480)), axis=0)
    assert waited <= most_minutes
    assert cost <= most_cost


def pages_for_job(shape, used, at, share, lasting):
    spending, budget = Spending.of(shape, 3, at // DAY + 1, at // DAY), budget_for(3, used=used)
    spending.usd = spending.usd.astype(float)
    spending.usd[at : at + lasting] += share * budget.limit / lasting
    spending.requests[at : at + lasting] += 30
    return len(spending.alerts(budget, "burn"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("lasting", [8, 60])
def test_a_new_job_of_1_percent_does_not_page_on_a_month_that_uses_95(shape, lasting):
    first_hour = [] if shape == "nightly batch" else [10]  # That batch's first run is a second new job.
    for at in (*first_hour, DAY + 780, 4 * DAY + 300, 4 * DAY + 1080, 10 * DAY + 220, 29 * DAY + 1080):
        assert pages_for_job(shape, 0.95, at, 0.01, lasting) == 0, at


@pytest.mark.parametrize(("used", "pages"), [(0.5, 0), (0.98, 1)])
def test_a_job_of_3_percent_pages_only_if_the_budget_has_no_room_for_it(used, pages):
    for day in (4, 10, 20, 29):
        assert pages_for_job("flat", used, day * DAY + 120, 0.03, 180) == pages, day


def test_a_small_job_pages_if_it_takes_the_last_of_the_limit():
    assert pages_for_job("flat", 1.025, 29 * DAY + 120, 0.01, 20) == 1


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
