"""Real llama-servers under agents on default settings. The cases run side by side, as each takes minutes."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.support.agent import running_agent
from tests.support.llama import MODEL, llama_server
from tests.support.processes import eventually
from tests.support.prometheus import promtool

pytestmark = pytest.mark.heavy

QUIET_SECONDS = 105
"""Longer than gauges or probes take to page."""


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


def generate(stack, server):
    """Start a generation that goes on until the connection, which is returned, is closed."""
    connection = stack.enter_context(closing(HTTPConnection(server.url.removeprefix("http://"))))
    body = '{"prompt": "Once", "n_predict": 1000000, "ignore_eos": true}'
    connection.request("POST", "/completion", body, {"Content-Type": "application/json"})
    return connection


def test_only_a_frozen_server_pages_and_it_does_so_within_two_minutes(tmp_path, stack):
    def folder(name):
        (tmp_path / name).mkdir()
        return tmp_path / name

    def agent(name, config):
        home = folder(name)
        (home / "inferslo.yaml").write_text(config)
        return stack.enter_context(running_agent(home, "--config", home / "inferslo.yaml"))

    idle, long, frozen_idle, frozen_busy = (
        stack.enter_context(llama_server(folder(name), "--context-shift", slots=1, context=256))
        for name in ("idle", "long", "frozen_idle", "frozen_busy")
    )
    frozen = {"idle": frozen_idle, "busy": frozen_busy}
    cases = [(section, state) for section in ("servers", "probes") for state in frozen]
    configs = {f"{section}-{state}": f"{section}: [{frozen[state].url}]" for section, state in cases}
    configs["queueing"] = f"probes: [{long.url}]"
    configs["calm"] = f"""
servers: [{{url: "{idle.url}", name: idle}}, {{url: "{long.url}", name: long}}]
probes:
  - {{url: "{idle.url}", name: streamed}}
  - {{url: "{idle.url}/v1/completions", name: whole, stream: false, prompt: "1, 2, 3, 4,", expect: "5",
      body: '{{"temperature": 0}}'}}
  - {{url: "{idle.url}/v1/messages", name: anthropic, model: {MODEL}}}
  - {{url: "{idle.url}/health", name: health, expect: ok}}
"""
    with ThreadPoolExecutor(len(configs)) as pool:
        *watching, queueing, calm = pool.map(agent, configs, configs.values())
    paging = dict(zip(cases, watching, strict=True))
    for one in (paging["probes", "idle"], paging["probes", "busy"], queueing):
        eventually(lambda one=one: one.metrics().sum("inferslo_probe_success"), "a probe to pass")
    eventually(lambda: calm.metrics().sum("inferslo_probe_success") == 4, "every kind of probe to pass")

    burst = [generate(stack, frozen_busy) for _ in range(4)]
    depth = paging["servers", "busy"].metrics
    eventually(lambda: (depth().sum("inferslo_server_queue_depth") or 0) >= 3, "the queue to rise")
    generate(stack, long)
    for server in frozen.values():
        server.process.send_signal(signal.SIGSTOP)
        stack.callback(server.process.send_signal, signal.SIGCONT)
    stopped, paged = time.monotonic(), {}
    while len(paged) < len(paging) or time.monotonic() - stopped < QUIET_SECONDS:
        for case, one in paging.items():
            if case not in paged and one.alerts(kind="hung", severity="page"):
                paged[case] = round(time.monotonic() - stopped)
        assert len(paged) == len(paging) or time.monotonic() - stopped < 120, f"only these paged: {paged}"
        time.sleep(1)
    print("seconds to the page:", paged)

    metrics = calm.metrics()
    assert metrics.sum("inferslo_server_running_requests", server="long") == 1
    assert metrics.sum("inferslo_server_steps_total", server="long") > 50
    assert metrics.sum("inferslo_probes_total") == metrics.sum("inferslo_probes_total", result="ok")
    assert queueing.metrics().sum("inferslo_probes_total", result="timeout") >= 2
    promtool("check", "metrics", input=metrics.text)

    for connection in burst:
        connection.sock.shutdown(socket.SHUT_RDWR)
    for server in frozen.values():
        server.process.send_signal(signal.SIGCONT)
    for one in paging.values():
        eventually(lambda one=one: not one.alerts(kind="hung"), "the page to end")
    pages = {log.parent.name: log.read_text().count("PAGE:") for log in tmp_path.glob("*/agent.log")}
    assert pages == {"calm": 0, "queueing": 0} | {f"{section}-{state}": 1 for section, state in paging}
