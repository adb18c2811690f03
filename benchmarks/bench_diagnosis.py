"""Whether the first cause named is right and soon, and healthy traffic stays quiet. All simulated."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from inferslo.advice.diagnosis import diagnose
from inferslo.advice.history import History
from inferslo.cli.demo.simulation import Simulation
from inferslo.units import HOUR, MINUTE
from tests.support.incidents import (
    CAUSES,
    HEALTHY_OBJECTIVES,
    MACHINE_CAUSES,
    START,
    Trial,
    azure_service,
    latency_objective,
    sampled,
    trial,
    troubled_moments,
)
from tests.support.needs import reference_data

SEEDS = range(10_000, 10_200)
"""Thresholds were chosen on seeds below 1,000. After tuning on these, move to new ones."""
TARGET = 0.9
_NOTHING = "(nothing)"


def run(folder: Path) -> bool:
    right = _score("With telemetry wherever the cause is in the machine", [trial(seed) for seed in SEEDS])
    blind = [trial(seed, machine_telemetry=False) for seed in SEEDS[:100]]
    _score("Machine causes without telemetry", [t for t in blind if t.incident.cause in MACHINE_CAUSES])
    _time_one_call()
    return _healthy() and right >= TARGET


def _score(title: str, trials: list[Trial]) -> float:
    named: dict[str, Counter[str]] = {}
    delays = []
    for one in trials:
        delay, finding = one.first_finding() or (None, None)
        answer = _NOTHING if finding is None else finding.cause if delay > 0 else "(false alarm)"
        named.setdefault(one.incident.cause, Counter())[answer] += 1
        if finding and delay > 0:
            delays.append(delay)
    right = sum(answers[cause] for cause, answers in named.items())
    print(f"{title}: {right} of {len(trials)} right")
    for cause in filter(named.__contains__, CAUSES):
        print(f"  {cause:<17}" + ", ".join(f"{answer} {n}" for answer, n in named[cause].most_common()))
    median, slow = np.percentile(delays, [50, 90])
    soon = np.mean(np.array(delays) <= 2 * MINUTE)
    print(f"  From fault to finding: median {median:.0f} s, p90 {slow:.0f} s, {soon:.0%} within 2 minutes")
    return right / len(trials)


def _time_one_call() -> None:
    one = max((trial(seed) for seed in SEEDS[:50:10]), key=lambda t: sum(k.per_second for k in t.traffic))
    incident = replace(one.incident, start=START + HOUR, end=START + 2 * HOUR)
    simulation, history = (
        Simulation(one.traffic, one.servers, [incident], start=START),
        History(one.objectives),
    )
    for now in np.arange(START, incident.start + 10 * MINUTE + 1, 5 * MINUTE):
        history.add(sampled(simulation.run_until(now), one.objectives))
        observation = history.observe(now)
    started = time.process_time()
    (cause,) = {diagnose(observation)[0].cause for _ in range(50)}
    rows = len(observation.recent) + len(observation.baseline)
    print(f"One diagnosis ({cause}, {rows:,} rows): {(time.process_time() - started) * 20:.1f} ms of CPU")


def _healthy() -> bool:
    sizes = reference_data("azure-llm-2023")
    started = time.process_time()
    week = Simulation(*azure_service(sizes, 5, 0.7), seed=SEEDS[0], start=START)
    looks, bad = troubled_moments(week, HEALTHY_OBJECTIVES, 7 * 24)
    print(f"A week at 5 requests a second and 70% of capacity: {looks} troubled looks of 60,480")
    for objective, share in zip(HEALTHY_OBJECTIVES, bad, strict=True):
        print(
            f"  {objective.target:.1%} {objective.promise}: {share / objective.allowance:.0%} of its budget"
        )
    print(f"  Simulated and checked in {time.process_time() - started:.0f} s of CPU")
    for utilisation in (0.8, 0.9):
        service = azure_service(sizes, 5, utilisation)
        limit = np.nanpercentile(Simulation(*service).run_until(4 * HOUR).ttft_seconds, 96)
        day = Simulation(*service, seed=SEEDS[0], start=START)
        count, (share,) = troubled_moments(day, [latency_objective(limit, measure="ttft")], 24)
        print(f"A day at {utilisation:.0%} of capacity, {share:.1%} over a 95% TTFT limit: {count} of 8,640")
    return looks == 0
