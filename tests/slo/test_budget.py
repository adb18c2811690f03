import numpy as np
import pytest

from inferslo.slo import sketch
from inferslo.slo.budget import Budget
from inferslo.slo.counts import Tally
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Window
from tests.support.traffic import NOON


def budget(tally, recent=(0, 0), full=False, **objective):
    objective = Objective(name="o", kind="availability", target=0.999, **objective)
    return Budget(objective, Tally(*tally), Tally(), Tally(*recent), 3600, full)


def test_no_traffic_is_no_data_and_not_a_full_budget():
    idle = budget((0, 0))
    assert (idle.remaining, idle.state, idle.seconds_left(NOON)) == (None, "no_data", None)


def test_a_budget_spent_exactly_is_zero_and_met():
    assert (budget((1, 1000)).remaining, budget((1, 1000)).state) == (0, "met")
    assert (budget((2, 1000)).remaining, budget((2, 1000)).state) == (-1, "missed")


def test_time_to_exhaustion_is_when_the_recent_pace_reaches_zero():
    assert budget((10, 100_000), recent=(10, 1000)).seconds_left(NOON) == pytest.approx(10 * 3600)
    assert budget((10 + 10 * 10, 100_000 + 10 * 1000)).remaining == 0


def test_requests_leaving_a_full_window_bring_exhaustion_nearer():
    assert budget((10, 100_000), (10, 1000), full=True).seconds_left(NOON) == pytest.approx(90 / 9.125 * 3600)


def test_a_budget_that_lasts_has_no_exhaustion():
    assert budget((10, 100_000), recent=(1, 1000)).seconds_left(NOON) is None
    assert budget((10, 100_000), (6, 1000), window=Window.of_calendar("day")).seconds_left(NOON) is None
    assert budget((200, 100_000)).seconds_left(NOON) == 0


@pytest.mark.parametrize("count", [1, 2, 7, 5000])
def test_sketch_percentiles_are_within_one_percent(count):
    seconds = np.random.default_rng(count).lognormal(-1, 3, count)
    bins, counts = np.unique(sketch.bins_of(seconds), return_counts=True)
    assert sketch.percentiles(bins, counts) == pytest.approx(np.percentile(seconds, [50, 95, 99]), rel=0.01)
