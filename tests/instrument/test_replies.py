"""What is read from a response's bytes."""

import gzip
import json
import tracemalloc
import zlib
from pathlib import Path

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.instrument.mocks import (
    ANTHROPIC,
    CHAT,
    COMPLETION,
    DONE,
    MARKER,
    RESPONSE,
    RESPONSES,
    ROLE,
    STOP,
    TOKEN,
    USAGE,
    chat,
    sse,
)

CAPTURES = Path(__file__).with_name("captures")
JSON = "application/json"


def counts(line):
    return tuple(map(line.get, ("status", "input_tokens", "cached_input_tokens", "output_tokens")))


@pytest.mark.parametrize(
    ("name", "code", "expected", "first_token"),
    [
        ("llama-server/seq00.stream", 200, ("ok", 41, 0, 12), 2),
        ("llama-server/seq01.json", 200, ("ok", 41, 29, 16), None),
        ("llama-server/stream_no_usage.stream", 200, ("ok", 41, 29, 16), 2),
        ("llama-server/completions.stream", 200, ("ok", 4, 0, 12), 1),
        ("llama-server/native.stream", 200, ("ok", 3, 0, 12), 1),
        ("llama-server/cancel_stream.stream", 200, ("error", None, None, None), 2),
        ("llama-server/over_context.json", 400, ("400", None, None, None), None),
        ("llama-server/malformed_json.json", 500, ("500", None, None, None), None),
        ("ollama/seq00.stream", 200, ("ok", 20, None, 12), 1),
        ("ollama/seq01.json", 200, ("ok", 20, None, 16), None),
        ("ollama/stream_no_usage.stream", 200, ("ok", None, None, None), 1),
        ("ollama/completions.stream", 200, ("ok", None, None, None), 1),
        ("ollama/native.stream", 200, ("ok", 12, None, 12), 1),
        ("ollama/cancel_stream.stream", 200, ("error", None, None, None), 1),
        ("ollama/over_context.json", 200, ("ok", 512, None, 1), None),
        ("ollama/malformed_json.json", 400, ("400", None, None, None), None),
    ],
)
def test_captured_bodies(replay, name, code, expected, first_token):
    """A cancelled capture is replayed to its end, so here it is the server that stopped early."""
    body = (CAPTURES / name).read_bytes()
    kind = JSON if ".json" in name else "text/event-stream" if body[:1] == b"d" else "application/x-ndjson"
    line = replay([event + b"\n" for event in body.splitlines() if event], kind, code)
    assert counts(line) == expected
    assert line.get("ttft_ms") == (first_token and first_token * 1000)
    assert counts(replay([body[at : at + 7] for at in range(0, len(body), 7)], kind, code)) == expected


@pytest.mark.parametrize(("chunks", "first_token"), [(CHAT, 2), (ANTHROPIC, 4), (RESPONSES, 3)])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_protocols_agree(replay, chunks, first_token, newline):
    line = replay([chunk.replace(b"\n", newline) for chunk in chunks])
    assert counts(line) == ("ok", 30, 16, 7)
    assert (line["ttft_ms"], line["latency_ms"]) == (first_token * 1000, len(chunks) * 1000)


@pytest.mark.parametrize(
    "token",
    [
        chat(reasoning_content="Hm"),
        chat(reasoning="Hm"),
        chat(content="\n"),
        chat(tool_calls=[{"index": 0, "function": {"name": "f", "arguments": ""}}]),
        sse({"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "Hm"}}),
        sse({"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f"}}),
        sse({"type": "response.reasoning_summary_text.delta", "delta": "Hm"}),
        sse({"type": "response.output_item.added", "item": {"type": "function_call", "name": "f"}}),
        sse({"token": {"id": 5, "text": "Hi"}, "generated_text": None}),
        b'{"model":"m","message":{"content":"","thinking":"Hm"},"done":false}\n',
        b'data: {"choices":[{"delta":{"content":"\xe2\x82"},"logprobs":-Infinity}]}\n\n',
        b"data: Hello\n\n",
    ],
)
def test_first_token_is_the_first_thing_generated(replay, token):
    idle = [ROLE, chat(content=None, tool_calls=[]), b": keep-alive\n\n", b"event: ping\ndata: 12:00\n\n"]
    assert replay([*idle, token, TOKEN, DONE])["ttft_ms"] == 5000


def test_a_plain_text_stream_has_a_first_token(replay):
    line = replay([b"", b"Hel", b"lo"], "text/plain")
    assert (line["ttft_ms"], line["status"], line["stream"]) == (2000, "ok", True)


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (sse({"error": {"message": f"CUDA out of memory {MARKER}", "code": 500}}), "oom"),
        (sse({"error": {"message": MARKER, "type": "BadRequestError", "code": 400}}), "400"),
        (sse({"object": "error", "message": MARKER, "code": 503}), "503"),
        (sse({"type": "error", "error": {"type": "overloaded_error", "message": MARKER}}), "overloaded"),
        (sse({"type": "error", "code": "rate_limit_exceeded", "message": MARKER}), "overloaded"),
        (sse({"type": "response.failed", "response": {"error": {"code": "server_error"}}}), "error"),
        (sse({"error": MARKER, "error_type": "validation"}), "400"),
        (b'{"error":"upstream timed out"}\n', "timeout"),
        (b'error: {"code":500,"message":"failed"}\n\n', "500"),
        (b"event: error\ndata: it broke\n\n", "error"),
        (chat("abort"), "error"),
    ],
)
def test_an_error_after_the_200_decides_even_when_done_follows(replay, failure, status):
    line = replay([ROLE, TOKEN, failure, DONE])
    assert (line["status"], line["error"], line["ttft_ms"]) == (status, "error_in_body", 2000)
    assert MARKER not in str(line)


