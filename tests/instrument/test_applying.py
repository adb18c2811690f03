"""The real SDKs, through a transport that applies advice."""

import asyncio
import gc
import json
from contextlib import ExitStack

import anthropic
import httpx
import httpx2
import openai
import pytest

from inferslo.instrument import Fallback, Limits, Transport, degraded, instrument_client, labelled
from tests.instrument.advising import entry, scripted_agent
from tests.instrument.mocks import (
    BREAK,
    CHAT,
    COMPLETION,
    HANG,
    MARKER,
    MESSAGE,
    MESSAGES,
    ROLE,
    TLS,
    TOKEN,
    scripted_server,
)

ASK = {"model": "big", "messages": MESSAGES}
ALL = ["cap_output_tokens", "smaller_model", "fail_over", "limit_concurrency"]
CAP = entry("cap_output_tokens", max_output_tokens=64)
TO_SPARE = entry("fail_over", fallback="spare")


def sent(server):
    return json.loads(server.requests[-1][2])


@pytest.fixture
def spare():
    with scripted_server() as started:
        started.answer(COMPLETION)
        yield started


@pytest.fixture
def gpt(server, agent, spare):
    """Make a client that applies everything, unless told otherwise."""
    fallback = Fallback(f"{spare.url}/v1", api_key="spare-key", model="tiny", provider="cpu")
    with ExitStack() as stack:

        def make(library=httpx2, is_async=False, **options):
            options = options or {"advice": agent.client, "apply": ALL, "fallbacks": {"spare": fallback}}
            sdk, http = (
                (openai.AsyncOpenAI, library.AsyncClient) if is_async else (openai.OpenAI, library.Client)
            )
            client = sdk(base_url=f"{server.url}/v1", api_key=MARKER, http_client=http(verify=TLS))
            instrument_client(client, **options)
            return client if is_async else stack.enter_context(client)

        yield make


def test_a_cap_holds_while_it_is_advised_and_marks_only_the_lines_that_it_altered(
    gpt, library, agent, server, log
):
    server.answer(COMPLETION)
    client, asked = gpt(library), []
    for advice, max_tokens in [([], 500), ([CAP], 500), ([CAP], 10), ([], 500)]:
        agent.advises(*advice)
        client.chat.completions.create(**ASK, max_tokens=max_tokens)
        asked.append(sent(server))
    assert asked == [{**ASK, "max_tokens": count} for count in (500, 64, 10, 500)]
    assert [line.get("degraded") for line in log.lines()] == [None, True, None, None]


def test_actions_that_the_application_did_not_allow_leave_the_request_as_it_was(gpt, agent, server, log):
    server.answer(COMPLETION)
    gpt(paths=None).chat.completions.create(**ASK)
    agent.advises(CAP, entry("smaller_model", model="small"), TO_SPARE)
    gpt(advice=agent.client, apply=["limit_concurrency"]).chat.completions.create(**ASK)
    assert server.requests[0] == server.requests[1]
    assert not any("degraded" in line for line in log.lines())


def test_a_scope_is_matched_on_the_labels_of_the_line_and_the_lowest_cap_wins(gpt, agent, server):
    server.answer(COMPLETION)
    scope = {"route": "/users/{id}/chat", "model": "big"}
    agent.advises(CAP, entry("cap_output_tokens", scope, max_output_tokens=32))
    client, caps = gpt(), []
    for route, model in [("/users/7/chat", "big"), ("/users/7/chat", "other"), ("/ask", "big")]:
        with labelled(route=route):
            client.chat.completions.create(model=model, messages=MESSAGES)
        caps.append(sent(server)["max_tokens"])
    assert caps == [32, 64, 64]


def test_any_text_survives_being_altered(gpt, agent, server):
    server.answer(COMPLETION)
    agent.advises(CAP)
    body = {"prompt": 'é 😀 \ud83d \\ "', "seed": 2**70}
    gpt()._client.post(f"{server.url}/v1/completions", content=json.dumps(body))
    assert sent(server) == {**body, "max_tokens": 64}


def test_a_smaller_model_is_on_the_line_but_never_makes_embeddings(gpt, agent, server, spare, log):
    server.answer(COMPLETION)
    server.answer({"data": [{"embedding": [0.5]}]})
    agent.advises(entry("smaller_model", {"model": "big"}, model="small"))
    client = gpt()
    with labelled(model="big"):
        client.chat.completions.create(**ASK)
    assert sent(server)["model"] == "small"
    agent.advises(entry("smaller_model", model="small"), TO_SPARE)
    client.embeddings.create(model="big", input="x")
    assert (sent(server)["model"], spare.requests) == ("big", [])
    assert [(line["model"], line.get("degraded")) for line in log.lines()] == [("small", True), ("big", None)]


