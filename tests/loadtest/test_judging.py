"""Steps whose requests are made up, so that every figure is known."""

from itertools import pairwise
from statistics import mean, stdev

import pytest

from inferslo.config.objectives import DEFAULT_OBJECTIVES
from inferslo.planning.loadtest.arrivals import poisson_arrivals
from inferslo.planning.loadtest.capacity import find_capacity
from inferslo.planning.loadtest.runner import StepRun
from inferslo.planning.loadtest.sender import Done
from inferslo.planning.loadtest.steps import Size, Step
from inferslo.planning.loadtest.summary import summarise
from inferslo.records import Outcome, Request


def step(latencies, failures=(), objectives=DEFAULT_OBJECTIVES, **run):
    """Ten seconds of requests, judged at 99.9% availability and 95% within 3 s."""
    tokens = {"input_tokens": 100, "output_tokens": 11}
    requests = [Request(latency_seconds=one, ttft_seconds=0.5, **tokens) for one in latencies]
    requests += [Request(outcome=outcome, latency_seconds=0.01) for outcome in failures]
    done = [Done(request, due, Size(100, 11)) for due, request in enumerate(requests)]
    planned = Step(seconds=10, rate=len(done) / 10 or 0.01)
    return summarise(StepRun(planned, done, **{"elapsed_seconds": 10, **run}), objectives)


def test_arrivals_are_poisson_and_the_seed_decides_them():
    offsets = poisson_arrivals(50, 400, seed=1)
    gaps = [later - earlier for earlier, later in pairwise(offsets)]
    assert min(gaps) > 0
    assert offsets[-1] < 400
    assert (mean(gaps), stdev(gaps)) == pytest.approx((0.02, 0.02), rel=0.03)
    assert (
        poisson_arrivals(50, 10, seed=1) == [one for one in offsets if one < 10] != poisson_arrivals(50, 10)
    )


def test_throughput_counts_the_time_to_drain_and_goodput_only_what_was_good():
    result = step([4.5] * 10 + [1.5] * 30, [Outcome.OVERLOADED] * 10, elapsed_seconds=20)
    assert (result.requests_per_second, result.goodput_per_second) == (5, 1.5)
    assert (result.input_tokens_per_second, result.output_tokens_per_second) == (200, 22)
    assert (result.latency_seconds.mean, result.latency_seconds.p95) == (2.25, 4.5)
    assert result.tpot_seconds.p50 == pytest.approx(0.1)
    assert [(one.good, one.total) for one in result.objectives] == [(40, 50), (30, 40)]


@pytest.mark.parametrize(
    ("slow", "fast", "verdict"),
    [
        (1, 19, "met"),
        (2, 37, "missed"),
        (0, 19, "too_few"),
        (1, 4, "too_few"),
        (3, 2, "missed"),
        (0, 0, "too_few"),
    ],
)
def test_a_few_requests_can_miss_an_objective_but_not_meet_it(slow, fast, verdict):
    assert step([4] * slow + [1] * fast).verdict == verdict


def test_the_highest_rate_is_below_the_first_miss():
    capacity = find_capacity([step([1] * 5), step([1] * 20), step([1] * 30), step([4] * 40), step([1] * 50)])
    assert (capacity.result, capacity.step, capacity.limited_by) == ("found", "rate 3", ["latency"])
    assert (capacity.throughput.requests_per_second, capacity.throughput.mean_input_tokens) == (3, 100)
    assert capacity.caveats == ["confirming availability takes 1,000 requests, and it judged 30"]


@pytest.mark.parametrize(
    ("steps", "result", "said"),
    [
        ([[1] * 20, [1] * 40], "all_met", "up to 4 requests/s (rate 4). The limit may be higher"),
        ([[4] * 20, [1] * 40], "none_met", "Rate 2 missed latency; try a lower load"),
        ([[1] * 5, [4] * 40], "unknown", "raise --duration. Rate 4 missed latency"),
        ([], "unknown", "The highest rate is unknown"),
    ],
)
def test_it_says_when_the_limit_was_not_found(steps, result, said):
    capacity = find_capacity(list(map(step, steps)))
    assert capacity.result == result
    assert said in capacity.summary
    assert (capacity.throughput is None) == (result != "all_met")


def test_what_flatters_a_rate_is_said():
    rising = step([0.6 + n / 20 for n in range(40)], [Outcome.INVALID] * 7)
    caveats = " ".join(find_capacity([rising]).caveats)
    assert "still growing" in caveats
    assert "refused 7 of its requests as invalid" in caveats
    assert not step([0.6, 2.6] * 20).queue_growing


def test_a_miss_is_not_blamed_on_the_server_when_the_generator_fell_behind():
    late = step([4] * 40, ticks=500, late_ticks=50, most_lag_seconds=1.2)
    assert "fell behind, by up to 1.2 s" in late.notes[0]
    assert "the load generator may be why rate 4 missed" in find_capacity([step([1] * 20), late]).caveats
