"""Seeded request lines for a simulated chat service, healthy or overloaded."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import json

from inferslo.agent.demo.plot import Plot
from inferslo.units import rfc3339

MAIN_MODEL = "llama-3.1-8b"


class _Workload(NamedTuple):
    route: str
    model: str
    input_tokens: int
    cached_input_tokens: int
    output_tokens: int
    seconds_per_token: float


_WORKLOADS = (
    *[_Workload("/chat", MAIN_MODEL, 900, 400, 70, 0.014)] * 6,
    *[_Workload("/summarize", MAIN_MODEL, 2_600, 100, 80, 0.014)] * 2,
    *[_Workload("/classify", "qwen-2.5-1.5b", 300, 200, 6, 0.006)] * 2,
)


class Traffic:
    def __init__(self, seed: int, plot: Plot, start: float) -> None:
        self._plot = plot
        self._random = random.Random(seed)
        self._next_at = start

    def until(self, end: float) -> Iterator[bytes]:
        """Yield the lines of the requests that end before `end`."""
        while self._next_at < end:
            yield json.encode(self._request()) + b"\n"
            self._next_at += self._random.expovariate(self._plot.requests_per_second(self._next_at))

    def _request(self) -> dict[str, object]:
        chance, overloaded = self._random, self._plot.overloaded(self._next_at)
        work = chance.choice(_WORKLOADS)
        input_tokens = round(work.input_tokens * chance.lognormvariate(0, 0.4))
        line: dict[str, object] = {
            "ts": rfc3339(self._next_at),
            "request_id": f"{chance.getrandbits(48):012x}",
            "route": work.route,
            "model": work.model,
            "input_tokens": input_tokens,
        }
        fate = chance.random()
        if fate < (0.06 if overloaded else 0.0001):
            return line | {"latency_ms": round(chance.uniform(1, 4), 1), "status": "overloaded"}
        if fate < (0.075 if overloaded else 0.0002):
            return line | {"latency_ms": 30_000, "status": "oom" if chance.random() < 0.2 else "timeout"}
        output_tokens = max(1, round(work.output_tokens * chance.lognormvariate(0, 0.45)))
        spread = chance.uniform(0.5, 1.5) if overloaded else chance.expovariate(1)
        queue_wait = self._plot.queue_wait_seconds(self._next_at) * spread
        ttft = queue_wait + 0.03 + input_tokens * 0.00012
        latency = ttft + (output_tokens - 1) * work.seconds_per_token * chance.lognormvariate(0, 0.08)
        return line | {
            "cached_input_tokens": min(work.cached_input_tokens, input_tokens),
            "output_tokens": output_tokens,
            "queue_wait_ms": round(queue_wait * 1000, 1),
            "ttft_ms": round(ttft * 1000, 1),
            "latency_ms": round(latency * 1000, 1),
            "status": "cancelled" if fate > (0.97 if overloaded else 0.995) else "ok",
        }
