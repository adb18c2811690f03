import json

import numpy as np
import pytest

from inferslo.catalogue import servers
from inferslo.cli.demo.simulation import Handling, Incident, Server, Simulation, Sizes, Traffic, request_lines
from inferslo.records import Batch, Outcome
from tests.support.incidents import START, capacity

FIXED = Sizes(600, 100, 0, 0)


def during(cause, strength, server=None, hook=None, others=()):
    """Return a service's requests in five calm minutes and in five of an incident, and the simulation."""
    incident = Incident(cause, 300, 601, strength)
    simulation = Simulation([Traffic(3)], [server or Server(), *others], [incident], hook=hook)
    return simulation.run_until(300), simulation.run_until(600), simulation


def reading(simulation, spec):
    return next(sample.value for sample in simulation.telemetry() if sample.name == spec.name)


def test_one_slot_waits_as_long_as_queueing_theory_says():
    server = Server(slots=1, step_seconds=0.002)
    service = 1 / capacity(server, 600, 99)
    batch = Simulation([Traffic(0.6 / service, FIXED)], [server]).run_until(20_000)
    assert batch.queue_wait_seconds.mean() == pytest.approx(0.6 * service / (2 * 0.4), rel=0.06)


def test_overload_is_served_at_capacity_and_the_rest_is_refused():
    batch = Simulation([Traffic(20, FIXED)], [Server(queue_limit=32)]).run_until(600)
    assert batch.ok.sum() / 600 == pytest.approx(capacity(Server(), 600, 99), rel=0.02)
    assert set(batch.outcome[~batch.ok]) == {Outcome.OVERLOADED}


def test_the_size_of_the_steps_changes_nothing():
    whole, stepped = (Simulation([Traffic(3)], incidents=[Incident("queueing", 50, 90)]) for _ in range(2))
    once = whole.run_until(300)
    parts = Batch.joined([stepped.run_until(now) for now in np.arange(0.5, 300.1, 0.5)])
    assert list(parts.request_ids) == once.request_ids
    assert parts.latency_seconds == pytest.approx(once.latency_seconds)


def test_long_prompts_stall_the_decode_of_short_ones():
    calm, busy, _ = during("long_prompts", 15)
    assert np.nanmedian(busy.tpot_seconds[busy.input_tokens < 1_000]) > 1.5 * np.nanmedian(calm.tpot_seconds)


def test_a_full_cache_preempts_or_fails():
    _, busy, simulation = during("memory_pressure", 60)
    assert reading(simulation, servers.PREEMPTIONS) > 0
    assert (busy.outcome == Outcome.OOM).mean() < 0.01
    _, busy, _ = during("memory_pressure", 60, Server(preempts=False))
    assert (busy.outcome == Outcome.OOM).mean() > 0.1


def test_clients_of_a_hung_server_time_out_and_it_recovers():
    _, hung, simulation = during("hung", 1)
    assert set(hung.outcome) == {Outcome.TIMEOUT}
    assert hung.latency_seconds == pytest.approx(60)
    assert reading(simulation, servers.STALLED) > 290
    simulation.run_until(900)
    assert simulation.run_until(1_000).latency_seconds.max() < 10


@pytest.mark.parametrize(
    "handling",
    [Handling(max_output_tokens=30), Handling(model="small"), Handling(concurrency=16, max_hold_seconds=1)],
)
def test_a_degraded_mode_relieves_the_same_arrivals(handling):
    small = Server(model="small", step_seconds=0.004, step_seconds_per_request=0.0001)
    _, plain, _ = during("queueing", 3)
    _, helped, _ = during("queueing", 3, hook=lambda job: handling, others=[small])
    assert np.median(helped.latency_seconds[helped.ok]) < np.median(plain.latency_seconds[plain.ok]) / 4
    assert helped.flag("degraded").mean() > 0.5
    assert not plain.flag("degraded").any()
    prompts = dict(zip(plain.request_ids, plain.input_tokens, strict=True))
    assert all(prompts.get(i, n) == n for i, n in zip(helped.request_ids, helped.input_tokens, strict=True))


def test_its_lines_read_back(cli, tmp_path):
    batch = Simulation([Traffic(3, tenant="a")], start=START).run_until(START + 60)
    lines = list(request_lines(batch))
    (tmp_path / "app.log").write_bytes(b"".join(lines))
    report = cli("report", "app.log", "--format", "json").json()
    assert (report["requests"], report["tokens"]["output"]) == (len(batch), batch.output_tokens.sum())
    assert json.loads(lines[0])["tenant"] == "a"
