"""OTLP's rules for HTTP and gRPC, on the receiving side."""

import gzip
import os
import socket
import subprocess
import time

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from inferslo.agent.http.otlp import OtlpReceiver
from inferslo.errors import UsageError
from tests.support.agent import INFERSLO, running_agent
from tests.support.otlp import CHAT, JSON, PROTOBUF, VLLM, backend, body, post, send, span, vllm_span
from tests.support.processes import eventually, free_port
from tests.support.traffic import line

both_encodings = pytest.mark.parametrize("content_type", [JSON, PROTOBUF])


def status_of(reply):
    if reply.headers["content-type"] == JSON:
        return reply.json()["code"], reply.json()["message"]
    status = Status.FromString(reply.content)
    return status.code, status.message


@both_encodings
def test_gzip_is_read_and_the_reply_is_in_kind(stepped, content_type):
    agent = stepped()
    packed = gzip.compress(body([vllm_span()], content_type))
    reply = post(agent, packed, f"{content_type}; charset=utf-8", **{"Content-Encoding": "gzip"})
    assert (reply.status_code, reply.headers["content-type"]) == (200, content_type)
    assert reply.content == (b"{}" if content_type == JSON else b"")
    assert agent.report()["requests"] == 1


@pytest.mark.parametrize(
    ("content", "content_type"),
    [(b"", PROTOBUF), (b"", JSON), (b"{}", JSON), (b'{"resourceSpans":[{"scopeSpans":null}],"new":1}', JSON)],
)
def test_an_empty_export_succeeds(stepped, content, content_type):
    assert post(stepped(), content, content_type).status_code == 200


def test_json_as_other_sdks_write_it(stepped):
    agent = stepped()
    written = span(CHAT | {"gen_ai.usage.input_tokens": {"intValue": 7}, "gen_ai.prompt": "cut \ud83d"})
    written |= {"traceId": written["traceId"].upper(), "kind": "SPAN_KIND_CLIENT"}
    written |= {"endTimeUnixNano": int(written["endTimeUnixNano"]), "status": {"code": "STATUS_CODE_ERROR"}}
    post(agent, b"\xef\xbb\xbf" + body([written]).replace(b"a span", b"a \xff")).raise_for_status()
    assert agent.report()["outcomes"]["error"] == 1
    assert agent.report()["tokens"]["input"] == 7


@both_encodings
def test_spans_without_usable_ids_are_a_partial_success(stepped, content_type):
    agent = stepped()
    reply = send(
        agent, span(CHAT, traceId="abcd"), span(CHAT, spanId="0" * 16), span(CHAT), content_type=content_type
    )
    if content_type == JSON:
        rejected, message = reply.json()["partialSuccess"].values()
    else:
        partial = ExportTraceServiceResponse.FromString(reply.content).partial_success
        rejected, message = partial.rejected_spans, partial.error_message
    assert int(rejected) == 2
    assert "hex" in message
    assert (agent.report()["requests"], agent.report()["rejected_lines"]) == (1, 2)


@both_encodings
@pytest.mark.parametrize(
    ("content", "headers", "http_status", "code", "result"),
    [
        (b"[MARKER", {}, 400, 3, "unreadable"),
        (b'{"resourceSpans": "MARKER"}', {}, 400, 3, "unreadable"),
        (b"MARKER", {"Content-Encoding": "gzip"}, 400, 3, "unreadable"),
        (b"MARKER", {"Content-Encoding": "br"}, 415, 3, "unreadable"),
        (gzip.compress(b" " * 5000), {"Content-Encoding": "gzip"}, 413, 8, "too_large"),
        (b'{"resource_spans": [{"MARKER": 1}]}', {}, 400, 3, "unreadable"),
    ],
    ids=["garbage", "wrong shape", "not gzip", "brotli", "too large unpacked", "other keys"],
)
def test_a_refusal_is_a_status_in_kind(stepped, content_type, content, headers, http_status, code, result):
    agent = stepped("limits: {body_size: 4KiB}")
    reply = post(agent, content, content_type, **headers)
    assert (reply.status_code, reply.headers["content-type"]) == (http_status, content_type)
    assert status_of(reply)[0] == code
    assert b"MARKER" not in reply.content
    assert agent.metrics().sum("inferslo_pushes_total", source="otlp", result=result) == 1


def test_another_content_type_is_refused_with_the_fix(stepped):
    reply = post(stepped(), b"{}", "text/plain")
    assert reply.status_code == 415
    assert "application/json" in status_of(reply)[1]


def test_an_unwritable_ledger_asks_for_a_retry_which_then_counts(stepped):
    agent, content = stepped(), body([vllm_span()])
    db = agent.engine.ledger._db
    # The span's receipt is written by then, and must be taken back.
    db.execute("CREATE TEMP TRIGGER full BEFORE INSERT ON notes BEGIN SELECT RAISE(ABORT, 'disk full'); END")
    reply = post(agent, content)
    assert (reply.status_code, status_of(reply)[0], reply.headers["retry-after"]) == (503, 14, "2")
    db.execute("DROP TRIGGER full")
    post(agent, content).raise_for_status()
    assert agent.report()["requests"] == 1


