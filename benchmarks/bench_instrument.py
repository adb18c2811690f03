"""What the transport adds to a request and to each chunk, beside the bare transport."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import httpx
import httpx2

from benchmarks.harness import print_header, print_row
from inferslo.instrument import Advice, AdviceClient, Transport, dropped_lines, flush

TARGET_REQUEST_US, TARGET_CHUNK_US = 500, 20
ROUNDS = 5
FEW, MANY = 1, 501

_CAPTURE = Path(__file__).parents[1] / "tests/instrument/captures/llama-server/seq00.stream"
_URL = "http://model.test/v1/chat/completions"
_BODY = json.dumps(
    {"messages": [{"role": "user", "content": "word " * 1500}], "model": "smol", "stream": True}
)


def _answering(library: Any, tokens: int) -> Any:
    """Return a transport that replays llama-server's stream from memory, where nothing hides the cost."""
    role, token, *_, stop, usage, done = (e + b"\n\n" for e in _CAPTURE.read_bytes().strip().split(b"\n\n"))
    chunks = [role, *[token] * tokens, stop, usage, done]

    class Stream(library.SyncByteStream, library.AsyncByteStream):
        def __iter__(self) -> Iterator[bytes]:
            yield from chunks

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for chunk in chunks:
                yield chunk

    headers = {"content-type": "text/event-stream"}
    return library.MockTransport(lambda _: library.Response(200, headers=headers, stream=Stream()))


def _cpu_us(library: Any, is_async: bool, transport: Any, requests: int) -> float:
    """Return the process's CPU time a request. The writer's thread is in it, woken for each line."""

    async def send_async() -> None:
        client = library.AsyncClient(transport=transport)
        for _ in range(requests):
            await client.post(_URL, content=_BODY)
            time.sleep(0.0005)

    started = time.process_time()
    if is_async:
        asyncio.run(send_async())
    else:
        client = library.Client(transport=transport)
        for _ in range(requests):
            client.post(_URL, content=_BODY)
            time.sleep(0.0005)
    flush(60)
    return (time.process_time() - started) / requests * 1e6


class _Overloaded(AdviceClient):
    """Always advises a cap and a concurrency limit, and asks no agent."""

    def _keep_fresh(self) -> None:
        cap = Advice(
            action="cap_output_tokens", scope={"model": "smol"}, parameters={"max_output_tokens": 256}
        )
        self._known = (
            math.inf,
            (cap, Advice(action="limit_concurrency", scope={}, parameters={"max_concurrency": 8})),
        )


def _costs(library: Any, is_async: bool, tokens: int, requests: int, log: Path) -> list[float]:
    """Return the least cost, bare, measured and with advice applied, over rounds that alternate."""
    bare = _answering(library, tokens)
    advised = Transport(
        bare, destination=log, advice=_Overloaded(), apply=["cap_output_tokens", "limit_concurrency"]
    )
    transports = (bare, Transport(bare, destination=log), advised)
    rounds = [[_cpu_us(library, is_async, one, requests) for one in transports] for _ in range(ROUNDS)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def run(folder: Path) -> bool:
    met, short_requests, long_requests = True, 300, 30
    print_header("CPU µs added", "To a request", "With advice applied", "To a chunk")
    for library in (httpx, httpx2):
        for is_async in (False, True):
            log = folder / f"{library.__name__}-{is_async}.log"
            short = _costs(library, is_async, FEW, short_requests, log)
            long = _costs(library, is_async, MANY, long_requests, log)
            bare, measured, _ = ((many - few) / (MANY - FEW) for few, many in zip(short, long, strict=True))
            counted = log.read_text().count('"output_tokens":12,')
            each = ROUNDS * (short_requests + long_requests)
            if counted != 2 * each or log.read_text().count('"degraded":true') != each or dropped_lines():
                raise SystemExit(f"only {counted:,} requests have a whole line")
            name = f"{library.__name__} {'async' if is_async else 'sync'}"
            added = f"{short[1] - short[0]:.0f}", f"{short[2] - short[0]:.0f}", f"{measured - bare:.1f}"
            print_row(name, *added)
            met &= short[1] - short[0] < TARGET_REQUEST_US and measured - bare < TARGET_CHUNK_US
    print_row("Target", TARGET_REQUEST_US, "", TARGET_CHUNK_US)
    return met
