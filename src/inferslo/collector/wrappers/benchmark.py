"""The result of `vllm bench serve` or SGLang's `bench_serving`: one object, with an array for each field."""

import msgspec
from msgspec import Struct

SUMMARY_ONLY = "this is a benchmark's summary; run the benchmark with --save-detailed to get each request"


class _Result(Struct):
    completed: int
    total_input_tokens: int
    model_id: str | None = None
    input_lens: list[int] = []
    output_lens: list[int] = []
    ttfts: list[float] = []
    itls: list[list[float]] = []
    errors: list[str | None] = []


def benchmark_rows(row: bytes) -> list[bytes]:
    """Return a request line for each request. Raise ValueError if this is no such result."""
    result = msgspec.json.decode(row, type=_Result)
    lines = []
    for prompt, output, ttft, gaps, error in zip(
        result.input_lens, result.output_lens, result.ttfts, result.itls, result.errors, strict=True
    ):
        line: dict[str, object] = {"model": result.model_id, "error": error or "error"}
        if ttft and not error:
            line = {"model": result.model_id, "status": "ok", "input_tokens": prompt, "output_tokens": output}
            line |= {"ttft_s": ttft, "latency_s": round(ttft + sum(gaps), 6)}
        lines.append(msgspec.json.encode(line))
    return lines
