"""Single-line pushes from 32 connections, beside a bare FastAPI route that only reads the body."""

import asyncio
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

import uvicorn
from fastapi import FastAPI, Request

from benchmarks.harness import counted_in, cpu_seconds, plain_lines, print_header, print_row
from benchmarks.whole import whole_config
from tests.support.agent import running_agent
from tests.support.otlp import backend
from tests.support.processes import free_port, running

CONNECTIONS = 32
PUSHES = 6_400
ROUNDS = 5
TARGET = 0.2

_HEAD = "POST /v1/requests HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: {}\r\nContent-Length: {}\r\n\r\n"


def run(folder: Path) -> bool:
    port, bare_port, config, rounds = free_port(), free_port(), folder / "inferslo.yaml", []
    command = [sys.executable, "-m", __name__, bare_port]
    with backend() as traces:
        config.write_text(whole_config(traces))
        with (
            running(command, folder / "bare.log", f"http://127.0.0.1:{bare_port}/openapi.json") as bare,
            running_agent(folder, "--config", config, port=port) as agent,
        ):
            for number in range(ROUNDS):
                peer, ours = _rate(bare.pid, bare_port, number), _rate(agent.process.pid, port, number)
                rounds.append((peer, ours, ours / peer))
            if (counted := counted_in(agent.get("/metrics").text)) != ROUNDS * PUSHES:
                raise SystemExit(f"counted {counted:,.0f} requests in {ROUNDS * PUSHES:,} pushes")
    peer, ours, ratio = map(median, zip(*rounds, strict=True))
    print_header(f"Median of {ROUNDS} rounds", "A bare route", "inferslo", "Ratio", "Target")
    print_row("Pushes per CPU second", f"{peer:,.0f}", f"{ours:,.0f}", f"{ratio:.2f}", TARGET)
    return ratio >= TARGET


def _rate(pid: int, port: int, round_number: int) -> float:
    lines = plain_lines(PUSHES, start=time.time() - 1, per_second=PUSHES)
    pushes = (
        (_HEAD.format(f"{round_number}-{n}", len(line)) + line).encode() for n, line in enumerate(lines)
    )
    before = cpu_seconds(pid)
    asyncio.run(_send_all(port, iter(list(pushes))))
    return PUSHES / (cpu_seconds(pid) - before)


async def _send_all(port: int, pushes: Iterator[bytes]) -> None:
    await asyncio.gather(*(_send(port, pushes) for _ in range(CONNECTIONS)))


async def _send(port: int, pushes: Iterable[bytes]) -> None:
    """Send each push once the last was answered. An HTTP client would be slower than the servers."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for push in pushes:
        writer.write(push)
        if b'"accepted":1' not in (reply := await reader.readuntil(b"}")):
            raise SystemExit(f"a push was refused: {reply.decode()}")
    writer.close()


def _serve_bare_route(port: int) -> None:
    app = FastAPI()

    @app.post("/v1/requests")
    async def push(request: Request):
        await request.body()
        return {"accepted": 1}

    uvicorn.run(app, host="127.0.0.1", port=port, http="h11", access_log=False)


if __name__ == "__main__":
    _serve_bare_route(int(sys.argv[1]))
