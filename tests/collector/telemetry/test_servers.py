import logging
import threading
from pathlib import Path

import pytest

from inferslo.agent.parts.probing.prober import Prober
from inferslo.collector.telemetry.servers import BusyError, ServerGauges, SilenceError
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.servers import Server
from inferslo.slo.windows import trailing
from tests.support.model_endpoint import CUT, STALL, model_endpoint
from tests.support.processes import eventually

PAGES = Path(__file__).with_name("server_pages")


@pytest.fixture
def server():
    with model_endpoint() as endpoint:
        yield endpoint


def page(name):
    return (PAGES / f"{name}.txt").read_text()


def read(server, text, path="", **settings):
    """Return the kind, and the figures by model."""
    server.answers["/metrics"] = text
    info, *samples = ServerGauges(Server(url=server.url + path, **settings)).read(0)
    models = {}
    for sample in samples:
        name = sample.name.removeprefix("inferslo_server_").split("_")[0]
        models.setdefault(dict(sample.labels)["model"], {})[name] = sample.value
    return dict(info.labels)["kind"], models


EXPECTED = {
    "llama-server": {"": {"queue": 4, "running": 2, "input": 171, "output": 200, "steps": 202}},
    "vllm": {
        "llama": {
            "queue": 9,
            "running": 8,
            "kv": 0.9,
            "preemptions": 5,
            "input": 1.5e6,
            "output": 3000,
            "completed": 40,
            "steps": 800,
        },
        "qwen": {"queue": 0, "running": 1},
    },
    "vllm-old": {"llama": {"queue": 11, "running": 2, "kv": 0.75, "preemptions": 3, "output": 500}},
    "sglang": {
        "qwen": {
            "queue": 12,
            "running": 8,
            "kv": 0.7,
            "preemptions": 2,
            "input": 9000,
            "output": 700,
            "completed": 25,
        }
    },
    "tgi": {"": {"queue": 6, "running": 4, "input": 12000, "output": 2500, "completed": 50, "steps": 1000}},
    "triton": {"resnet": {"queue": 4, "completed": 120}, "llm": {"queue": 0, "completed": 9, "output": 333}},
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_server_is_recognised_and_gives_only_the_figures_that_it_has(server, name):
    assert read(server, page(name)) == (name.removesuffix("-old"), EXPECTED[name])


def test_underscores_for_colons_and_the_url_that_clients_use_read_the_same(server):
    assert read(server, page("sglang").replace("sglang:", "sglang_"), "/v1/")[1] == EXPECTED["sglang"]


def test_a_page_of_another_kind_names_the_fix(server):
    with pytest.raises(TelemetryError, match="none of the metrics of tgi; check `kind`"):
        read(server, page("vllm"), kind="tgi")


@pytest.mark.parametrize(
    ("name", "old", "new", "progress"),
    [
        ("llama-server", "n_decode_total 202", "n_decode_total 203", True),
        ("llama-server", "requests_deferred 4", "requests_deferred 5", False),
        ("vllm-old", "0.75", "0.76", True),
        ("sglang", "412.5", "409.1", True),
        ("tgi", "960", "961", True),
        ("tgi", "12000", "12500", False),
        ("vllm", '"abort",model_name="llama"} 6', '"abort",model_name="llama"} 7', False),
    ],
)
def test_work_done_is_progress_and_arrivals_and_aborts_are_not(server, name, old, new, progress):
    gauges, signs = ServerGauges(Server(url=server.url)), []
    assert old in page(name)
    for text in (page(name), page(name).replace(old, new)):
        server.answers["/metrics"] = text
        gauges.read(0)
        signs.append(gauges.activities[0].signs)
        assert gauges.activities[0].live
    assert (signs[0] != signs[1]) == progress


def test_engines_are_watched_apart_and_triton_shows_nothing_live_without_tokens(server):
    gauges, seen = ServerGauges(Server(url=server.url)), {}
    for name in ("vllm", "triton"):
        server.answers["/metrics"] = page(name)
        gauges.read(0)
        seen |= {one.engine: one.live for one in gauges.activities}
    assert seen == {
        "llama engine 0": True,
        "llama engine 1": True,
        "qwen": False,
        "resnet": False,
        "llm": True,
    }


def test_a_long_step_is_told_from_a_frozen_process(server):
    server.answers |= {"/metrics": STALL, "/health": "{}"}
    gauges = ServerGauges(Server(url=server.url, kind="llama-server", timeout="1s"))
    with pytest.raises(BusyError):
        gauges.read(0)
    server.frozen = True
    with pytest.raises(SilenceError) as raised:
        ServerGauges(Server(url=server.url, timeout="50ms")).read(0)
    assert raised.type is SilenceError


@pytest.mark.parametrize(
    "answer",
    [CUT, STALL, "<html>hello</html>", "go_goroutines 4\n", "tgi_queue_size{ 4\n", (501, ""), ["tgi_q", CUT]],
)
def test_a_bad_endpoint_costs_a_counter_and_one_line(server, stepped, caplog, answer):
    agent = stepped(f"servers: [{{url: '{server.url}', name: a, timeout: 50ms}}]")
    with caplog.at_level(logging.WARNING):
        for turn in (answer, STALL, answer):
            server.answers["/metrics"] = turn
            agent.parts.sampler.step("server a")
            agent.step(40)
    metrics = agent.metrics()
    assert metrics.sum("inferslo_telemetry_errors_total", source="server a") == 3
    assert metrics.sum("inferslo_telemetry_up", source="server a") == 0
    gauges = {one.name: one.value for one in metrics.samples if one.name.startswith("inferslo_server_")}
    assert gauges == {"inferslo_server_seen_healthy": 0}
    assert len(caplog.records) == 1
    assert not agent.alerts()


def test_a_scrape_does_not_wait_for_a_stuck_server_or_probe(server, stepped):
    server.frozen = True
    entry = f"[{{url: '{server.url}', timeout: 1h}}]"
    agent = stepped(f"servers: {entry}\nprobes: {entry}")
    started = [
        agent.feature(Prober),
        threading.Thread(target=agent.parts.sampler.step, args=[f"server {server.address}"], daemon=True),
    ]
    for part in started:
        part.start()
    eventually(lambda: len(server.received) == 2, "both to be waiting")
    assert agent.metrics().sum("inferslo_info") == 1
    agent.feature(Prober).stop()
    agent.parts.sampler.stop()


def test_figures_reach_the_metrics_page_and_the_ledger(server, stepped):
    server.answers["/metrics"] = page("vllm")
    agent = stepped(f"servers: [{server.url}]")
    agent.parts.sampler.step(f"server {server.address}")
    assert agent.metrics().sum("inferslo_server_queue_depth", server=server.address, model="llama") == 9
    agent.step(60)
    key = ("inferslo_server_queue_depth", (("server", server.address), ("model", "llama")))
    assert agent.engine.ledger.samples.over(trailing(300, agent.now))[key].max == 9


def test_each_of_sglangs_data_parallel_groups_counts_once_under_whichever_rank_it_reports(server):
    text = "".join(
        f'sglang:{name}{{dp_rank="{rank // 2}",model_name="m",pp_rank="0",tp_rank="{rank}"}} {value}\n'
        for rank in range(16)
        for name, value in {"num_queue_reqs": 10, "token_usage": 0.98 if rank > 1 else 0.3}.items()
    )
    assert read(server, text) == ("sglang", {"m": {"queue": 80, "kv": 0.98}})
