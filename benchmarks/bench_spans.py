"""The agent takes and counts vLLM's spans over OTLP, beside mtail on the plain line."""

import time
from pathlib import Path
from uuid import uuid4

import grpc

from benchmarks.harness import (
    MIB,
    counted_in,
    cpu_seconds,
    mtail_lines_per_second,
    peak_bytes,
    print_header,
    print_row,
)
from tests.support.agent import running_agent
from tests.support.otlp import EXPORT, JSON, PROTOBUF, body, post, vllm_span
from tests.support.processes import free_port

EXPORTS, SPANS = 16, 512
"""OpenTelemetry's SDKs export 512 spans at a time."""
TARGET = 0.5
MAX_MIB = 128

_MISSED = ", missed"
_TRANSPORTS = {"Protobuf over HTTP": PROTOBUF, "JSON over HTTP": JSON, "gRPC": None}


def run(folder: Path) -> bool:
    mtail, met = mtail_lines_per_second(folder), True
    spans = [
        [vllm_span(end=time.time(), traceId=uuid4().hex) for _ in range(SPANS)] for _ in range(EXPORTS + 1)
    ]
    bodies = {encoding: [body(export, encoding) for export in spans] for encoding in (PROTOBUF, JSON)}
    print_header("Sent as", "Spans per CPU second", "Times mtail", "Peak MiB")
    for number, (name, content_type) in enumerate(_TRANSPORTS.items()):
        speed, peak = _measure(folder / str(number), bodies[content_type or PROTOBUF], content_type)
        ratio, mebibytes = speed / mtail, peak / MIB
        print_row(
            name,
            f"{speed:,.0f}",
            f"{ratio:.2f}{_MISSED * (ratio < TARGET)}",
            f"{mebibytes:.0f}{_MISSED * (mebibytes > MAX_MIB)}",
        )
        met &= ratio >= TARGET and mebibytes <= MAX_MIB
    print_row("Target", "", TARGET, MAX_MIB)
    return met


def _measure(folder: Path, bodies: list[bytes], content_type: str | None) -> tuple[float, int]:
    """Return the spans per CPU second and the peak size. With no content type, they go over gRPC."""
    folder.mkdir()
    address, config = f"127.0.0.1:{free_port()}", folder / "inferslo.yaml"
    config.write_text("service: inference" if content_type else f"otlp: {{grpc_listen: '{address}'}}")
    with running_agent(folder, "--config", config) as agent, grpc.insecure_channel(address) as channel:

        def send_and_count(exports: list[bytes]) -> float:
            for export in exports:
                if content_type:
                    post(agent, export, content_type).raise_for_status()
                else:
                    channel.unary_unary(EXPORT)(export)
            agent.get("/metrics")  # Counts the spans that are held.
            return cpu_seconds(agent.process.pid)

        started = send_and_count(bodies[:1])  # The first export loads libraries, which is start-up.
        seconds = send_and_count(bodies[1:]) - started
        if (count := counted_in(agent.get("/metrics").text)) != len(bodies) * SPANS:
            raise SystemExit(f"counted {count:,.0f} requests in {len(bodies) * SPANS:,} spans")
        return EXPORTS * SPANS / seconds, peak_bytes(agent.process.pid)
