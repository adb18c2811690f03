"""What taking spans and exporting them add to the agent's memory and CPU time."""

import time
from pathlib import Path
from uuid import uuid4

import grpc

from benchmarks.harness import cpu_seconds, measure_agent, peak_bytes, write_plain_log
from tests.support.agent import running_agent
from tests.support.otlp import JSON, PROTOBUF, backend, body, post, vllm_span
from tests.support.processes import eventually, free_port
from tests.support.traffic import lines

EXPORTS, SPANS = 12, 512
BACKLOG = 500_000
MAX_BYTES = 128 * 2**20

_EXPORT_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def run(folder: Path) -> bool:
    cases = [
        ("pushed lines only", None, None),
        ("spans in, JSON", JSON, None),
        ("spans in, protobuf", PROTOBUF, None),
        ("spans in, gRPC", "grpc", None),
        ("spans out, HTTP", None, "http/protobuf"),
        ("spans out, gRPC", None, "grpc"),
        ("in by gRPC, out by HTTP", "grpc", "http/protobuf"),
    ]
    peaks = []
    for index, (name, inward, outward) in enumerate(cases):
        peak, speed = _measure(folder / str(index), inward, outward)
        peaks.append(peak)
        taken = f"{speed:>10,.0f} spans taken per CPU second" if speed else ""
        print(f"{name:<28}{peak / 2**20:>5.0f} MiB{(peak - peaks[0]) / 2**20:>+5.0f}{taken}")
    data = folder / "requests.jsonl"
    write_plain_log(data, BACKLOG)
    with backend() as traces:
        for name, config in (("off", ""), ("on", f"traces: {{endpoint: '{traces.url}'}}")):
            cost = measure_agent(folder / name, data, BACKLOG, config)
            print(
                f"{BACKLOG:,} lines, export {name:<4}{cost.cpu_seconds:>6.2f} CPU seconds, start-up included"
            )
    return max(peaks) <= MAX_BYTES


def _measure(folder: Path, inward: str | None, outward: str | None) -> tuple[int, float | None]:
    """Return the peak size, and how many spans are taken per CPU second."""
    folder.mkdir()
    address, config, speed = f"127.0.0.1:{free_port()}", folder / "inferslo.yaml", None
    with backend(outward) as traces:
        sections = [f"otlp: {{grpc_listen: '{address}'}}"] * (inward == "grpc")
        sections += [f"traces: {{endpoint: '{traces.url}', protocol: {outward}}}"] * bool(outward)
        config.write_text("\n".join(sections))
        with running_agent(folder, "--config", config) as agent, grpc.insecure_channel(address) as channel:
            failures = lines(600, time.time(), status=500, ttft_ms=200, queue_wait_ms=50)
            agent.http.post("/v1/requests", content=failures).raise_for_status()
            if outward:
                eventually(lambda: len(traces.requests) == 600, "the spans to be exported")
            if inward:
                started = cpu_seconds(agent.process.pid)
                for _ in range(EXPORTS):
                    spans = [vllm_span(end=time.time(), traceId=uuid4().hex) for _ in range(SPANS)]
                    if inward == "grpc":
                        channel.unary_unary(_EXPORT_METHOD)(body(spans, PROTOBUF))
                    else:
                        post(agent, body(spans, inward), inward).raise_for_status()
                agent.report()  # Counts the spans that are held.
                speed = EXPORTS * SPANS / (cpu_seconds(agent.process.pid) - started)
            if agent.metrics().sum("inferslo_requests_total") != 600 + bool(inward) * EXPORTS * SPANS:
                raise SystemExit("the agent's count is wrong")
            return peak_bytes(agent.process.pid), speed
