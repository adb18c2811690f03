"""The demo's story comes out of the simulation and the agent, and reads nothing real."""

from collections import defaultdict

import pytest

from inferslo import catalogue
from inferslo.agent.main import opened
from inferslo.catalogue import probes, servers
from inferslo.cli.demo import scenario
from inferslo.cli.demo.story import Clock, Story, simulated
from inferslo.config.load import load, with_flags
from tests.support.traffic import NOON

ONSET = NOON + scenario.CALM_SECONDS
SURGE_END = ONSET + scenario.SURGE_SECONDS
SPECS = {spec.name: spec for specs in catalogue.topics().values() for spec in specs}
REAL_THINGS = """
telemetry: {gpu: {dcgm_url: 'http://dcgm.invalid/metrics'}, host: {process: vllm}}
servers: [{url: 'http://model.invalid'}]
probes: [{url: 'http://model.invalid/health', kind: http}]
advice: {actions: [{action: fail_over, fallback: cpu}]}
"""


class Notes:
    """A narrator that keeps the arguments of each call."""

    def __init__(self):
        self.told, self.readings = defaultdict(list), []

    def __getattr__(self, name):
        return lambda *arguments, **_: self.told[name].append(arguments)

    def gauge(self, spec):
        return {s.ts: s.value for reading in self.readings for s in reading.samples if s.name == spec.name}


def played(folder, config_text, seed):
    (folder / "inferslo.yaml").write_text(config_text)
    config = with_flags(load(folder / "inferslo.yaml"), listen="127.0.0.1:0", state=folder / "state")
    log, clock, notes = folder / "requests.log", Clock(NOON), Notes()
    with opened(simulated(config, log), clock) as server:
        server.agent.sampler.listen(notes.readings.append)
        story = Story(server.agent, log, clock, seed, notes)
        story.begin()
        while not story.told:
            assert clock.now < SURGE_END + 900
            story.advance(10)
        server.agent.loop.stop()
        assert not server.agent.engine.errors
    return notes


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return played(tmp_path_factory.mktemp("demo"), REAL_THINGS, seed=5)


def pages(notes):
    return [alert for (alert,) in notes.told["alert"] if alert.key.severity == "page"]


def test_the_cause_and_advice_come_first_and_the_page_carries_them(notes):
    (found_at, finding), (advised_at, advice) = notes.told["cause"][0], notes.told["advice"][0]
    page = pages(notes)[0]
    assert ONSET < found_at <= advised_at < page.started_at
    assert (finding.cause, page.details["cause"]) == ("queueing", "queueing")
    assert advice.estimate.p95_after_seconds < 3 < advice.estimate.p95_before_seconds
    assert advice.action in page.details["advice"]


def test_applying_the_advice_ends_the_page_while_the_surge_goes_on(notes):
    page, resolved = pages(notes)
    ((applied_at, before),), ((_, after),) = notes.told["applying"], notes.told["still_surging"]
    assert page.started_at < applied_at < resolved.ended_at < SURGE_END
    assert after.p95_seconds < 3 < before.p95_seconds
    assert after.per_second > 0.8 * before.per_second
    assert before.degraded_share == 0 < after.degraded_share


def test_the_advice_lifts_once_after_the_surge_and_the_report_counts_its_price(notes):
    ((lifted_at, _),), ((report,),) = notes.told["lifted"], notes.told["report"]
    assert lifted_at > SURGE_END
    assert report.degraded_requests > 100


def test_with_no_page_nothing_is_applied_and_the_queue_lasts_as_long_as_the_surge(tmp_path):
    quiet = "objectives: [{name: latency, kind: latency, target: 95%, limits: {latency: 3s}, alerts: off}]"
    notes = played(tmp_path, quiet, seed=5)
    assert notes.told["advice"]
    assert notes.told["report"][0][0].degraded_requests == 0
    assert notes.gauge(servers.QUEUE_DEPTH)[SURGE_END] > 100


def test_it_reads_no_real_machine_or_server_whatever_the_configuration(notes):
    assert {(reading.source, reading.problem) for reading in notes.readings} == {("simulated", None)}


def test_the_probe_waits_as_long_as_requests_do(notes):
    ((_, lately),), ttft = notes.told["applying"], notes.gauge(probes.TTFT)
    assert max(ttft.values()) == pytest.approx(lately.p95_seconds, rel=0.6)
    assert ttft[NOON] < 1


def test_counters_never_fall_and_the_machine_raises_no_alert(notes):
    totals = {}
    for sample in (sample for reading in notes.readings for sample in reading.samples):
        if SPECS[sample.name].type == "counter":
            assert sample.value >= totals.get((sample.name, sample.labels), 0), sample
            totals[sample.name, sample.labels] = sample.value
    assert {alert.key.kind for (alert,) in notes.told["alert"]} == {"burn"}