@pytest.mark.parametrize(
    ("code", "body", "status"),
    [
        (429, b"slow down", "429"),
        (529, b"{}", "529"),
        (424, b'{"error":"Request failed during generation"}', "424"),
        (424, b'{"error":"Server error: CUDA out of memory."}', "oom"),
        (500, b'{"detail":"CUDA out of memory"}', "oom"),
        (500, b"torch.OutOfMemoryError", "oom"),
        (422, b'{"detail":[{"input":"why is my GPU out of memory?"}]}', "422"),
    ],
)
def test_http_errors(replay, code, body, status):
    line = replay([body], JSON, code, request={"model": "m", "stream": True})
    assert (line["status"], line["error"], line["model"], line["stream"]) == (
        status,
        f"http_{code}",
        "m",
        True,
    )


def test_a_stream_is_cut_short_only_if_its_protocol_marks_the_end(replay):
    assert replay([ROLE, TOKEN])["error"] == "cut_short"
    assert counts(replay(ANTHROPIC[:4])) == ("error", 30, 16, None)
    assert replay([ROLE, TOKEN, STOP])["status"] == "ok"
    assert replay([sse({"progress": 1}), sse({"token": "Hi", "done": False})])["status"] == "ok"


def test_queue_wait_where_the_server_states_it(replay):
    vllm = sse({"choices": [], "usage": USAGE, "metrics": {"queue_time_ms": 12.5}})
    assert replay([TOKEN, STOP, vllm, DONE])["queue_wait_ms"] == 12.5
    tgi = {"x-queue-time": "40", "x-prompt-tokens": "9", "x-generated-tokens": "20"}
    line = replay([b'{"generated_text":"Hi"}'], JSON, headers=tgi)
    assert (line["queue_wait_ms"], *counts(line)) == (40, "ok", 9, None, 20)
    assert "queue_wait_ms" not in replay(CHAT)


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("zstd", zstandard.compress),
        ("zstd, GZIP", lambda data: gzip.compress(zstandard.compress(data))),
    ],
)
def test_compressed_bodies(replay, encoding, pack):
    long = json.dumps({"padding": "x" * 900_000, **COMPLETION}).encode()
    for body, kind in ((long, JSON), (b"".join(CHAT), "text/event-stream")):
        packed = pack(body)
        chunks = [packed[at : at + 200] for at in range(0, len(packed), 200)]
        assert counts(replay(chunks, kind, headers={"content-encoding": encoding})) == ("ok", 30, 16, 7)


@pytest.mark.parametrize("encoding", ["gzip", "unheard-of"])
def test_a_body_that_cannot_be_unpacked_still_gets_its_line(replay, encoding):
    line = replay([b"\x1f\x00 not packed"], headers={"content-encoding": encoding})
    assert counts(line) == ("ok", None, None, None)


@pytest.mark.parametrize("packed", [False, True])
def test_huge_bodies_are_read_in_bounded_memory(replay, packed):
    numbers = b"0.0123456," * 6000
    chunks = [
        b'{"object":"list","data":[',
        *[numbers] * 300,
        b'0],"model":"e5","usage":{"prompt_tokens":88}}',
    ]
    headers = {"content-encoding": "gzip"} if packed else {}
    chunks = [gzip.compress(b"".join(chunks), 6)] if packed else chunks
    tracemalloc.start()
    try:
        line = replay(chunks, JSON, headers=headers)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (line["model"], line["input_tokens"]) == ("e5", 88)
    assert peak < 1_500_000


def test_huge_last_events_keep_their_counts(replay):
    whole = {**RESPONSE, "output": [{"text": "word " * 100_000}]}
    last = sse({"type": "response.completed", "response": whole, "sequence_number": 9})
    assert counts(replay([*RESPONSES[:3], last[:1000], last[1000:]])) == ("ok", 30, 16, 7)
    ollama = {
        "model": "m",
        "done": True,
        "context": [12345] * 99_999,
        "prompt_eval_count": 5,
        "eval_count": 6,
    }
    assert counts(replay([json.dumps(ollama).encode()], "application/x-ndjson")) == ("ok", 5, None, 6)


@pytest.mark.parametrize("padding", [10, 900_000])
def test_the_model_is_the_requests_own_and_never_a_key_inside_it(replay, padding):
    nested = [{"model": MARKER}, {"text": "x" * padding}, {"model": MARKER}]
    assert replay(CHAT, request={"messages": nested, "model": "late"})["model"] == "late"
    assert replay(CHAT, request={"model": "early", "messages": nested})["model"] == "early"
    assert replay(CHAT, request={"messages": nested})["model"] == "gpt-x-0301"


KEYS = "id model type choices delta usage error message response done token prompt_tokens code finish_reason"
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 3, 1e999, "", "error", "message_start", "response.failed", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=10,
)


@settings(max_examples=80, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(VALUES.map(lambda value: f"data: {json.dumps(value)}\n".encode()) | st.binary(), max_size=4))
def test_any_body_passes_through_and_gets_a_line_without_complaint(replay, log, caplog, chunks):
    before = len(log.lines())
    replay(chunks)
    assert len(log.lines()) == before + 1
    assert not caplog.records
