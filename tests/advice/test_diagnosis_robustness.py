"""Whatever the log holds or lacks, a diagnosis is a readable answer and never a crash."""

import json
import re

import numpy as np
import pytest

from inferslo.advice.diagnosis import diagnose
from inferslo.advice.evidence import Observation
from inferslo.advice.sample import Sampled
from inferslo.records import Batch, LabelColumn
from inferslo.slo.alerts import AlertKey
from tests.support.incidents import AVAILABILITY, START, latency_objective, sampled

OBJECTIVES = [
    AVAILABILITY,
    latency_objective(3, group_by=("model",)),
    *(latency_objective(0.5, measure=measure) for measure in ("ttft", "tpot", "queue_wait")),
]


def odd_requests(chance, end, scale, failing):
    count = int(chance.choice([0, 1, 7, 40, 400]))

    def column(level):
        values = (
            level * chance.choice([0, 1, 1, 1, 10]) * chance.lognormal(0, chance.choice([0, 0.3, 2]), count)
        )
        return np.where(chance.random(count) < chance.choice([0, 0, 0, 0.5, 1]), np.nan, values)

    names = [name for name in ("model", "provider", "route", "tenant") if chance.random() < 0.5]
    labels = {name: LabelColumn(chance.integers(3, size=count), ["a", "", "b\n"]) for name in names}
    return Batch(
        outcome=((chance.random(count) < failing) * chance.integers(1, 7)).astype(np.uint8),
        ts=np.sort(end - chance.choice([0, 30, 300]) * chance.random(count)),
        latency_seconds=column(scale),
        ttft_seconds=column(scale / 10),
        queue_wait_seconds=column(scale / 100),
        input_tokens=column(100).round(),
        output_tokens=column(3).round(),
        cached_input_tokens=column(1),
        cache_write_tokens=np.full(count, np.nan),
        cost_usd=column(1),
        attempts=np.full(count, np.nan),
        labels=labels,
    )


@pytest.mark.filterwarnings("error")
def test_odd_logs():
    findings = []
    for seed in range(200):
        chance = np.random.default_rng(seed)
        baseline, before = (
            sampled(odd_requests(chance, START - ago, 0.2, 0), OBJECTIVES) for ago in (900, 400)
        )
        latest = odd_requests(chance, START - chance.choice([0, 40]), 20, chance.choice([0, 0.3, 1]))
        recent = Sampled.joined([before, sampled(latest, OBJECTIVES)])
        alerts = [AlertKey("burn", "page", objective.name) for objective in OBJECTIVES if seed % 2]
        findings += diagnose(Observation(START, OBJECTIVES, recent, baseline, seed % 3 * 150, {}, alerts))
    assert len(findings) > 40
    for finding in findings:
        assert not re.search(r"\b(nan|inf)\b|\n", finding.summary), finding.summary
        json.dumps(finding.as_json(), allow_nan=False)
