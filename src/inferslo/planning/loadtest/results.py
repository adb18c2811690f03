"""Puts a load test's result together."""

from collections.abc import Sequence
from pathlib import Path

from inferslo.config.probes import Target
from inferslo.planning.loadtest.capacity import find_capacity
from inferslo.planning.loadtest.model import LoadTest
from inferslo.planning.loadtest.runner import Runner
from inferslo.planning.loadtest.summary import alone, summarise
from inferslo.slo.objective import Objective


def results(
    runner: Runner, target: Target, objectives: Sequence[Objective], seed: int, log: Path
) -> LoadTest:
    steps = [summarise(run, objectives) for run in runner.runs]
    return LoadTest(
        endpoint=target.address,
        kind=target.kind,
        model=target.model,
        stream=target.streams,
        seed=seed,
        request_log=str(log),
        interrupted=runner.interrupted,
        cold=alone(runner.cold),
        warm=alone(runner.warm),
        steps=steps,
        capacity=find_capacity(steps),
    )
