import numpy as np
import pytest

from inferslo.advice.history import History
from inferslo.advice.sample import MAX_PER_SLICE, Sampled
from inferslo.config.objectives import DEFAULT_OBJECTIVES
from inferslo.ledger.requests import pack_baseline, unpack_baseline
from inferslo.records import Batch, Request
from inferslo.slo.judge import judge
from tests.support.traffic import NOON


def sampled(start, seconds, per_second, latency=1.0, **fields):
    times = start + (np.arange(seconds * per_second) + 0.5) / per_second
    batch = Batch.of([Request(ts=ts, latency_seconds=latency, request_id=f"r{ts}", **fields) for ts in times])
    return Sampled.of(batch, [judge(objective, batch) for objective in DEFAULT_OBJECTIVES])


def test_a_sample_is_bounded_keeps_rare_bad_requests_and_adds_up_however_it_was_batched():
    whole = Sampled.joined([sampled(NOON, 20, 500), sampled(NOON, 3, 1, latency=9)])
    order = np.random.default_rng(1).permutation(len(whole))
    in_parts = Sampled.joined([whole.take(rows).thinned() for rows in np.array_split(order, 7)]).thinned()
    assert len(in_parts) == 2 * MAX_PER_SLICE + 3
    assert (in_parts.requests, in_parts.weight[in_parts.bad].tolist()) == (pytest.approx(10_003), [1, 1, 1])
    assert sorted(in_parts.batch.ts) == sorted(whole.thinned().batch.ts)
    assert all(in_parts.where(in_parts.bad).batch.request_ids)


def test_the_baseline_leaves_out_incidents_their_ramps_and_degraded_calm():
    history = History(DEFAULT_OBJECTIVES)
    history.add(sampled(NOON, 600, 2, model="calm"))
    history.add(sampled(NOON + 600, 120, 2, latency=2.9, model="ramp"))
    history.add(sampled(NOON + 720, 300, 2, latency=9, model="incident"))
    history.add(sampled(NOON + 1020, 600, 2, model="capped", degraded=True))
    seen = history.observe(NOON + 1620)
    assert (seen.baseline.batch.label("model").values, seen.baseline_seconds) == (["calm"], 600)
    assert (seen.baseline.requests, seen.recent.requests) == (pytest.approx(1200), 1800)

    history.add(sampled(NOON + 1620, 600, 2, model="advised"))
    history.observe(NOON + 2220, degraded=True)
    stored = unpack_baseline(pack_baseline(history.baseline))
    assert History(DEFAULT_OBJECTIVES, stored).observe(NOON + 3000).baseline.requests == pytest.approx(1200)


def test_the_baseline_keeps_the_latest_hour():
    history = History(DEFAULT_OBJECTIVES)
    for minute in range(0, 180, 10):
        history.add(sampled(NOON + minute * 60, 600, 1))
        seen = history.observe(NOON + minute * 60 + 600)
    assert (seen.baseline_seconds, seen.baseline.batch.ts.min() // 60) == (3600, NOON // 60 + 118)
