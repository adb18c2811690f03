"""Sends the scenario's requests through the transport to the real server, with the real agent watching."""

import asyncio
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.degrade.figures import Arm
from benchmarks.degrade.scenario import END, SLOTS, TIMEOUT_SECONDS, Scenario, reply_tokens
from inferslo.instrument import AdviceClient, Transport, flush
from tests.support.agent import running_agent
from tests.support.llama import MODEL, llama_server

_CALIBRATION_REQUESTS = 48


@contextmanager
def server(folder: Path) -> Iterator[str]:
    """Yield the URL of a llama-server that has the last core to itself, as far as we can see to that."""
    with llama_server(folder, "--threads-http", 256, slots=SLOTS, context=256) as started:
        core = max(os.sched_getaffinity(0))
        for thread in psutil.Process(started.process.pid).threads():
            os.sched_setaffinity(thread.id, {core})
            if os.geteuid() == 0:
                os.setpriority(os.PRIO_PROCESS, thread.id, -20)
        yield f"{started.url}/v1/completions"


async def capacity_per_second(url: str) -> float:
    """Keep every slot busy, and return how many average requests a second that comes to."""
    chance = random.Random(0)
    sizes = sorted(reply_tokens(chance) for _ in range(100 * _CALIBRATION_REQUESTS))[50::100]
    chance.shuffle(sizes)
    async with httpx.AsyncClient(timeout=None, trust_env=False) as client:
        await _ask(client, url, 8)
        began = time.monotonic()
        if not all(await asyncio.gather(*(_ask(client, url, tokens) for tokens in sizes))):
            raise SystemExit("llama-server failed requests while it was calibrated; see llama-server.log")
        return len(sizes) / (time.monotonic() - began)


def run_arm(folder: Path, url: str, scenario: Scenario, *, applied: bool) -> Arm:
    folder.mkdir()
    log, settings = folder / "requests.log", folder / "inferslo.yaml"
    log.touch()
    settings.write_text(scenario.configuration())
    with running_agent(folder, log, "--config", settings) as agent:
        advice = AdviceClient(agent.url) if applied else None
        transport = Transport(
            httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None, max_keepalive_connections=0)),
            destination=log,
            advice=advice,
            apply=["cap_output_tokens", "limit_concurrency"] if applied else [],
        )
        arm = asyncio.run(_drive(transport, url, agent.url, scenario))
        flush()
        if advice:
            advice.close()
    return arm


async def _drive(transport: Transport, url: str, agent_url: str, scenario: Scenario) -> Arm:
    arm, began = Arm([], []), time.monotonic()

    def clock() -> float:
        return time.monotonic() - began

    async def send(due: float, tokens: int) -> None:
        await asyncio.sleep(due - clock())
        ok = await _ask(client, url, tokens)
        arm.requests.append((clock(), clock() - due, ok))

    async def watch() -> None:
        known: list[Any] = []
        while clock() < END:
            reply = (await plain.get(f"{agent_url}/v1/advice")).raise_for_status().json()
            advice = [each for each in reply["advice"] if each["action"]]
            if known != (known := [(each["action"], each["parameters"]) for each in advice]):
                arm.advice.append((clock(), advice))
                print(f"  {clock():3.0f} s: {known or 'lifted'}", flush=True)
            await asyncio.sleep(1)

    async with (
        httpx.AsyncClient(transport=transport, timeout=TIMEOUT_SECONDS) as client,
        httpx.AsyncClient(timeout=TIMEOUT_SECONDS, trust_env=False) as plain,
    ):
        await asyncio.gather(watch(), *(send(*arrival) for arrival in scenario.arrivals()))
    return arm


async def _ask(client: httpx.AsyncClient, url: str, tokens: int) -> bool:
    body = {
        "model": MODEL,
        "prompt": "Once upon a time",
        "max_tokens": tokens,
        "ignore_eos": True,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    try:
        return (await client.post(url, json=body)).is_success
    except httpx.TransportError:
        return False
