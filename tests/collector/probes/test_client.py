import asyncio
import json
import socket
from pathlib import Path

import pytest

from inferslo.collector.probes.client import connect, measure
from inferslo.collector.probes.replies import ModelReply
from inferslo.config.probes import Target
from tests.support.model_endpoint import CUT, STALL, chat_stream, chunk, event, model_endpoint
from tests.support.processes import free_port

CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
PRIVATE = "swordfish"

_USAGE = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 1}
CLAUDE = [
    event({"type": "message_start", "message": {"content": [], "usage": _USAGE}}, "message_start"),
    event({"type": "content_block_start", "content_block": {"type": "text", "text": ""}}),
    event({"type": "ping"}, "ping"),
    event({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "OK"}}),
    event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 4}}),
    event({"type": "message_stop"}, "message_stop"),
]


@pytest.fixture
def server():
    with model_endpoint() as endpoint:
        yield endpoint


def ask(url, **settings):
    target = Target(url=url, **settings)

    async def once():
        async with connect(target) as http:
            return await measure(http, target, "Hello", 8, {})

    return asyncio.run(once())


def test_a_stream_is_timed_from_its_first_token_not_its_role(server, monkeypatch):
    monkeypatch.setenv("KEY", PRIVATE)
    role, *rest = chat_stream()
    server.answers[CHAT] = [b": keep-alive\n\n", role, 0.1, *rest]
    measured = ask(server.url, model="m", expect="ok", key={"env": "KEY"})
    request, [received] = measured.request, server.received
    assert (measured.result, request.input_tokens, request.output_tokens) == ("ok", 30, 2)
    assert 0.1 <= request.ttft_seconds <= request.latency_seconds
    assert received.headers["authorization"] == f"Bearer {PRIVATE}"
    assert json.loads(received.body) == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hello"}],
        "max_tokens": 8,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


@pytest.mark.parametrize(("name", "input_tokens"), [("llama-server", 41), ("ollama", 20)])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_real_stream_reads_the_same_a_byte_at_a_time(name, input_tokens, ending):
    data = Path(__file__).with_name(f"{name}.stream").read_bytes().replace(b"\n", ending)
    reply = ModelReply(Target(url="http://localhost", expect="rivers are"))
    for index in range(len(data)):
        reply.feed(data[index : index + 1])
    reply.finish()
    tokens = reply.usage.tokens()
    assert (tokens["input_tokens"], tokens["output_tokens"], reply.done) == (input_tokens, 12, True)


def test_a_whole_reply_has_no_time_to_first_token(server):
    server.answers["/v1/completions"] = json.dumps({"choices": [{"text": "OK", "finish_reason": "stop"}]})
    body = '{"max_tokens": null, "seed": 1}'
    measured = ask(f"{server.url}/v1/completions", stream=False, expect="OK", body=body)
    assert (measured.result, measured.request.ttft_seconds, measured.request.output_tokens) == (
        "ok",
        None,
        None,
    )
    assert json.loads(server.received[0].body) == {"prompt": "Hello", "stream": False, "seed": 1}


@pytest.mark.parametrize("stream", [True, False])
def test_anthropic_counts_cached_tokens_as_input(server, monkeypatch, stream):
    monkeypatch.setenv("KEY", PRIVATE)
    whole = {"type": "message", "content": [{"text": "OK"}], "usage": _USAGE | {"output_tokens": 4}}
    server.answers[MESSAGES] = CLAUDE if stream else json.dumps(whole)
    measured = ask(server.url, kind="anthropic", model="m", stream=stream, expect="OK", key={"env": "KEY"})
    request, headers = measured.request, server.received[0].headers
    assert measured.result == "ok"
    assert (request.input_tokens, request.cached_input_tokens, request.output_tokens) == (15, 5, 4)
    assert (headers["x-api-key"], headers["anthropic-version"]) == (PRIVATE, "2023-06-01")
    assert "authorization" not in headers


def test_plain_http_sends_its_body_and_finds_text_split_across_pieces(server):
    server.answers["/predict"] = [b"caf\xc3", b"\xa9 ready"]
    assert ask(f"{server.url}/predict", body='{"x": 1}', expect="CAFÉ").result == "ok"
    assert ask(f"{server.url}/predict", expect="tea").result == "unexpected_reply"
    assert [(one.method, one.body) for one in server.received] == [("POST", b'{"x": 1}'), ("GET", b"")]


