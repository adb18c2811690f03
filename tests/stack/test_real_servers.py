"""The openai SDK drives real llama-server and real Ollama. Its own measurements are the truth."""

import asyncio
import json
import time
from collections import Counter
from dataclasses import dataclass
from uuid import uuid4

import anthropic
import openai
import pytest

from inferslo.instrument import flush, instrument_client
from tests.support.agent import running_agent
from tests.support.llama import MODEL, llama_server, ollama
from tests.support.processes import eventually

MARKER = "zq7731"
TOLERANCE_MS = 20
CONTEXT = 192


@dataclass
class Truth:
    id: str
    outcome: str = "ok"
    ttft_ms: float | None = None
    latency_ms: float = 0
    tokens: tuple = (None, None)


class Driver:
    def __init__(self, url, log):
        client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=MARKER, max_retries=0, timeout=300)
        self.client, self.log, self.truths = instrument_client(client, destination=log), log, []

    async def ask(self, topic, *, stream=True, cancel=False):
        self.truths.append(truth := Truth(uuid4().hex))
        started, usage = time.perf_counter(), None
        try:
            reply = await self.client.chat.completions.create(
                model=MODEL,
                messages=[{"role": "user", "content": f"Write a long essay about {topic}. {MARKER}"}],
                max_tokens=120 if cancel else 6,
                temperature=0,
                extra_headers={"X-Request-Id": truth.id},
                **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
            )
            usage = await self._read(reply, truth, started, cancel) if stream else reply.usage
        except openai.BadRequestError:
            truth.outcome = "invalid"
        truth.latency_ms = (time.perf_counter() - started) * 1000
        if usage:
            truth.tokens = usage.prompt_tokens, usage.completion_tokens
        return truth

    async def _read(self, reply, truth, started, cancel):
        async with reply:
            async for chunk in reply:
                if truth.ttft_ms is None and chunk.choices and chunk.choices[0].delta.content:
                    truth.ttft_ms = (time.perf_counter() - started) * 1000
                    if cancel:
                        truth.outcome = "cancelled"
                        break
        return chunk.usage

    def lines(self):
        assert flush(60)
        return {line["request_id"]: line for line in map(json.loads, self.log.read_text().splitlines())}

    async def ttft_errors(self):
        """Send one request alone, three at once to the single slot, and one that is cancelled."""
        alone = await self.ask("rivers")
        queued = await asyncio.gather(*map(self.ask, ("chess", "bread", "volcanoes")))
        first, _, last = sorted(queued, key=lambda truth: truth.ttft_ms)
        assert last.ttft_ms > first.latency_ms, "the last request did not wait in the queue"
        truths, lines = [alone, *queued, await self.ask("the sea", cancel=True)], self.lines()
        return [truth.ttft_ms - lines[truth.id]["ttft_ms"] for truth in truths]

    async def drive(self):
        async with self.client:
            await self.ask("loading the model")
            await self.client.models.list()
            # A busy machine can pause the client between its stopwatch and ours. That only ever adds to
            # the difference, and not to the same request each time, as a real fault would.
            errors = await self.ttft_errors()
            for _ in range(4):
                if max(errors) > TOLERANCE_MS:
                    errors = list(map(min, errors, await self.ttft_errors()))
            await self.ask("long " * 2 * CONTEXT)
            await self.ask("maps", stream=False)
        return errors


@pytest.fixture(
    scope="module",
    params=[llama_server, pytest.param(ollama, marks=pytest.mark.heavy)],
    ids=lambda start: start.__name__,
)
def driven(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with (
        request.param(folder, slots=1, context=CONTEXT) as server,
        running_agent(folder, server.log) as agent,
    ):
        driver = Driver(server.url, folder / "requests.log")
        yield request.param, driver, asyncio.run(driver.drive()), agent


def test_the_transports_lines_match_the_clients_own_measurements(driven, cli):
    server, driver, ttft_errors, _ = driven
    lines = driver.lines()
    assert min(ttft_errors) >= 0
    assert max(ttft_errors) <= TOLERANCE_MS
    assert driver.log.read_text().count("\n") == len(driver.truths)
    for truth in driver.truths:
        line = lines[truth.id]
        assert line["status"] == truth.outcome.replace("invalid", "400")
        assert (line.get("input_tokens"), line.get("output_tokens")) == truth.tokens
        assert ("ttft_ms" in line) == (truth.ttft_ms is not None)
        assert line.get("ttft_ms", 0) <= line["latency_ms"] <= truth.latency_ms
        assert line["model"] == MODEL
    # Ollama shortens a prompt that is too long, and answers it.
    assert driver.truths[-2].outcome == ("invalid" if server is llama_server else "ok")
    outcomes = cli("report", driver.log, "--format", "json").json()["outcomes"]
    assert +Counter(outcomes) == Counter(truth.outcome for truth in driver.truths)
    assert MARKER not in driver.log.read_text()
    print("The client's TTFT less the transport's, ms:", *(f"{error:.1f}" for error in ttft_errors))


def test_the_agent_reads_the_servers_own_log(driven):
    server, driver, _, agent = driven
    truths = driver.truths
    eventually(lambda: agent.report()["requests"] >= len(truths), "the agent to read the log")
    report = agent.report()
    assert (report["requests"], report["rejected_lines"]) == (len(truths), 0)
    if server is llama_server:
        assert +Counter(report["outcomes"]) == Counter(truth.outcome for truth in truths)
        totals = [sum(truth.tokens[side] or 0 for truth in truths) for side in (0, 1)]
        assert [report["tokens"]["input"], report["tokens"]["output"]] == totals
    else:  # Its log has no tokens, and shows a cancelled stream as 200.
        assert report["outcomes"]["ok"] == len(truths)
    assert MARKER not in f"{report}{agent.metrics().text}"


def test_anthropics_messages_and_openais_responses_as_llama_server_serves_them(tmp_path):
    log, question = tmp_path / "requests.log", "Name a colour."
    with llama_server(tmp_path, slots=1) as server:
        gpt = instrument_client(openai.OpenAI(base_url=f"{server.url}/v1", api_key="none"), destination=log)
        claude = instrument_client(anthropic.Anthropic(base_url=server.url, api_key="none"), destination=log)
        *_, last = gpt.responses.create(model=MODEL, input=question, max_output_tokens=4, stream=True)
        messages = [{"role": "user", "content": question}]
        with claude.messages.stream(model=MODEL, messages=messages, max_tokens=4) as stream:
            again = stream.get_final_message().usage
    assert flush(60)
    first, second = map(json.loads, log.read_text().splitlines())
    # The same prompt came from the cache the second time, so Anthropic's own count is short of it.
    assert first["input_tokens"] == second["input_tokens"] == last.response.usage.input_tokens
    assert second["cached_input_tokens"] == again.cache_read_input_tokens > 0
    for line, usage in ((first, last.response.usage), (second, again)):
        assert (line["status"], line["output_tokens"]) == ("ok", usage.output_tokens)
        assert line["ttft_ms"] < line["latency_ms"]