def test_on_azure_the_deployment_in_the_path_changes_too(gpt, agent, server):
    server.answer(COMPLETION)
    agent.advises(entry("smaller_model", model="small"))
    gpt()._client.post(f"{server.url}/openai/deployments/big/chat/completions?api-version=1", json=ASK)
    assert server.requests[0][0] == "/openai/deployments/small/chat/completions?api-version=1"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_fallback_gets_its_own_key_and_nothing_of_the_primarys(
    gpt, library, is_async, agent, server, spare, log
):
    agent.advises(TO_SPARE, CAP)
    spare.answers.clear()
    spare.answer(CHAT, Set_Cookie="theirs=1")
    secret = f"secret-{MARKER}"
    ask = {**ASK, "stream": True, "extra_query": {"key": secret}, "extra_body": {"api_key": secret}}
    ask["extra_headers"] = {"X-Custom-Auth": secret, "Cookie": secret}
    client = gpt(library, is_async)

    async def read():
        async with client:
            return [chunk async for chunk in await client.chat.completions.create(**ask)]

    assert len(asyncio.run(read()) if is_async else list(client.chat.completions.create(**ask))) == 5
    ((path, headers, body),) = spare.requests
    assert (path, headers["authorization"]) == ("/v1/chat/completions", "Bearer spare-key")
    assert MARKER not in str(headers)
    assert json.loads(body) == {**ASK, "stream": True, "model": "tiny", "max_tokens": 64}
    assert not server.requests
    assert not client._client.cookies
    fields = log.only("route", "model", "provider", "degraded", "status", "output_tokens")
    assert fields == ("/v1/chat/completions", "tiny", "cpu", True, "ok", 7)


def test_a_fallbacks_redirect_is_not_followed_with_the_primarys_key(agent, server, spare, log):
    agent.advises(entry("fail_over", fallback="spare", model="haiku"))
    spare.answers.clear()
    spare.answer({}, 307, Location=f"{spare.url}/elsewhere")
    http = httpx2.Client(verify=TLS, follow_redirects=True)
    client = anthropic.Anthropic(base_url=server.url, api_key=MARKER, max_retries=0, http_client=http)
    fallbacks = {"spare": Fallback(spare.url, api_key="spare-key")}
    instrument_client(client, advice=agent.client, apply=ALL, fallbacks=fallbacks)
    with client, pytest.raises(anthropic.InternalServerError):
        client.messages.create(**ASK, max_tokens=5)
    ((path, headers, _),) = spare.requests
    assert (path, headers["x-api-key"]) == ("/v1/messages", "spare-key")
    assert log.only("status", "model", "provider") == ("502", "haiku", spare.url.removeprefix("http://"))


@pytest.mark.parametrize(
    ("name", "said"), [("gpu2", "add that name to fallbacks"), (None, "name its model or")]
)
def test_a_fallback_that_the_application_lacks_is_reported_and_service_is_normal(
    gpt, agent, server, log, caplog, name, said
):
    server.answer(COMPLETION)
    agent.advises(entry("fail_over", fallback=name))
    gpt().chat.completions.create(**ASK)
    assert (sent(server), log.only("degraded")) == (ASK, (None,))
    assert said in caplog.text


def test_a_conversation_that_the_primary_keeps_stays_there(gpt, agent, server, spare):
    server.answer({})
    agent.advises(TO_SPARE)
    gpt().responses.create(model="big", input="x", previous_response_id="resp_1")
    assert (len(server.requests), spare.requests) == (1, [])


def test_the_concurrency_limit_counts_streams_already_open_and_refuses_without_a_retry(
    gpt, library, agent, server, log
):
    server.answer([ROLE, TOKEN, HANG])
    client, other = gpt(library), gpt(library)
    first, second = (client.chat.completions.create(**ASK, stream=True) for _ in range(2))
    agent.advises(entry("limit_concurrency", {"model": "big"}, max_concurrency=2))
    with pytest.raises(openai.RateLimitError, match="overloaded"):
        other.chat.completions.create(**ASK)
    assert log.only("status", "degraded", "model") == ("overloaded", True, "big")
    other.chat.completions.create(model="out-of-scope", messages=MESSAGES, stream=True).close()
    first.close()
    del second
    gc.collect()
    with (
        client.chat.completions.create(**ASK, stream=True),
        client.chat.completions.create(**ASK, stream=True),
    ):
        assert len(server.requests) == 5
    assert sum("degraded" in line for line in log.lines()) == 1


