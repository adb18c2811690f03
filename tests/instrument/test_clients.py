"""The real SDKs and HTTP clients against a scripted server."""

import asyncio
import gc
import subprocess
import sys
import time

import anthropic
import httpx
import httpx2
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider

from inferslo.instrument import Transport, instrument_client, labelled
from inferslo.instrument.reply import Reply
from tests.instrument.mocks import (
    ANTHROPIC,
    BREAK,
    CHAT,
    COMPLETION,
    HANG,
    MARKER,
    MESSAGE,
    MESSAGES,
    RESPONSE,
    RESPONSES,
    ROLE,
    STOP,
    TLS,
    TOKEN,
    sse,
)
from tests.support.decoding import read_one
from tests.support.processes import free_port

ASK = {"model": "gpt-x", "messages": MESSAGES}
TOKENS = ("status", "input_tokens", "cached_input_tokens", "output_tokens")
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture
def gpt(server, library):
    http = library.Client(transport=Transport(library.HTTPTransport(verify=TLS)))
    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=MARKER, max_retries=0, http_client=http
    ) as client:
        yield client


@pytest.fixture
def async_gpt(server, library):
    http = instrument_client(library.AsyncClient(verify=TLS))
    return openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=MARKER, max_retries=0, http_client=http)


def test_a_stream_that_the_sdk_closes_right_after_done_is_ok(server, gpt, log):
    server.answer([*CHAT, HANG], x_request_id="req_9")
    stream = gpt.chat.completions.create(**ASK, stream=True, extra_headers={"traceparent": TRACEPARENT})
    assert len(list(stream)) == 5
    line = log.only()
    assert 0 < line.pop("ttft_ms") <= line.pop("latency_ms")
    assert line.pop("ts").endswith("Z")
    assert line == {
        "request_id": "req_9",
        "route": "/v1/chat/completions",
        "model": "gpt-x",
        "provider": server.url.removeprefix("http://"),
        "stream": True,
        "input_tokens": 30,
        "cached_input_tokens": 16,
        "output_tokens": 7,
        "traceparent": TRACEPARENT,
        "status": "ok",
    }


