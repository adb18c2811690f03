"""Probes and the hung page in the whole agent, on stepped time, against a stand-in server."""

import logging

import pytest

from inferslo.agent.parts.liveness import Liveness
from inferslo.agent.parts.probing.checks import warnings
from inferslo.agent.parts.probing.prober import Prober
from inferslo.collector.probes.client import Measurement
from inferslo.records import Outcome, Request
from inferslo.slo.hung.probes import Result
from tests.support.agent import running_agent
from tests.support.disks import unreadable_ledger
from tests.support.model_endpoint import STALL, chat_stream, model_endpoint
from tests.support.processes import eventually
from tests.support.traffic import line, lines

CHAT = "/v1/chat/completions"


@pytest.fixture
def server():
    with model_endpoint() as endpoint:
        show(endpoint)
        yield endpoint


def show(server, running=0, steps=0):
    server.answers["/metrics"] = f"llamacpp:requests_processing {running}\nllamacpp:n_decode_total {steps}\n"


def gauges(server, more=""):
    return f"servers: [{{url: '{server.url}', name: s, interval: 30s, timeout: 1s, {more}}}]\n"


def probes(server, more=""):
    return f"probes: [{{url: '{server.url}', name: p, {more}}}]\n"


def run(agent, rounds=1):
    for _ in range(rounds):
        if agent.engine.config.servers:
            agent.parts.sampler.step("server s")
        if agent.engine.config.probes:
            agent.feature(Prober).step()
        agent.step(30)


def episodes(agent):
    """Return whether each page so far is open."""
    return [alert.ended_at is None for alert in agent.engine.alerts_since(0) if alert.key.severity == "page"]


def test_probes_are_marked_and_judged_apart_from_real_traffic(server, stepped):
    agent = stepped(probes(server))
    agent.append(lines(20, agent.now))
    run(agent, 3)
    server.answers[CHAT] = (500, "")
    run(agent)
    report, metrics, headers = agent.report(), agent.metrics(), server.received[0].headers
    counts = {one["name"]: (one["good"], one["total"]) for one in report["objectives"]}
    assert counts == {"availability": (20, 20), "latency": (20, 20), "probes": (3, 4)}
    assert report["requests"] == 20
    assert metrics.sum("inferslo_requests_total") == metrics.sum("inferslo_source_requests_total") == 20
    assert metrics.sum("inferslo_probes_total", probe="p", result="ok") == 3
    assert metrics.sum("inferslo_probe_success") == 0
    assert metrics.sum("inferslo_probe_daily_tokens") == 3 * 32
    assert metrics.sum("inferslo_probe_traffic_ratio") == 4 / 20
    assert headers["x-inferslo-probe"] == "1"
    assert headers["user-agent"].startswith("inferslo-probe/")
    assert headers["x-request-id"].startswith("inferslo-probe-")


def test_a_log_that_leaves_probes_out_needs_no_warning_and_no_share(server, stepped):
    agent = stepped(probes(server))
    assert "up to 2,880 a day may count as real" in "".join(warnings(agent.engine.config))
    agent.restart(probes(server, "in_logs: false"))
    agent.append(line(agent.now))
    run(agent)
    assert not list(warnings(agent.engine.config))
    assert agent.metrics().sum("inferslo_probe_traffic_ratio") is None


_NGINX = '::1 - - [01/Mar/2026:12:00:00 +0000] "POST /chat HTTP/1.1" 200 9 "-" "{agent}"'
_ENVOY = '{{"start_time":"2026-03-01T12:00:00Z","method":"POST","response_code":200,"response_flags":"-",'


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("nginx", _NGINX + " 0.100"),
        ("ingress-nginx", _NGINX + " 50 0.100 [llm] []"),
        ("envoy", '[2026-03-01T12:00:00.000Z] "POST /chat HTTP/1.1" 200 - 1 9 100 9 "-" "{agent}" "r1"'),
        ("envoy", _ENVOY + '"x-request-id":"{request}"}}'),
        ("envoy-ai-gateway", _ENVOY + '"user-agent":"{agent}"}}'),
    ],
)
def test_an_access_log_leaves_out_the_probes_that_it_shows(server, stepped, name, template):
    source = f"sources: [{{path: requests.log, format: {name}}}]\n"
    agent = stepped(source + probes(server))
    run(agent)
    sent = server.received[0].headers
    for user_agent, request in [(sent["user-agent"], sent["x-request-id"]), ("curl", "r1")]:
        agent.append(template.format(agent=user_agent, request=request) + "\n")
    agent.step()
    report = agent.report()
    assert (report["requests"], report["rejected_lines"], report["probes_among_requests"]) == (1, 0, 0)
    assert not list(warnings(agent.engine.config))
    agent.restart(source + probes(server, "headers: {User-Agent: ours}"))
    assert "may count as real" in "".join(warnings(agent.engine.config))


def test_the_token_cap_survives_restarts_is_no_failure_and_lifts_at_midnight(server, stepped, caplog):
    agent = stepped(probes(server, "daily_token_cap: 130"))
    assert "cap may last only" in "".join(warnings(agent.engine.config))
    run(agent, 2)
    agent.restart()
    run(agent, 5)
    agent.step(3 * 3600)
    metrics = agent.metrics()
    assert len(server.received) == metrics.sum("inferslo_probes_total") == 3
    assert (metrics.sum("inferslo_probe_paused"), metrics.sum("inferslo_probe_success")) == (1, None)
    assert caplog.text.count("pauses until midnight") == 1
    assert not episodes(agent)
    assert agent.alerts(kind="no_data", objective="probes")[0]["details"]["probes_at_token_cap"] == "p"
    agent.step(9 * 3600)
    run(agent)
    assert (len(server.received), agent.metrics().sum("inferslo_probe_paused")) == (4, 0)


