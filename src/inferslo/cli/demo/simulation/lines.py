"""Simulated requests as request lines."""

from collections.abc import Iterator

from msgspec import json

from inferslo.records import FLAGS, LABELS, Batch
from inferslo.units import rfc3339


def request_lines(batch: Batch) -> Iterator[bytes]:
    """Yield one JSON line for each request, leaving out what is unknown and flags that are false."""
    for request in map(batch.request, range(len(batch))):
        line: dict[str, object] = {"ts": rfc3339(request.ts or 0), "request_id": request.request_id}
        line |= {name: getattr(request, name) or None for name in LABELS + FLAGS}
        for name in ("input_tokens", "output_tokens"):
            if (tokens := getattr(request, name)) is not None:
                line[name] = int(tokens)
        for name in ("queue_wait", "ttft", "latency"):
            if (seconds := getattr(request, f"{name}_seconds")) is not None:
                line[f"{name}_ms"] = round(seconds * 1000, 1)
        line["status"] = request.outcome.word
        yield json.encode({key: value for key, value in line.items() if value is not None}) + b"\n"
