"""Sends one request of a load test, times it from when it was due, and writes its line."""

import asyncio
import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import httpx

from inferslo import __version__
from inferslo.collector.probes.client import Measurement, connect, measure
from inferslo.config.probes import Target
from inferslo.errors import UsageError
from inferslo.instrument.line import format_line
from inferslo.planning.loadtest.prompts import Prompts
from inferslo.planning.loadtest.steps import Size
from inferslo.records import LABELS, Outcome, Request

_AS_NAMED = (
    *LABELS,
    "request_id",
    "stream",
    "cold_start",
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "output_tokens",
    "error_kind",
)


class Done(NamedTuple):
    request: Request
    due: float
    """A reading of perf_counter."""
    size: Size
    cause: str = ""


class Sender:
    def __init__(self, target: Target, labels: Mapping[str, Any], log: BinaryIO) -> None:
        self.target, self._labels, self._log = target, labels, log
        self.log_problem: str | None = None
        self.prompts = Prompts()
        self._idle: list[httpx.AsyncClient] = []

    async def first(self, size: Size) -> Done:
        """Send the cold request, and learn from it how to ask. Raise UsageError if it fails."""
        plain, done = self.target, list[Done]()
        if plain.kind == "openai":
            # vLLM, SGLang and llama-server then write every token that is asked for. OpenAI refuses it.
            body = json.dumps({"ignore_eos": True, **json.loads(plain.body or "{}")})
            self.target = plain.model_copy(update={"body": body})
            await self.send(size, time.perf_counter(), done)
        if not done or done[-1].request.outcome is Outcome.INVALID:
            self.target = plain
            await self.send(size, time.perf_counter(), done)
        request, _, _, cause = done[-1]
        if request.outcome is not Outcome.OK:
            raise UsageError(f"the first request to {plain.address} failed, so no load was sent: {cause}")
        request.cold_start = True
        self.write(request)
        return done[-1]

    async def send(self, size: Size, due: float, done: list[Done]) -> None:
        """Add the result to `done`, even if the task is cancelled."""
        name = f"inferslo-loadtest-{secrets.token_hex(8)}"
        request = Request(outcome=Outcome.CANCELLED, model=self.target.model, stream=self.target.streams)
        cause, started = "", time.perf_counter()
        try:
            if started - due >= self.target.timeout:
                request.outcome, cause = Outcome.TIMEOUT, "it could not be sent in time; see the other notes"
            else:
                started, measured = await self._measure(size, name)
                request, cause = measured.request, measured.cause
        finally:
            # Counting from when it was sent would hide the queue that forms here when the server is slow.
            waited = max(started - due, 0)
            latency = waited + (request.latency_seconds or time.perf_counter() - started)
            request = replace(
                request,
                ts=time.time() - (time.perf_counter() - due - latency),
                latency_seconds=latency,
                ttft_seconds=request.ttft_seconds and request.ttft_seconds + waited,
                request_id=name,
                cold_start=False,
                **self._labels,
            )
            done.append(Done(request, due, size, cause))

    def write(self, request: Request) -> None:
        line = {name: getattr(request, name) for name in _AS_NAMED} | {"status": request.outcome.word}
        for name, seconds in (("latency_ms", request.latency_seconds), ("ttft_ms", request.ttft_seconds)):
            line[name] = seconds and seconds * 1000
        try:
            self._log.write(format_line(request.ts or 0, line))
        except OSError as error:
            self.log_problem = f"some request lines could not be written ({error.strerror})"

    async def hang_up(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(http.aclose() for http in idle))

    async def _measure(self, size: Size, name: str) -> tuple[float, Measurement]:
        # A client for each request in flight: a shared pool scans all its connections at every turn.
        http = self._idle.pop() if self._idle else connect(self.target)
        headers = {"user-agent": f"inferslo-loadtest/{__version__}", "x-request-id": name}
        try:
            prompt = self.prompts.make(size.input_tokens)
            return time.perf_counter(), await measure(http, self.target, prompt, size.output_tokens, headers)
        finally:
            self._idle.append(http)
