"""Exported spans in a real OTLP backend, Phoenix, and their exemplars in real Prometheus."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.agent import running_agent
from tests.support.needs import ROOT, missing, python_program
from tests.support.otlp import PARENT, TRACE, backend
from tests.support.processes import eventually, free_port, running
from tests.support.prometheus import prometheus
from tests.support.traffic import line

MARKER = "MARKER-7f3a"
PHOENIX = ("arize-phoenix==20.26.1", "opentelemetry-sdk<1.46", "opentelemetry-instrumentation>=0.60b0")


def test_prometheus_stores_an_exemplar_of_an_exported_span(tmp_path):
    with (
        backend() as traces,
        running_agent(tmp_path, env=os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": traces.url}) as agent,
        prometheus(tmp_path, [agent.url]) as server,
    ):
        ended_at = round(time.time(), 3)
        request = line(ended_at, latency_ms=4200, traceparent=f"00-{TRACE}-{PARENT}-01")
        agent.http.post("/v1/requests", content=request).raise_for_status()
        url, query = f"{server.url}/api/v1/query_exemplars", {"query": "inferslo_latency_seconds_bucket"}
        (series,) = eventually(lambda: httpx.get(url, params=query).json()["data"], "an exemplar")
    (exemplar,) = series["exemplars"]
    assert series["seriesLabels"]["le"] == "5.0"
    assert exemplar["labels"] == {"trace_id": TRACE, "span_id": traces.requests[0].span_id.hex()}
    assert exemplar["value"] == "4.2"
    assert abs(exemplar["timestamp"] - ended_at) < 0.01


@pytest.mark.heavy
def test_phoenix_gives_back_a_span_and_its_parent_over_http_and_grpc(tmp_path):
    """Phoenix's gRPC port listens on every interface, so it all runs where there is only loopback."""
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        missing("this test needs Linux, and permission to make a network namespace with unshare")
    phoenix = python_program("phoenix", "phoenix", *PHOENIX)
    command = [*isolated, sys.executable, "-m", "tests.stack.test_traces", phoenix, tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
    assert result.stdout.split() == ["http/protobuf", "grpc"]


def raise_loopback():
    """What `ip link set lo up` does, since slim images have no `ip`."""
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def check_phoenix(phoenix, folder):
    ports = {"http/protobuf": free_port(), "grpc": free_port()}
    url = f"http://127.0.0.1:{ports['http/protobuf']}"
    settings = {
        "HOST": "127.0.0.1",
        "PORT": ports["http/protobuf"],
        "GRPC_PORT": ports["grpc"],
        "WORKING_DIR": folder / "phoenix",
        "TELEMETRY_ENABLED": "false",
        "ALLOW_EXTERNAL_RESOURCES": "false",
        "DISABLE_AGENT_ASSISTANT": "true",
        "ENABLE_MCP_SERVER": "false",
        "ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    environment = os.environ | {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    with running([phoenix, "serve"], folder / "phoenix.log", f"{url}/healthz", env=environment):
        for protocol, port in ports.items():
            check_round_trip(folder / str(port), protocol, f"http://127.0.0.1:{port}", url)
            print(protocol)


def check_round_trip(folder, protocol, endpoint, phoenix_url):
    folder.mkdir()
    application = TracerProvider()
    application.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{phoenix_url}/v1/traces")))
    with application.get_tracer("an application").start_as_current_span("answer") as parent:
        ids = parent.get_span_context()
    trace_id, parent_id, ended_at = f"{ids.trace_id:032x}", f"{ids.span_id:016x}", int(time.time()) - 60
    request = line(
        ended_at,
        traceparent=f"00-{trace_id}-{parent_id}-01",
        queue_wait_ms=100,
        ttft_ms=300,
        latency_ms=4000,
        input_tokens=50,
        status=504,
        error=f"gave up on {MARKER}",
        prompt=MARKER,
    )
    variables = {"ENDPOINT": endpoint, "PROTOCOL": protocol, "HEADERS": f"x-api-key={MARKER}"}
    environment = os.environ | {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}

    def whole_trace():
        stored = httpx.get(f"{phoenix_url}/v1/projects/default/spans", timeout=60).json().get("data", [])
        found = {span["name"]: span for span in stored if span["context"]["trace_id"] == trace_id}
        return len(found) == 5 and found

    with running_agent(folder, env=environment) as agent:
        headers = {"Authorization": f"Bearer {MARKER}"}
        agent.http.post("/v1/requests", content=request, headers=headers).raise_for_status()
        spans = eventually(whole_trace, "the trace to be stored")
        eventually(
            lambda: agent.metrics().sum("inferslo_trace_exports_total", result="exported"), "its count"
        )
    chat = spans["chat m"]
    assert chat["parent_id"] == spans["answer"]["context"]["span_id"] == parent_id
    assert {spans[name]["parent_id"] for name in ("queue", "prefill", "decode")} == {
        chat["context"]["span_id"]
    }
    times = [datetime.fromisoformat(chat[edge]).timestamp() for edge in ("start_time", "end_time")]
    assert times == [ended_at - 4, ended_at]
    assert (chat["status_code"], chat["attributes"]["error.type"]) == ("ERROR", "timeout")
    assert chat["attributes"]["gen_ai.usage.input_tokens"] == 50
    assert MARKER not in str(spans)


if __name__ == "__main__":
    raise_loopback()
    check_phoenix(sys.argv[1], Path(sys.argv[2]))
