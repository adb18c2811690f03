"""The demo's telemetry is simulated, says so, and agrees with its traffic."""

import json
from statistics import mean

import pytest

from inferslo import catalogue
from inferslo.agent.demo import telemetry
from inferslo.agent.demo.plot import CALM_SECONDS, INCIDENT_SECONDS, REPEAT_SECONDS, Plot
from inferslo.agent.demo.story import simulated
from inferslo.agent.demo.traffic import Traffic
from inferslo.agent.serve import opened
from inferslo.catalogue import gpu, servers
from inferslo.catalogue.telemetry import UP
from inferslo.config.load import load, with_flags
from inferslo.slo.machine import MachinePolicy, MachineReplay
from tests.support.traffic import NOON

PLOT = Plot(NOON)
ONSET = NOON + CALM_SECONDS
SPECS = {spec.name: spec for specs in catalogue.topics().values() for spec in specs}


def samples(now):
    return [sample for source in telemetry.sources(PLOT) for sample in source.read(now)]


def value(spec, now):
    (found,) = (sample.value for sample in samples(now) if sample.name == spec.name)
    return found


def test_it_reads_no_real_machine_or_server_whatever_the_configuration(tmp_path):
    (tmp_path / "inferslo.yaml").write_text(
        "telemetry: {gpu: {dcgm_url: 'http://dcgm.invalid/metrics'}, host: {process: vllm}}\n"
        "servers: [{url: 'http://model.invalid'}]\n"
        "probes: [{url: 'http://model.invalid/health', kind: http}]\n"
    )
    config = with_flags(load(tmp_path / "inferslo.yaml"), listen="127.0.0.1:0", state=tmp_path / "state")
    config = simulated(config, tmp_path / "requests.log")
    assert (config.servers, config.probes, config.telemetry.gpu.enabled) == ((), (), False)
    with opened(config) as server:
        sampler = server.agent.sampler
        for source in telemetry.sources(PLOT):
            sampler.add(source)
        sampler.step()
        (up,) = (metric for metric in server.agent.scrape.gather() if metric.name == UP.name)
    assert {sample.labels["source"]: sample.value for sample in up.samples} == {
        f"simulated-{part}": 1 for part in ("gpu", "host", "server", "probe")
    }


def test_the_queue_rises_through_the_incident_as_the_logged_waits_do():
    traffic, depths = Traffic(1, PLOT, ONSET), []
    for end in range(60, INCIDENT_SECONDS + 1, 60):
        lines = [json.loads(line) for line in traffic.until(ONSET + end)]
        waiting = mean(line["queue_wait_ms"] / 1000 for line in lines if "ttft_ms" in line) * len(lines) / 60
        depths.append(value(servers.QUEUE_DEPTH, ONSET + end - 30))
        assert depths[-1] == pytest.approx(waiting, rel=0.3)
    assert depths[-1] > 1.5 * depths[0]
    for calm in (ONSET - 1, ONSET + INCIDENT_SECONDS):
        assert value(servers.QUEUE_DEPTH, calm) == 0
        assert value(gpu.UTILIZATION, calm) < value(gpu.UTILIZATION, ONSET) <= 1


def test_across_two_incidents_counters_never_fall_and_the_machine_raises_no_alert():
    totals, replay = {}, MachineReplay(MachinePolicy())
    for now in range(int(NOON) - 60, int(ONSET) + REPEAT_SECONDS + 2 * INCIDENT_SECONDS, 45):
        replay.add(read := samples(now), now)
        for sample in read:
            if SPECS[sample.name].type == "counter":
                assert sample.value >= totals.get((sample.name, sample.labels), 0), sample
                totals[sample.name, sample.labels] = sample.value
    assert PLOT.overloaded_seconds(now) == 2 * INCIDENT_SECONDS
    assert replay.alerts == []