def test_async_requests_that_fail_or_are_cancelled_give_their_places_back(server):
    server.answer([HANG])

    async def burst(client):
        calls = [asyncio.create_task(client.messages.create(**ASK, max_tokens=5)) for _ in range(5)]
        while sum(call.done() for call in calls) < 3:
            await asyncio.sleep(0.01)
        for call in calls:
            call.cancel()
        return [type(result) for result in await asyncio.gather(*calls, return_exceptions=True)]

    async def bursts(advice):
        http = httpx2.AsyncClient(verify=TLS)
        client = anthropic.AsyncAnthropic(base_url=server.url, api_key=MARKER, http_client=http)
        async with instrument_client(client, advice=advice, apply=ALL):
            return [(await burst(client)).count(anthropic.RateLimitError) for _ in range(2)]

    with scripted_agent(processes=4) as agent:
        agent.advises(entry("limit_concurrency", max_concurrency=7))
        assert asyncio.run(bursts(agent.client)) == [3, 3]


def test_the_application_marks_what_it_degraded_itself(gpt, agent, server, log):
    server.answer(COMPLETION)
    agent.advises(entry("disable_streaming", {"tenant": "acme"}))
    client = gpt()
    for tenant in ("acme", "other"):
        with labelled(tenant=tenant), degraded(agent.client.get("disable_streaming")):
            client.chat.completions.create(**ASK)
    assert [line.get("degraded") for line in log.lines()] == [True, None]


def test_fixed_limits_mark_no_line(gpt, agent, server, log):
    server.answer(COMPLETION)
    agent.advises(CAP)
    client = gpt(advice=agent.client, apply=ALL, limits=Limits(max_output_tokens=20, max_prompt_bytes=1000))
    client.chat.completions.create(**ASK, max_completion_tokens=500)
    with pytest.raises(openai.APIStatusError, match="shorten the prompt"):
        client.chat.completions.create(model="big", messages=MESSAGES * 50)
    assert [json.loads(body) for *_, body in server.requests] == [{**ASK, "max_completion_tokens": 20}]
    assert [(line["status"], line.get("degraded")) for line in log.lines()] == [("ok", None), ("413", None)]


@pytest.mark.parametrize("answer", [({}, 500), ([BREAK],)], ids=["500", "broken"])
def test_retries_are_limited_whatever_the_call_asks_for(gpt, server, log, answer):
    server.answer(*answer)
    client = gpt(limits=Limits(max_retries=0))
    assert client.max_retries == 0
    with pytest.raises(openai.InternalServerError):
        client.with_options(max_retries=5).chat.completions.create(**ASK)
    assert len(server.requests) == len(log.lines()) == 1


def test_a_timeout_ends_a_silent_server(gpt, server, log):
    server.answer([HANG])
    with pytest.raises(openai.APITimeoutError):
        gpt(limits=Limits(timeout_seconds=0.1, max_retries=0)).chat.completions.create(**ASK)
    assert log.only("status", "degraded") == ("timeout", None)


def test_a_timeout_ends_a_stream_that_never_falls_silent(log):
    def endless():
        while True:
            yield TOKEN

    inner = httpx.MockTransport(lambda _: httpx.Response(200, content=endless()))
    client = httpx.Client(transport=Transport(inner, limits=Limits(timeout_seconds=0.02)))
    with pytest.raises(httpx.ReadTimeout):
        client.post("http://model.test/v1/chat/completions", json=ASK)
    assert log.only("status") == ("timeout",)


def test_anthropics_thinking_budget_stays_below_the_cap(agent, server):
    server.answer(MESSAGE)
    agent.advises(CAP)
    client = anthropic.Anthropic(base_url=server.url, api_key=MARKER, http_client=httpx2.Client(verify=TLS))
    with instrument_client(client, advice=agent.client, apply=ALL):
        client.messages.create(**ASK, max_tokens=9000, thinking={"type": "enabled", "budget_tokens": 8000})
    assert sent(server) == {**ASK, "max_tokens": 1088, "thinking": {"type": "enabled", "budget_tokens": 1024}}


def test_mistaken_settings_are_refused_with_the_fix(gpt, agent):
    with pytest.raises(ValueError, match="cannot apply disable_streaming; it applies cap_output_tokens"):
        gpt(advice=agent.client, apply=["disable_streaming"])
    for half in ({"advice": agent.client}, {"apply": ALL}):
        with pytest.raises(TypeError, match="together, or neither"):
            gpt(**half)
    with pytest.raises(TypeError, match="maps names to Fallbacks"):
        gpt(advice=agent.client, apply=ALL, fallbacks={"cpu": "http://127.0.0.1"})
    with pytest.raises(ValueError, match="max_output_tokens must be a whole number above 0"):
        Limits(max_output_tokens=0)
    with pytest.raises(ValueError, match="must be a plain URL"):
        Fallback("127.0.0.1:8080")
    assert MARKER not in repr(
        Fallback(f"http://127.0.0.1/?key={MARKER}", api_key=MARKER, headers={"a": MARKER})
    )