def test_grpc_refuses_what_is_too_large_unreadable_or_cannot_be_stored(stepped):
    address = f"127.0.0.1:{free_port()}"
    agent = stepped(f"otlp: {{grpc_listen: '{address}'}}\nlimits: {{body_size: 4KiB}}")
    receiver = agent.feature(OtlpReceiver)
    receiver.start()

    def code(content, **options):
        with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
            channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(
                content, **options
            )
        return refusal.value.code().name

    try:
        large = body([span(CHAT | {"gen_ai.prompt": "x" * 5000})], PROTOBUF)
        assert code(large) == code(large, compression=grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"
        assert code(b"[not protobuf") == "INVALID_ARGUMENT"
        agent.engine.ledger._db.execute("PRAGMA query_only = ON")
        assert code(body([vllm_span()], PROTOBUF)) == "UNAVAILABLE"
        agent.engine.ledger._db.execute("PRAGMA query_only = OFF")
    finally:
        receiver.stop()
    assert agent.report()["requests"] == 0


def test_a_grpc_port_in_use_is_an_error_even_if_its_owner_would_share_it(stepped):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        agent = stepped(f"otlp: {{grpc_listen: ':{taken.getsockname()[1]}'}}")
        with pytest.raises(UsageError, match=r"already in use.*otlp\.grpc_listen"):
            agent.feature(OtlpReceiver).start()


def export_with_the_sdk(exporter, marker):
    """Export a client's call with vLLM's span beneath it, vLLM's span alone, and a failed call."""
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer, prompt = provider.get_tracer("an application"), {"gen_ai.input.messages": marker}
    with tracer.start_as_current_span(f"handle {marker}"):
        tokens = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 21}
        with tracer.start_as_current_span("chat gpt", None, trace.SpanKind.CLIENT, CHAT | prompt | tokens):
            tracer.start_span("llm_request", None, trace.SpanKind.SERVER, VLLM).end()
        tracer.start_span(
            "llm_request", None, trace.SpanKind.SERVER, VLLM, start_time=time.time_ns() - 10**9
        ).end()
        with pytest.raises(TimeoutError), tracer.start_as_current_span("chat gpt", attributes=CHAT) as call:
            call.add_event("gen_ai.user.message", {"content": marker})
            call.set_attribute("http.target", f"/v1/chat?key={marker}")
            raise TimeoutError(f"no answer to {marker}")
    provider.shutdown()


def test_the_real_sdk_reaches_the_real_agent_over_both_transports_and_nothing_private_stays(tmp_path):
    marker, grpc_address = "MARKER-7f3a", f"127.0.0.1:{free_port()}"
    headers = {"authorization": f"Bearer {marker}"}
    config = tmp_path / "inferslo.yaml"
    config.write_text(f"otlp: {{grpc_listen: '{grpc_address}'}}")
    with backend() as traces:
        environment = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": traces.url}
        environment["OTEL_EXPORTER_OTLP_HEADERS"] = f"authorization=Bearer%20{marker},Bearer {marker}"
        with running_agent(tmp_path, "--config", config, env=environment) as agent:
            url = f"{agent.url}/v1/traces"
            export_with_the_sdk(HttpExporter(url, headers=headers, compression=Compression.Gzip), marker)
            export_with_the_sdk(GrpcExporter(f"http://{grpc_address}", headers=headers), marker)
            report = agent.report()
            assert (report["requests"], report["outcomes"]["timeout"]) == (6, 2)
            assert (report["tokens"]["input"], report["tokens"]["output"]) == (400, 84)
            logged = line(time.time(), prompt=marker, status=500, error=f"failed on {marker}")
            agent.http.post("/v1/requests", content=logged, headers=headers).raise_for_status()
            eventually(lambda: traces.requests, "the logged request's span")
            shown = [agent.get(path).content for path in ("/metrics", "/v1/report", "/v1/alerts")]
            shown.append(send(agent, span({"gen_ai.prompt": marker} | CHAT, spanId=marker)).content)
            agent.process.kill()
    assert len(traces.requests) == 1, "requests that arrived as spans get no second span"
    assert traces.headers[0]["authorization"] == f"Bearer {marker}"
    shown += [export.SerializeToString() for export in traces.exports]
    shown += [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not [text for text in shown if marker.encode() in text]
    assert "part of OTEL_EXPORTER_OTLP_HEADERS is ignored" in (tmp_path / "agent.log").read_text()
    command = [*INFERSLO, "report", "--state", tmp_path / "state", "--format", "json"]
    assert '"requests":7' in subprocess.check_output(command, text=True).replace(" ", "")
