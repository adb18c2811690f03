"""Real vLLM behind real Envoy, through ordinary traffic, a frozen engine and a killed one.

vLLM takes minutes to start, so one run feeds every source at once: its middleware, its spans, its access
lines and Envoy's. The caller's own record is the truth.
"""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.support.agent import INFERSLO, running_agent
from tests.support.caller import Caller, endings, objective
from tests.support.gateways import envoy
from tests.support.llama import MODEL
from tests.support.processes import eventually, free_port
from tests.support.vllm import CONTEXT, vllm

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

FLAGS = ["--middleware", "inferslo.instrument.Middleware", "--enable-force-include-usage"]
CHAT = {"path": "/v1/chat/completions", "model": MODEL, "messages": [{"role": "user", "content": "Hi"}]}
TEXT = {"path": "/v1/completions", "model": MODEL, "prompt": "Once", "ignore_eos": True}
PHASES = ("ordinary", "frozen", "killed")


@dataclass
class Phase:
    """Everything from the start until the end of one phase."""

    seen: list
    truth: dict
    reports: dict
    alerts: list


def ordinary(caller, _):
    caller.call(**CHAT, max_tokens=3)
    caller.call(**CHAT, max_tokens=3, stream=True)
    caller.call(**CHAT, max_tokens=3, n=3)
    caller.call(**TEXT | {"prompt": ["One", "Two", "Three"]}, max_tokens=2)
    caller.call(**TEXT | {"prompt": "long " * 2 * CONTEXT}, max_tokens=2)
    caller.call(**TEXT, max_tokens=200, stream=True, leave=True)
    assert caller.endings() == {"ok": 4, "invalid": 1, "cancelled": 1}


def frozen(caller, engine):
    engine.suspend()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(caller.call, **TEXT, max_tokens=2, stream=True, patience=12) for _ in range(3)]
        calls.append(pool.submit(caller.call, **TEXT, max_tokens=2, patience=62))
    engine.resume()
    assert [call.result().ending for call in calls] == ["failed"] * 4
    assert caller.call(**TEXT, max_tokens=2).ending == "ok"


def killed(caller, engine):
    generating = threading.Event()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(caller.call, **TEXT, max_tokens=240)]
        calls.append(pool.submit(caller.call, **TEXT, max_tokens=240, stream=True, on_token=generating.set))
        assert generating.wait(120)
        engine.kill()
    assert [call.result().ending for call in calls] == ["failed"] * 2


def report_on(log):
    command = [*INFERSLO, "report", log, "--format", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    folder, grpc, port = tmp_path_factory.mktemp("vllm"), f"127.0.0.1:{free_port()}", free_port()
    with ExitStack() as stack:

        def agent(name, config, **options):
            (home := folder / name).mkdir()
            (home / "inferslo.yaml").write_text(config)
            return stack.enter_context(running_agent(home, "--config", home / "inferslo.yaml", **options))

        spans = agent("spans", f"otlp: {{grpc_listen: '{grpc}'}}")
        flags = [*FLAGS, "--otlp-traces-endpoint", f"grpc://{grpc}"]
        server = stack.enter_context(vllm(folder, *flags, INFERSLO_DESTINATION=f"http://127.0.0.1:{port}"))
        middleware = agent("middleware", f"servers: ['{server.url}']", port=port)
        route = {"match": {"prefix": "/v1"}, "route": {"cluster": "vllm", "timeout": "0s"}}
        caller = Caller(
            stack.enter_context(envoy(folder, [route], {"vllm": int(server.url.rpartition(":")[2])}))
        )

        def counted():
            logged = len((folder / "envoy.json").read_text().splitlines())
            pushed, finished = middleware.report()["requests"], spans.report()["requests"]
            return logged == pushed == len(caller.seen) and finished >= caller.endings()["ok"]

        found = {}
        for play in (ordinary, frozen, killed):
            play(caller, server.engine)
            eventually(counted, f"every source to have the {play.__name__} phase", 120)
            reports = {name: report_on(folder / name) for name in ("envoy.log", "envoy.json", "vllm.log")}
            reports |= {"middleware": middleware.report(), "spans": spans.report()}
            found[play.__name__] = Phase(list(caller.seen), caller.endings(), reports, middleware.alerts())
    return found


@pytest.mark.parametrize("name", PHASES)
def test_the_middleware_gives_what_the_caller_saw(phases, name):
    assert endings(phases[name].reports["middleware"]) == phases[name].truth


def test_a_frozen_engine_spends_availability_as_timeouts(phases):
    report = phases["frozen"].reports["middleware"]
    assert report["outcomes"]["timeout"] == 4
    assert objective(report, "availability")["state"] == "missed"


def test_the_servers_own_count_agrees_with_the_middlewares(phases):
    assert {alert["kind"] for alert in phases["ordinary"].alerts} <= {"burn"}


@pytest.mark.parametrize("name", PHASES)
def test_spans_count_each_answered_call_once_and_cannot_measure_availability(phases, name):
    report, answered = phases[name].reports["spans"], [one for one in phases[name].seen if one.ending == "ok"]
    assert endings(report) == {"ok": len(answered)}
    assert report["tokens"]["output"] == sum(one.tokens[1] for one in answered)
    availability = objective(report, "availability")
    assert (availability["state"], availability["attainment"]) == ("unmeasurable", None)


@pytest.mark.parametrize("log", ["envoy.log", "envoy.json"])
def test_envoys_log_gives_what_the_caller_saw_or_says_that_it_cannot(phases, log):
    assert endings(phases["ordinary"].reports[log]) == phases["ordinary"].truth
    assert endings(phases["frozen"].reports[log]) == phases["frozen"].truth
    # The stream that the crash cut ended with an error event, in a 200 that Envoy does not look into.
    report, truth = phases["killed"].reports[log], phases["killed"].truth
    assert (report["requests"], endings(report)["failed"]) == (truth.total(), truth["failed"] - 1)
    assert any("inside a stream" in spot["reason"] for spot in report["completeness"]["blind_spots"])


def test_the_access_lines_have_the_refusals_and_say_what_they_miss(phases):
    report = phases["killed"].reports["vllm.log"]
    assert (endings(report)["invalid"], endings(report)["failed"]) == (1, 1)
    assert report["completeness"]["blind_spots"]
    assert objective(report, "latency")["state"] == "unmeasurable"
