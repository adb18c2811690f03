from dataclasses import replace

import pytest

from inferslo.cli.demo.simulation import Simulation
from inferslo.records import Outcome
from inferslo.slo.windows import Maintenance, Span, minute_of
from tests.support.incidents import (
    AVAILABILITY,
    HEALTHY_OBJECTIVES,
    START,
    azure_service,
    latency_objective,
    troubled_moments,
)
from tests.support.needs import reference_data
from tests.support.plain_logs import ONSET, Watched, log, some


@pytest.mark.parametrize("per_second", [1, 20])
@pytest.mark.parametrize(
    ("change", "within"),
    [
        (some(1, wait=3), 90),
        (some(1, wait=12), 50),
        (some(0.4, wait=3), 120),
        (some(1, outcome=Outcome.ERROR), 40),
        (some(0.15, outcome=Outcome.ERROR), 120),
    ],
)
def test_a_clear_onset_is_seen_soon_and_its_end_too(change, within, per_second):
    watched = Watched(log(change, per_second=per_second, calm_seconds=300, seconds=400))
    assert 0 < watched.first_troubled() <= within
    assert watched.troubled(*range(130, 400, 10)).mean() > 0.9
    assert not watched.troubled(*range(500, 1_000, 10)).any()


@pytest.mark.parametrize(
    "batch",
    [
        lambda: log(some(1, wait=20), seconds=1.5, calm_seconds=0),
        lambda: log(some(1, wait=4), seconds=40),
        lambda: log(some(1, outcome=Outcome.ERROR), seconds=4),
        lambda: log(some(0.04, wait=20), seconds=1_200, per_second=10),
    ],
    ids=["three slow first requests", "a cluster", "a blip of errors", "80% of the allowance"],
)
def test_healthy_traffic_is_not_trouble(batch):
    assert Watched(batch()).first_troubled() is None


def test_a_small_group_is_seen_only_by_an_objective_that_groups():
    def rare_model(row):
        row["model"] = "rare" if row["index"] % 25 == 0 else "m"

    def change(row, _):
        row["wait"] += 5 * (row["model"] == "rare")

    batch = log(change, per_second=25, calm_seconds=60, seconds=200, always=rare_model)
    assert Watched(batch, [latency_objective(3)]).first_troubled() is None
    assert Watched(batch, [latency_objective(3, group_by=("model",))]).first_troubled() <= 90


def test_maintenance_counts_for_nothing():
    window = Maintenance(once=Span(minute_of(ONSET), minute_of(ONSET) + 5))
    watched = Watched(log(some(1, outcome=Outcome.ERROR)), [replace(AVAILABILITY, maintenance=(window,))])
    assert 300 < watched.first_troubled() <= 340
    assert watched.at(200) == []


def test_twelve_simulated_healthy_hours_with_real_token_sizes_are_quiet():
    day = Simulation(*azure_service(reference_data("azure-llm-2023"), 5, 0.7), start=START)
    looks, (_, slow, _) = troubled_moments(day, HEALTHY_OBJECTIVES, 12)
    assert looks == 0
    assert 0.03 < slow < 0.05
