import ctypes.util
import threading

import pytest

from inferslo.ledger.sums import ALL_TIME
from inferslo.records import Sample
from tests.support.machine import http_reply, raw_server
from tests.support.processes import eventually, free_port

NOTHING = "telemetry: {gpu: off, host: off}"
MEMORY = "inferslo_host_memory_used_bytes"
PAGE = http_reply('DCGM_FI_DEV_GPU_TEMP{UUID="GPU-a"} 40')


class Source:
    interval_seconds = 0.01

    def __init__(self, name, value, metric=MEMORY):
        self.name, self._value, self._metric = name, value, metric

    def read(self, now):
        return [Sample(now, self._metric, (), self._value())]

    def close(self):
        pass


def poll(agent, times=1):
    for _ in range(times):
        agent.step(10)
        agent.parts.sampler.step()
    return agent.metrics()


def test_with_no_configuration_the_host_is_read_and_no_gpu_is_said_once(stepped, caplog):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has a driver")
    caplog.set_level("INFO", "inferslo")
    agent = stepped()
    scraped = poll(agent, 8)

    assert scraped.sum(MEMORY) > 0
    assert scraped.sum("inferslo_telemetry_up", source="host") == 1
    assert scraped.sum("inferslo_telemetry_duration_seconds", source="host") > 0
    assert 'source="nvml"' not in scraped.text
    assert "inferslo_gpu_" not in scraped.text
    assert [record.levelname for record in caplog.records if "GPU" in record.message] == ["INFO"]
    assert agent.report()["telemetry"]["host"]["memory_used_bytes"]["max"] > 0


def test_a_failing_endpoint_costs_a_counter_and_one_line_and_leaves_no_old_figures(stepped, caplog):
    caplog.set_level("INFO", "inferslo.agent.parts.sampler")
    with raw_server(PAGE) as server:
        agent = stepped(f"telemetry: {{gpu: {{dcgm_url: '{server.url}'}}, host: off}}")
        assert poll(agent).sum("inferslo_gpu_temperature_celsius") == 40
        for server.reply in (http_reply("<html>"), b"", http_reply("", 503)):
            scraped = poll(agent)
            assert scraped.sum("inferslo_telemetry_up", source="dcgm") == 0
            assert "inferslo_gpu_" not in scraped.text
        server.reply = PAGE
        scraped = poll(agent, 2)

    assert scraped.sum("inferslo_telemetry_up") == 1
    assert scraped.sum("inferslo_telemetry_errors_total") == 3
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]


def test_an_unreachable_endpoint_is_told_once(stepped, caplog):
    agent = stepped(f"telemetry: {{gpu: {{dcgm_url: 'http://me:secret@127.0.0.1:{free_port()}'}}}}")
    assert poll(agent, 5).sum("inferslo_telemetry_errors_total", source="dcgm") == 5
    assert caplog.text.count("cannot read telemetry from dcgm: the connection failed") == 1
    assert "secret" not in caplog.text


def test_a_flapping_source_does_not_flood_the_log(stepped, caplog):
    with raw_server(PAGE) as server:
        agent = stepped(f"telemetry: {{gpu: {{dcgm_url: '{server.url}'}}, host: off}}")
        for server.reply in [PAGE, b""] * 20:
            agent.now += 10
            agent.parts.sampler.step()
    assert caplog.text.count("cannot read") == 5


def test_a_stuck_source_delays_no_other_and_no_scrape_and_its_figures_go(stepped):
    agent, release, answers = stepped(NOTHING), threading.Event(), [1]
    sampler = agent.parts.sampler
    sampler.add(Source("stuck", lambda: answers.pop() if answers else release.wait()))
    sampler.add(Source("quick", lambda: 2, "inferslo_host_cpu_cores"))
    sampler.start()
    try:
        eventually(lambda: agent.metrics().sum(MEMORY) == 1, "the first reading")
        agent.step(31)
        eventually(lambda: agent.metrics().sum("inferslo_host_cpu_cores") == 2, "the other source")
        scraped = agent.metrics()
        assert (scraped.sum(MEMORY), scraped.sum("inferslo_telemetry_up", source="stuck")) == (None, 0)
    finally:
        sampler.stop()
        release.set()


def test_a_sources_bug_is_counted_and_survived(stepped):
    agent = stepped(NOTHING)
    agent.parts.sampler.add(Source("buggy", lambda: 1 / 0))
    agent.parts.sampler.step()
    scraped = agent.metrics()

    assert scraped.sum("inferslo_internal_errors_total", part="telemetry buggy") == 1
    assert scraped.sum("inferslo_telemetry_up", source="buggy") == 0


def test_others_hear_readings_and_a_stop_stores_the_unfinished_minute(stepped):
    agent, heard = stepped(NOTHING), []
    sampler = agent.parts.sampler
    sampler.add(Source("counting", iter(range(1, 100)).__next__))
    sampler.listen(heard.append)
    poll(agent, 40)
    sampler.stop()

    assert [reading.samples[0].value for reading in heard] == list(range(1, 41))
    (stored,) = agent.engine.ledger.samples.over(ALL_TIME).values()
    assert (stored.count, stored.mean, stored.max, stored.last) == (40, 20.5, 40, 40)
