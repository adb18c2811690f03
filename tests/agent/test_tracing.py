"""The spans that the agent exports, and the exemplars and alerts that link to them."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from inferslo.agent.parts.tracing import Tracing
from inferslo.errors import UsageError
from inferslo.exporters.traces import sender
from tests.support.otlp import PARENT, PROTOBUF, TRACE, as_dict, backend, post, send, vllm_span
from tests.support.processes import eventually, free_port
from tests.support.traffic import NOON, line, lines

both_protocols = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"


@pytest.fixture(autouse=True)
def _no_variables_and_no_pause(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(sender, "_PAUSE_SECONDS", 0)


@pytest.fixture
def tracing(stepped):
    """Make an agent that exports spans, and the backend that gets them."""
    with ExitStack() as stack:

        def make(settings="", protocol="http/protobuf", config="", url=None):
            traces = stack.enter_context(backend(protocol))
            agent = stepped(
                f"traces: {{endpoint: '{url or traces.url}', protocol: {protocol}, {settings}}}\n{config}"
            )
            agent.feature(Tracing).start()
            stack.callback(agent.feature(Tracing).stop)
            stack.callback(traces.answering.set)
            return agent, traces

        yield make


def count(agent, **labels):
    return agent.metrics().sum("inferslo_trace_exports_total", **labels) or 0


def log(agent, text, seconds=1):
    """Have the agent read these lines, and wait until each has had its result."""
    expected = count(agent) + text.count("\n")
    agent.append(text)
    agent.step(seconds)
    eventually(lambda: count(agent) == expected, "every request to be exported or dropped")


def exported(agent):
    return [count(agent, result="exported", **{"class": kind}) for kind in ("failed", "slow", "healthy")]


def exemplars(agent):
    text = agent.http.get("/metrics", headers={"Accept": "application/openmetrics-text; version=1.0.0"}).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, sample.labels["le"]): sample.exemplar for sample in samples if sample.exemplar}


def ms(span):
    return [(ns - int(NOON) * 10**9) / 1e6 for ns in (span.start_time_unix_nano, span.end_time_unix_nano)]


@both_protocols
def test_a_request_is_a_genai_span_at_its_true_time_in_the_applications_trace(tracing, protocol):
    agent, traces = tracing(protocol=protocol, config="service: copilot")
    fields = {
        "latency_ms": 4000,
        "ttft_ms": 900,
        "queue_wait_ms": 600,
        "input_tokens": 50,
        "output_tokens": 9,
    }
    log(agent, line(NOON - 10, traceparent=SAMPLED, request_id="r1", **fields))
    request, *phases = traces.spans
    assert (request.name, ms(request), request.status.code) == ("chat m", [-14_000, -10_000], 0)
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE, PARENT)
    assert as_dict(request.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "copilot",
        "gen_ai.request.model": "m",
        "gen_ai.response.time_to_first_chunk": 0.9,
        "gen_ai.usage.input_tokens": 50,
        "gen_ai.usage.output_tokens": 9,
        "inferslo.outcome": "ok",
        "inferslo.missed_objectives": ["latency"],
        "inferslo.parent_sampled": True,
        "inferslo.route": "/chat",
        "inferslo.request_id": "r1",
        "inferslo.queue_wait_seconds": 0.6,
    }
    assert [(phase.name, *ms(phase)) for phase in phases] == [
        ("queue", -14_000, -13_400),
        ("prefill", -13_400, -13_100),
        ("decode", -13_100, -10_000),
    ]
    assert {(phase.trace_id, phase.parent_span_id) for phase in phases} == {
        (request.trace_id, request.span_id)
    }
    assert as_dict(traces.exports[0].resource_spans[0].resource.attributes)["service.name"] == "copilot"


@pytest.mark.parametrize(
    ("fields", "phases"),
    [
        ({}, []),
        ({"ttft_ms": 100}, ["prefill", "decode"]),
        ({"queue_wait_ms": 100}, ["queue"]),
        ({"ttft_ms": 900, "queue_wait_ms": 800}, []),
        ({"ttft_ms": 100, "latency_ms": None}, []),
    ],
)
def test_only_known_phases_that_fit_become_children(tracing, fields, phases):
    agent, traces = tracing()
    log(agent, line(NOON, traceparent="not one", route="/v1/embeddings", **fields))
    assert [span.name for span in traces.spans] == ["embeddings m", *phases]
    assert traces.spans[0].parent_span_id == b""


def test_an_unsampled_parent_keeps_only_a_bad_request(tracing):
    agent, traces = tracing()
    log(agent, line(NOON, traceparent=UNSAMPLED) + line(NOON, traceparent=UNSAMPLED, status=504))
    (span,) = traces.spans
    attributes = as_dict(span.attributes)
    assert (span.trace_id.hex(), span.status.code, span.status.message) == (TRACE, 2, "")
    assert (attributes["error.type"], attributes["inferslo.parent_sampled"]) == ("timeout", False)
    assert attributes["inferslo.missed_objectives"] == ["availability"]


def test_failed_then_slow_then_healthy_share_the_cap(tracing):
    agent, _ = tracing("max_per_second: 0.5, healthy_per_second: 0.1")
    log(agent, lines(300, NOON))
    assert exported(agent) == [0, 0, 6]
    log(agent, lines(300, NOON) + lines(50, NOON, latency_ms=9000) + lines(20, NOON, status=500), seconds=0)
    assert exported(agent) == [20, 10, 6], "the healthy ones took none of the minute's 30"
    log(agent, lines(50, NOON, status=500), seconds=0)
    assert exported(agent) == [30, 10, 6], "nor did the slow ones take any from the failed"
    for _ in range(5):
        log(
            agent,
            lines(40, agent.now) + lines(40, agent.now, latency_ms=9000) + lines(5, agent.now, status=500),
            60,
        )
    assert exported(agent) == [55, 125, 6], "six minutes' worth, and no room for the healthy"


def test_requests_that_came_as_spans_and_spans_from_an_agent_are_not_doubled(tracing):
    agent, traces = tracing()
    send(agent, vllm_span(status={"code": 2}))
    log(agent, line(NOON, ttft_ms=100))
    assert len(traces.requests) == 1
    post(agent, traces.exports[0].SerializeToString(), PROTOBUF).raise_for_status()
    assert agent.report()["requests"] == 2
    assert agent.metrics().sum("inferslo_spans_received_total", result="from_inferslo") == 3


@both_protocols
def test_exemplars_and_alerts_link_to_a_trace_once_it_has_arrived(tracing, protocol):
    objective = (
        "objectives: [{name: fast, kind: latency, target: 99%, limits: {latency: 3s}, group_by: [model]}]"
    )
    agent, traces = tracing("url_template: 'http://localhost/t/{trace_id}#{span_id}'", protocol, objective)
    traces.answering.clear()
    agent.append(lines(50, NOON - 30, 20, latency_ms=4000) + line(NOON, latency_ms=4500, traceparent=SAMPLED))
    agent.step()
    eventually(lambda: traces.exports, "the export to start")
    assert exemplars(agent) == {}
    assert "trace_id" not in agent.alerts(kind="burn")[0]["details"]
    traces.answering.set()
    eventually(lambda: count(agent, result="exported") == 51, "the export to end")
    log(agent, line(NOON - 5, latency_ms=4100) + line(NOON + 1, latency_ms=4100, model="another", status=504))
    agent.step()
    (span_id,) = [span.span_id.hex() for span in traces.spans if span.trace_id.hex() == TRACE]
    ((bucket, exemplar),) = exemplars(agent).items()
    assert bucket == ("inferslo_latency_seconds_bucket", "5.0")
    assert (exemplar.labels, exemplar.value) == ({"trace_id": TRACE, "span_id": span_id}, 4.5)
    assert float(exemplar.timestamp) == NOON
    details = agent.alerts(kind="burn", group={"model": "m"})[0]["details"]
    assert (details["trace_id"], details["trace_url"]) == (TRACE, f"http://localhost/t/{TRACE}#{span_id}")
    assert "trace_id" not in agent.metrics().text


@pytest.mark.parametrize(
    ("protocol", "fault", "cause"),
    [
        ("http/protobuf", {"status": 401}, "HTTP 401"),
        ("http/protobuf", {"status": 302}, "HTTP 302"),
        ("http/protobuf", {"page": b"<!doctype html>"}, "web page"),
        ("http/protobuf", {"rejects": 1}, "rejected some spans"),
        ("grpc", {"status": 401}, "gRPC UNAUTHENTICATED"),
        ("grpc", {"rejects": 1}, "rejected some spans"),
    ],
)
def test_nothing_links_to_a_span_that_the_backend_did_not_take(
    tracing, caplog, monkeypatch, protocol, fault, cause
):
    monkeypatch.setenv("KEY", "MARKER")
    agent, traces = tracing("headers: {Authorization: {env: KEY}}", protocol)
    vars(traces).update(fault)
    for _ in range(3):
        log(agent, lines(20, agent.now, latency_ms=9000))
    assert count(agent, result="send_failed") == 60
    assert exemplars(agent) == {}
    assert "trace_id" not in agent.alerts(kind="burn")[0]["details"]
    assert caplog.text.count("cannot send spans") == caplog.text.count(cause) == 1
    assert "MARKER" not in caplog.text


@both_protocols
def test_a_dead_backend_costs_a_counter_and_one_log_line(tracing, caplog, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2")
    agent, _ = tracing(protocol=protocol, url=f"http://127.0.0.1:{free_port()}")
    for _ in range(3):
        log(agent, line(NOON))
    assert count(agent, result="send_failed") == agent.report()["requests"] == 3
    assert [record.name for record in caplog.records] == [sender.__name__]


def test_healthy_requests_wait_for_company_and_a_failure_does_not(tracing, monkeypatch):
    monkeypatch.setattr(sender, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(sender, "_MORE_PAUSES_IF_HEALTHY", 10**5)
    agent, traces = tracing()
    log(agent, line(NOON))
    for text in (line(NOON), line(NOON), line(NOON, status=500)):
        agent.append(text)
        agent.step()
        time.sleep(0.05)
    eventually(lambda: len(traces.requests) == 4, "the failure to take the others along")
    assert len(traces.exports) == 2


def test_a_full_queue_drops_healthy_requests_first(tracing, monkeypatch):
    monkeypatch.setattr(sender, "MAX_WAITING", 10)
    agent, traces = tracing()
    traces.answering.clear()
    agent.append(line(NOON))
    agent.step()
    eventually(lambda: traces.exports, "the export to start")
    for text in (lines(8, NOON), lines(7, NOON, status=500), lines(8, NOON)):
        agent.append(text)
        agent.step()
    assert (
        count(agent, result="queue_full") == count(agent, result="queue_full", **{"class": "healthy"}) == 13
    )
    traces.answering.set()
    eventually(lambda: exported(agent) == [7, 0, 4], "the rest to be exported")


def test_stopping_sends_what_waits_but_gives_up_on_a_backend_that_hangs(tracing, monkeypatch, caplog):
    monkeypatch.setattr(sender, "_PAUSE_SECONDS", 600)
    monkeypatch.setattr(sender, "FLUSH_SECONDS", 60)
    agent, traces = tracing()
    log(agent, line(NOON))
    agent.append(lines(3, NOON))
    agent.step()
    agent.feature(Tracing).stop()
    assert len(traces.requests) == 4

    agent.close()
    monkeypatch.setattr(sender, "FLUSH_SECONDS", 0.1)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60")
    agent, traces = tracing()
    traces.answering.clear()
    agent.append(line(NOON))
    agent.step()
    started = time.monotonic()
    agent.feature(Tracing).stop()
    assert time.monotonic() - started < 30
    assert "no answer before the agent stopped" in caplog.text


@both_protocols
def test_the_standard_variables_and_a_replaced_secret_apply(tracing, tmp_path, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "named")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=search")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-org=a%20b,x-key=replaced")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    (tmp_path / "key").write_text("old\n")
    agent, traces = tracing("headers: {X-Key: {file: key}}", protocol)
    log(agent, line(NOON))
    (tmp_path / "key").write_text("new\n")
    log(agent, line(NOON))
    assert [(headers["x-org"], headers["x-key"]) for headers in traces.headers] == [
        ("a b", "old"),
        ("a b", "new"),
    ]
    resource = as_dict(traces.exports[0].resource_spans[0].resource.attributes)
    assert (resource["service.name"], resource["team"]) == ("named", "search")


def test_a_missing_secret_stops_the_agent_from_starting(tracing):
    with pytest.raises(UsageError, match="NO_SUCH_KEY"):
        tracing("headers: {Authorization: {env: NO_SUCH_KEY}}")


def test_an_agent_does_not_export_to_itself(stepped, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:9821")
    assert not any(isinstance(part, Tracing) for part in stepped().engine.parts.all)
    assert "localhost:9821 is this agent" in caplog.text


def test_without_an_endpoint_no_sdk_protobuf_or_grpc_is_loaded(tmp_path):
    program = f"""
import sys, pathlib
from tests.support.agent import SteppedAgent
agent = SteppedAgent(pathlib.Path({str(tmp_path)!r}))
agent.http.post("/v1/traces", json={{}}).raise_for_status()
print([name for name in ("opentelemetry.sdk", "google.protobuf", "grpc") if name in sys.modules])
agent.close()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