@pytest.mark.parametrize(
    "answer",
    [
        [chunk("OK", "stop")],
        [*chat_stream(), STALL],
        [chunk(reasoning_content="Hm"), chunk(finish="length"), b"data: [DONE]"],
    ],
    ids=["no DONE", "left open", "only reasoning"],
)
def test_harmless_differences_pass(server, answer):
    server.answers[CHAT] = answer
    measured = ask(server.url)
    assert measured.result == "ok"
    assert measured.request.ttft_seconds is not None


def error(message):
    return json.dumps({"error": {"message": f"{message} {PRIVATE}"}})


@pytest.mark.parametrize(
    ("answer", "result", "outcome"),
    [
        ((401, error("bad key")), "rejected", "invalid"),
        ((302, ""), "rejected", "invalid"),
        ((429, ""), "rate_limited", "overloaded"),
        ((503, error("Loading model")), "unavailable", "overloaded"),
        ((529, ""), "unavailable", "overloaded"),
        ((500, error("oops")), "server_error", "error"),
        ((424, error("CUDA out of memory")), "server_error", "oom"),
        ((504, ""), "timeout", "timeout"),
        (error("oops"), "server_error", "error"),
        ([chunk("O"), event(error("CUDA out of memory")), event("[DONE]")], "server_error", "oom"),
        ([chunk("O"), event(PRIVATE, "error")], "server_error", "error"),
        ([chunk("O"), f"error: {PRIVATE}\n\n"], "server_error", "error"),
        ([chunk("OK", "abort"), event("[DONE]")], "server_error", "error"),
        ([chunk("OK")], "cut_short", "error"),
        ([chunk("OK"), chunk("x")[:20]], "cut_short", "error"),
        ([chunk("OK"), CUT], "cut_short", "error"),
        (CUT, "unreachable", "error"),
        (f"<html>{PRIVATE}</html>", "garbled", "error"),
        ("", "garbled", "error"),
        ("{}", "garbled", "error"),
        ('{"choices": 5}', "garbled", "error"),
        ('{"choices": [{"text": 5}]}', "garbled", "error"),
        ([chunk("OK"), event("{" + PRIVATE), event("[DONE]")], "garbled", "error"),
        ([event("[DONE]")], "garbled", "error"),
        ([b"\xff" * 2**20] * 5, "garbled", "error"),
        (chat_stream(PRIVATE), "unexpected_reply", "error"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_each_failure_is_named_without_quoting_the_reply(server, answer, result, outcome):
    server.answers[CHAT] = answer
    measured = ask(server.url, expect="OK")
    assert (measured.result, measured.request.outcome.word) == (result, outcome)
    assert "; " in measured.cause
    assert PRIVATE not in repr(measured)


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (CLAUDE[:4], "cut_short"),
        (
            [*CLAUDE[:4], event({"type": "error", "error": {"type": "overloaded_error"}}, "error")],
            "unavailable",
        ),
        (chat_stream(), "garbled"),
    ],
)
def test_an_anthropic_stream_must_end_properly(server, answer, result):
    server.answers[MESSAGES] = answer
    assert ask(server.url + MESSAGES, model="m").result == result


@pytest.mark.parametrize("answer", [STALL, [chunk("O"), STALL], [chunk("x"), 0.02] * 5000], ids=range(3))
def test_the_timeout_covers_the_whole_exchange(server, answer):
    server.answers[CHAT] = answer
    assert ask(server.url, timeout="300ms").request.outcome.word == "timeout"


def test_nothing_is_sent_to_a_closed_port_or_without_the_key(server):
    refused, keyless = ask(f"http://127.0.0.1:{free_port()}"), ask(server.url, key={"env": "NO_SUCH_KEY"})
    assert [(one.result, one.sent) for one in (refused, keyless)] == [
        ("unreachable", False),
        ("no_key", False),
    ]
    assert not server.received


def test_a_handshake_that_fails_or_never_ends_sends_nothing(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stuck = ask(f"https://127.0.0.1:{silent.getsockname()[1]}", timeout="100ms")
    plain = ask(server.url.replace("http", "https"))
    assert (stuck.result, stuck.sent, plain.result, plain.sent) == (
        "connect_timeout",
        False,
        "unreachable",
        False,
    )
    assert plain.cause.startswith("TLS failed")