def test_a_wrong_key_is_one_line_and_a_ticket_and_no_secret_is_kept(server, stepped, caplog, monkeypatch):
    monkeypatch.setenv("KEY", "swordfish")
    agent = stepped(probes(server, "key: {env: KEY}"))
    server.answers[CHAT] = chat_stream("swordfish")
    with caplog.at_level(logging.DEBUG, "inferslo"):
        run(agent)
        server.answers[CHAT] = (401, "swordfish is wrong")
        run(agent, 22)
    [ticket] = agent.alerts(kind="probe_failing", severity="ticket")
    assert ticket["summary"].endswith("it answered 401; check the key")
    assert not episodes(agent)
    assert caplog.text.count("probe p failed") == 1
    stored = b"".join(file.read_bytes() for file in (agent.folder / "state").iterdir())
    assert "swordfish" not in caplog.text + agent.metrics().text + stored.decode("latin-1")


def test_a_hang_that_both_see_is_one_page_across_restarts(server, stepped):
    agent = stepped(gauges(server) + probes(server))
    run(agent, 5)
    assert not agent.alerts()
    show(server, running=2)
    server.answers[CHAT] = (504, "")
    run(agent, 4)
    [page] = agent.alerts(kind="hung")
    assert page["details"].items() >= {"servers": "s", "probes": "p"}.items()
    assert agent.metrics().sum("inferslo_server_stalled_seconds") == 90
    for _ in range(2):
        agent.restart()
        agent.step()
        run(agent, 16)
        assert episodes(agent) == [True]
    show(server, steps=1)
    server.answers[CHAT] = chat_stream()
    run(agent)
    assert episodes(agent) == [False]


def test_a_server_that_froze_while_the_agent_was_down_pages(server, stepped):
    agent = stepped(gauges(server))
    run(agent)
    server.frozen = True
    agent.restart(gauges(server).replace("timeout: 1s", "timeout: 30ms"))
    run(agent, 3)
    assert agent.alerts(kind="hung")[0]["summary"].startswith("server s is frozen")
    agent.restart(gauges(server, "hung_after: off"))
    agent.step()
    assert episodes(agent) == [False]


@pytest.mark.parametrize("witness", ["listed server", "unlisted server", "log"])
def test_probes_that_queue_behind_real_work_do_not_page_until_it_stops(server, stepped, witness):
    agent = stepped(probes(server) + gauges(server, "hung_after: off") * (witness == "listed server"))
    run(agent)
    server.answers[CHAT] = (504, "")
    for step in range(8):
        if witness == "log":
            agent.append(line(agent.now))
            agent.step(0)
        else:
            show(server, running=1, steps=step + 1)
        run(agent)
    assert not episodes(agent)
    run(agent, 3)
    assert episodes(agent) == [True]


def test_a_slow_metrics_page_is_no_hang_while_probes_pass(server, stepped):
    agent = stepped(gauges(server))
    run(agent)
    server.answers["/metrics"] = STALL
    agent.restart(gauges(server).replace("timeout: 1s", "timeout: 30ms") + probes(server))
    run(agent, 6)
    assert not episodes(agent)


def test_a_hang_in_maintenance_pages_only_if_it_outlasts_it(server, stepped):
    agent = stepped(gauges(server) + "maintenance: [{start: 2026-03-01 12:00, duration: 5m}]")
    show(server, running=1)
    run(agent, 9)
    assert not episodes(agent)
    run(agent)
    assert episodes(agent) == [True]


@pytest.mark.parametrize(
    ("logged", "pages"), [({}, [True]), ({"output_tokens": 9}, []), ({"ttft_ms": 9}, [])]
)
def test_a_logged_200_excuses_a_stalled_stream_only_if_it_shows_output(server, stepped, logged, pages):
    """nginx and Ollama log 200 for each stream that a user gave up on."""
    agent = stepped(probes(server))
    run(agent)
    stalled = Measurement(Request(outcome=Outcome.TIMEOUT, latency_seconds=30), Result.TIMEOUT, "", True, 200)
    for _ in range(4):
        agent.append(line(agent.now + 25, **logged))
        agent.step(30)
        agent.feature(Liveness).hear_probe(agent.engine.config.probes[0], stalled)
    agent.step()
    assert episodes(agent) == pages


def test_a_reply_that_claims_more_than_the_cap_pauses_the_probe_only_until_midnight(server, stepped):
    agent = stepped(probes(server))
    server.answers[CHAT] = chat_stream(tokens=(300_000, 2))
    run(agent, 3)
    assert len(server.received) == 1
    server.answers[CHAT] = chat_stream()
    agent.step(12 * 3600)
    run(agent, 3)
    assert len(server.received) == 4


def test_a_warning_about_probes_is_logged_once(server, tmp_path):
    (tmp_path / "c.yaml").write_text(probes(server, "daily_token_cap: 130") + "telemetry: {gpu: off}")
    with running_agent(tmp_path, "--config", tmp_path / "c.yaml"):
        eventually(lambda: server.received, "the first probe")
    assert (tmp_path / "agent.log").read_text().count("cap may last only") == 1


@pytest.mark.parametrize("recovers", [False, True])
def test_a_verdict_outlasts_a_start_without_the_ledger_unless_the_probe_passes(server, stepped, recovers):
    agent = stepped(probes(server, "restart_time: 2m"))
    run(agent)
    working, server.answers[CHAT] = chat_stream(), (503, "")
    run(agent, 8)
    assert episodes(agent) == [True]
    with unreadable_ledger():
        agent.restart()
        if recovers:
            server.answers[CHAT] = working
        run(agent, 24)
    agent.step()
    assert len(agent.alerts(kind="hung")) == (not recovers)