def test_each_openai_api(server, gpt, log):
    server.answer(COMPLETION)
    server.answer(RESPONSE)
    server.answer(RESPONSES)
    server.answer({"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 4}})
    assert gpt.chat.completions.create(**ASK).choices[0].message.content == MARKER
    gpt.responses.create(model="gpt-x", input=MARKER)
    list(gpt.responses.create(model="gpt-x", input=MARKER, stream=True))
    gpt.embeddings.create(model="gpt-x", input=MARKER)
    assert [(*map(line.get, TOKENS), line["stream"], "ttft_ms" in line) for line in log.lines()] == [
        ("ok", 30, 16, 7, False, False),
        ("ok", 30, 16, 7, False, False),
        ("ok", 30, 16, 7, True, True),
        ("ok", 4, None, None, False, False),
    ]


def test_anthropic(server, log):
    server.answer(ANTHROPIC, request_id="req_a")
    server.answer(MESSAGE)
    server.answer({"input_tokens": 5})
    server.answer([*ANTHROPIC[:4], sse({"type": "error", "error": {"type": "overloaded_error"}})])
    http = anthropic.DefaultHttpxClient(transport=Transport(httpx2.HTTPTransport(verify=TLS)))
    claude = anthropic.Anthropic(base_url=server.url, api_key=MARKER, max_retries=0, http_client=http)
    with claude.messages.stream(**ASK, max_tokens=9) as stream:
        assert stream.get_final_text() == MARKER
    claude.messages.create(**ASK, max_tokens=9)
    claude.messages.count_tokens(**ASK)
    with pytest.raises(anthropic.APIError):
        list(claude.messages.create(**ASK, max_tokens=9, stream=True))
    assert [tuple(map(line.get, (*TOKENS, "request_id"))) for line in log.lines()] == [
        ("ok", 30, 16, 7, "req_a"),
        ("ok", 30, 16, 1, "msg_1"),
        ("overloaded", 30, 16, None, "msg_1"),
    ]


def test_a_whole_sdk_client_can_be_instrumented_and_twice_counts_once(server, log):
    async def ask():
        claude = instrument_client(
            instrument_client(anthropic.AsyncAnthropic(base_url=server.url, api_key="k"))
        )
        async with claude, claude.with_options(timeout=60).messages.stream(**ASK, max_tokens=9) as stream:
            return await stream.get_final_text()

    server.answer(ANTHROPIC)
    assert asyncio.run(ask()) == MARKER
    assert log.only(*TOKENS) == ("ok", 30, 16, 7)


@pytest.mark.parametrize(
    ("chunks", "status", "error"),
    [
        ([ROLE, TOKEN, BREAK], "error", "RemoteProtocolError"),
        ([ROLE, TOKEN, HANG], "timeout", "ReadTimeout"),
        ([HANG], "timeout", "ReadTimeout"),
        ([BREAK], "error", "RemoteProtocolError"),
        ([ROLE, TOKEN, sse({"error": {"message": "CUDA out of memory"}})], "oom", "error_in_body"),
    ],
)
def test_failures_sync_and_async(server, gpt, async_gpt, log, chunks, status, error):
    options = {**ASK, "stream": True, "timeout": httpx2.Timeout(60, read=0.05 if HANG in chunks else 60)}

    async def ask():
        async with async_gpt:
            return [chunk async for chunk in await async_gpt.chat.completions.create(**options)]

    server.answer(chunks)
    with pytest.raises(openai.APIError):
        list(gpt.chat.completions.create(**options))
    with pytest.raises(openai.APIError):
        asyncio.run(ask())
    assert [(line["status"], line["error"], line["model"]) for line in log.lines()] == [
        (status, error, "gpt-x")
    ] * 2


def test_a_refused_connection(gpt, log):
    with pytest.raises(openai.APIConnectionError):
        gpt.with_options(base_url=f"http://127.0.0.1:{free_port()}").chat.completions.create(**ASK)
    assert log.only("status", "error") == ("error", "ConnectError")


@pytest.mark.parametrize(("chunks", "status"), [([ROLE, TOKEN], "cancelled"), ([TOKEN, STOP], "ok")])
def test_leaving_is_a_cancel_only_before_the_model_has_stopped(server, gpt, log, chunks, status):
    server.answer([*chunks, HANG])
    with gpt.chat.completions.create(**ASK, stream=True) as stream:
        next(stream), next(stream)
    assert log.only("status", "output_tokens") == (status, None)
    assert "ttft_ms" in log.only()


@pytest.mark.parametrize("read", [0, 2])
def test_an_abandoned_stream_ended_when_it_was_last_read(server, gpt, log, monkeypatch, read):
    server.answer([ROLE, TOKEN, HANG])
    stream = gpt.chat.completions.create(**ASK, stream=True)
    for _ in range(read):
        next(stream)
    monkeypatch.setattr(time, "perf_counter", lambda real=time.perf_counter: real() + 3600)
    del stream
    gc.collect()
    assert log.only()["status"] == "cancelled"
    assert log.only()["latency_ms"] < 600_000


def test_a_stream_that_is_still_open_at_exit_has_its_line(server, log):
    server.answer([TOKEN, HANG])
    code = f"""
import httpx
from inferslo.instrument import instrument_client
client = instrument_client(httpx.Client(verify=False))
chunks = client.send(client.build_request("POST", {server.url!r}), stream=True).iter_raw()
next(chunks)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    assert log.only("status", "stream") == ("cancelled", True)


@pytest.mark.parametrize("chunks", [[ROLE], [ROLE, TOKEN]])
def test_a_deadline_on_a_frozen_stream_is_a_timeout(server, async_gpt, log, monkeypatch, chunks):
    def give_up(task):
        monkeypatch.setattr(time, "perf_counter", lambda real=time.perf_counter: real() + 10)
        task.cancel()

    async def ask():
        async with async_gpt:
            stream = await async_gpt.chat.completions.create(**ASK, stream=True)
            for _ in chunks:
                await anext(stream)
            asyncio.get_running_loop().call_later(0.02, give_up, asyncio.current_task())
            await anext(stream)

    server.answer([*chunks, HANG])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(ask())
    request = read_one(log.only())
    assert (request.outcome.word, request.error_kind) == ("timeout", "abandoned")


def test_a_cancelled_task(server, async_gpt, log):
    async def ask():
        async with async_gpt:
            async for _ in await async_gpt.chat.completions.create(**ASK, stream=True):
                asyncio.current_task().cancel()

    server.answer([TOKEN, HANG])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(ask())
    assert log.only("status", "error") == ("cancelled", None)


def test_each_attempt_has_a_line_and_a_redirect_has_none(server, gpt, log):
    server.answer({"error": {"message": "slow down"}}, 429, retry_after_ms="1")
    server.answer(COMPLETION)
    gpt.with_options(max_retries=1).chat.completions.create(**ASK)
    server.answers.insert(0, (307, {"Location": "/moved"}, []))
    gpt._client.post(f"{server.url}/old", json=ASK, follow_redirects=True)
    assert [(line["status"], line["route"]) for line in log.lines()] == [
        ("429", "/v1/chat/completions"),
        ("ok", "/v1/chat/completions"),
        ("ok", "/moved"),
    ]


def test_the_request_is_unchanged_and_still_uses_the_environments_proxy(server, library, log, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url)
    server.answer(COMPLETION)
    url = f"http://127.0.0.1:{free_port()}/v1/chat/completions?key={MARKER}"
    for client in (library.Client(verify=TLS), instrument_client(library.Client(verify=TLS))):
        assert client.post(url, json=ASK).json() == COMPLETION
    assert server.requests[0] == server.requests[1]
    assert log.only("route") == ("/v1/chat/completions",)


def mocked(**options):
    answer = httpx.MockTransport(lambda _: httpx.Response(200, json=COMPLETION))
    return httpx.Client(transport=Transport(answer, **options), base_url="https://api.openai.com")


def test_housekeeping_is_not_written(log):
    client = mocked()
    for path in ("/health", "/metrics", "/v1/models"):
        client.get(path)
    for path in ("/tokenize", "/api/show", "/ping", "/v1/files", "/v1/responses/r1/cancel", "/v1/rerank"):
        client.post(path)
    assert log.only("route", "provider", "output_tokens") == ("/v1/rerank", "openai", 7)


def test_paths_choose_what_counts(log):
    client = mocked(paths=["/ask/*"])
    client.get("/ask/me"), client.options("/ask/me"), client.post("/v1/completions")
    assert log.only("route") == ("/ask/me",)


def test_the_nearest_label_wins(log, monkeypatch):
    monkeypatch.setenv("INFERSLO_LABELS", "tenant=all, provider=ours, priority=low")
    client = mocked(route="/app", priority="high")
    with labelled(tenant="acme", route="/outer"), labelled(route="/inner"):
        client.post("/v1/completions")
    client.post("/v1/completions")
    assert [tuple(map(line.get, ("route", "tenant", "priority", "provider"))) for line in log.lines()] == [
        ("/inner", "acme", "high", "ours"),
        ("/app", "all", "high", "ours"),
    ]


def test_the_active_span_is_the_traceparent(log):
    with TracerProvider().get_tracer("app").start_as_current_span("ask") as span:
        mocked().post("/v1/completions", headers={"traceparent": "not a trace context"})
    assert log.only()["traceparent"].split("-")[1:3] == [
        f"{span.context.trace_id:032x}",
        f"{span.context.span_id:016x}",
    ]


def test_a_fault_of_our_own_reaches_neither_the_caller_nor_the_outcome(server, gpt, log, monkeypatch, caplog):
    def fault(self, event):
        raise KeyError(MARKER)

    monkeypatch.setattr(Reply, "read", fault)
    server.answer(CHAT)
    assert len(list(gpt.chat.completions.create(**ASK, stream=True))) == 5
    assert "KeyError in Exchange.feed" in caplog.text
    assert MARKER not in caplog.text
    assert "error" not in log.only()


def test_mistakes_in_setting_up_name_the_fix():
    with pytest.raises(TypeError, match="give a whole client to instrument_client"):
        Transport(httpx.Client(verify=TLS))
    with pytest.raises(TypeError, match=r"put measure\(\) around"):
        instrument_client(object())
    with pytest.raises(TypeError, match="tennant is not a label; use route"):
        mocked(tennant="acme")
