"""The real SDKs' retries, from the transport's lines to the report's counts."""

import asyncio
import time

import anthropic
import openai
import pytest

from inferslo.instrument import Limits, instrument_client, labelled, outbox, retries
from tests.instrument.mocks import ANTHROPIC, BREAK, CHAT, COMPLETION, MESSAGE, MESSAGES, ROLE, TLS, TOKEN

ASK = {"model": "m", "messages": MESSAGES, "max_tokens": 9}
FAILURE = {"error": {"message": "no"}}
CALL = ("status", "attempts", "will_retry")


@pytest.fixture
def client(server):
    def make(sdk, *, asynchronous=False, limits=None, **options):
        http = (sdk.DefaultAsyncHttpxClient if asynchronous else sdk.DefaultHttpxClient)(verify=TLS)
        name = "Async" * asynchronous + ("OpenAI" if sdk is openai else "Anthropic")
        made = getattr(sdk, name)(base_url=f"{server.url}/v1", api_key="k", http_client=http, **options)
        return instrument_client(made, limits=limits)

    return make


@pytest.fixture
def report(cli, log):
    def run():
        log.lines()
        return cli("report", log.path, "--format", "json").json()

    return run


def create(client):
    return client.messages.create if hasattr(client, "messages") else client.chat.completions.create


def calls(log):
    return [tuple(map(line.get, CALL)) for line in log.lines()]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sdk", [openai, anthropic], ids=lambda sdk: sdk.__name__)
def test_a_call_that_succeeds_on_a_retry_is_one_good_request(server, client, log, report, sdk, stream):
    server.answer(FAILURE, 429, retry_after_ms="60")
    server.answer(FAILURE, 500, retry_after_ms="60")
    server.answer({openai: (COMPLETION, CHAT), anthropic: (MESSAGE, ANTHROPIC)}[sdk][stream])
    ask, started = create(client(sdk)), time.perf_counter()
    list(ask(**ASK, stream=stream))
    waited = time.perf_counter() - started
    assert calls(log) == [("429", 1, True), ("500", 2, True), ("ok", 3, False)]
    assert len({line["call_id"] for line in log.lines()}) == 1
    found = report()
    assert (found["requests"], found["outcomes"]["ok"]) == (1, 1)
    assert 0.115 < found["latency_seconds"]["p50"] <= waited


def test_a_call_whose_every_attempt_fails_is_one_failure(server, client, log, report):
    server.answer(FAILURE, 503, retry_after_ms="1")
    gpt = client(openai, max_retries=0)
    for options in ({"max_retries": 3}, {}):
        with pytest.raises(openai.InternalServerError):
            create(gpt.with_options(**options))(**ASK)
    # The second call shows that the first is over. Only time, or a flush, ends the wait for the second.
    assert calls(log) == [*(("503", n, n < 4) for n in (1, 2, 3, 4)), ("503", 1, None)]
    assert (report()["requests"], report()["outcomes"]["overloaded"]) == (2, 2)


def test_a_broken_connection_and_a_broken_body_are_retried(server, client, log, monkeypatch):
    server.answer([BREAK])
    server.answers.append((200, {"Content-Type": "application/json"}, [b'{"id":', BREAK]))
    server.answer(COMPLETION)
    monkeypatch.setattr(openai.OpenAI, "_sleep_for_retry", lambda *_, **__: None)
    create(client(openai))(**ASK)
    assert calls(log) == [("error", 1, True), ("error", 2, True), ("ok", 3, False)]
    assert [line.get("error_kind") for line in log.lines()] == ["connection_reset", "broken_stream", None]


@pytest.mark.parametrize("sdk", [openai, anthropic], ids=lambda sdk: sdk.__name__)
def test_concurrent_calls_keep_their_attempts_apart(server, client, log, report, sdk):
    for _ in range(8):
        server.answer(FAILURE, 500, retry_after_ms="20")
    server.answer(COMPLETION if sdk is openai else MESSAGE)

    async def ask(made, tenant):
        with labelled(tenant=tenant):
            await create(made)(**ASK)

    async def ask_all():
        async with client(sdk, asynchronous=True, max_retries=8) as made:
            await asyncio.gather(*(ask(made, f"t{n}") for n in range(6)))

    asyncio.run(ask_all())
    pairs = {(line["call_id"], line["tenant"]) for line in log.lines() if "call_id" in line}
    assert len(pairs) == len(dict(pairs)) == len({tenant for _, tenant in pairs})
    assert (len(log.lines()), report()["requests"], report()["outcomes"]["ok"]) == (14, 6, 6)


def test_a_deadline_that_ends_the_back_off_promises_no_retry(server, client, log, report):
    server.answer(FAILURE, 503, retry_after="30")

    async def ask():
        async with client(openai, asynchronous=True) as gpt:
            asking = asyncio.create_task(create(gpt)(**ASK))
            while not held_lines():
                await asyncio.sleep(0.005)
            asking.cancel()

    asyncio.run(ask())
    assert (calls(log), report()["outcomes"]["overloaded"]) == ([("503", 1, None)], 1)


def held_lines():
    return sum(len(one._held) for one in outbox._outboxes.values())


def test_a_held_line_leaves_by_itself(server, client, log, monkeypatch):
    monkeypatch.setattr(retries, "_MARGIN_SECONDS", -0.49)
    server.answer(FAILURE, 500)
    with pytest.raises(openai.InternalServerError):
        create(client(openai, max_retries=0))(**ASK)
    deadline = time.monotonic() + 30
    while not log.path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert log.path.exists()


def test_what_no_sdk_retries_is_not_held_and_names_no_call(server, client, log):
    server.answer(FAILURE, 400)
    server.answer(FAILURE, 500, x_should_retry="false")
    server.answer([ROLE, TOKEN, BREAK])
    server.answer(FAILURE, 500)
    for limits in (None, None, None, Limits(max_retries=0)):
        with pytest.raises(openai.APIError):
            list(create(client(openai, limits=limits))(**ASK, stream=True))
        assert not held_lines()
    assert calls(log) == [(status, None, None) for status in ("400", "500", "error", "500")]
