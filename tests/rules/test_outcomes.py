"""One table of answers, run through logs, spans, probes and `instrument`. Then what only a log can say."""

import pytest

from inferslo.instrument import meanings
from tests.support.decoding import decode, jsonl, read_one

# As vLLM 0.32 sent it inside a stream when its engine was killed, without the rest of pydantic's text.
KILLED = {"type": "internal_error", "message": "2 validation errors for ChatCompletionStreamResponse"}
TOO_LONG = {"type": "BadRequestError", "code": 400, "message": "This model's maximum context length is 1024"}

ANSWERS = [
    # The code, the error object, the outcome and the kind of error.
    (200, None, "ok", None),
    (400, None, "invalid", None),
    (400, TOO_LONG, "invalid", "too_long"),
    (
        400,
        {"message": "unknown field in: my laptop ran out of memory"},
        "invalid",
        None,
    ),
    (400, {"message": "CUDA out of memory. Tried to allocate 2 GiB"}, "oom", None),
    (400, {"message": "AsyncEngineDeadError: the background loop has errored"}, "error", "engine_crash"),
    (401, None, "invalid", "auth"),
    (404, None, "invalid", "not_found"),
    (408, None, "timeout", None),
    (422, {"message": "Input validation error: max_new_tokens"}, "invalid", None),
    (424, {"message": "Request failed during generation"}, "error", None),
    (424, {"message": "Server error: CUDA out of memory."}, "oom", None),
    (429, None, "overloaded", "rate_limited"),
    (500, None, "error", None),
    (500, {"message": "EngineCore encountered an issue."}, "error", "engine_crash"),
    (500, {"message": "1 validation error for ChatCompletionResponse"}, "error", None),
    (500, {"message": "CUDA error: invalid argument"}, "error", "engine_crash"),
    (502, {"message": "connect() failed (111: Connection refused)"}, "error", "connection_refused"),
    (502, {"message": "read: connection reset by peer"}, "error", "connection_reset"),
    (503, {"message": "The request queue is full."}, "overloaded", "queue_full"),
    (504, None, "timeout", None),
    (529, {"type": "overloaded_error"}, "overloaded", None),
    (200, {"message": "it broke"}, "error", "broken_stream"),
    (200, {"code": 500, "message": "EngineCore encountered an issue."}, "error", "engine_crash"),
    (200, KILLED, "error", "broken_stream"),
    (200, {"message": KILLED["message"]}, "error", "broken_stream"),
    (200, {"type": "overloaded_error"}, "overloaded", None),
    (200, {"message": "deadline exceeded"}, "timeout", None),
    (200, {"message": "CUDA out of memory"}, "oom", None),
    (200, TOO_LONG, "invalid", "too_long"),
]


def test_every_source_gives_an_answer_the_same_outcome(record, answer):
    answers = [*(answer(code, error) for code, error, *_ in ANSWERS), answer(finish_reason="error")]
    found = [(request.outcome.word, request.error_kind) for request in record(answers)]
    assert found == [*((outcome, kind) for *_, outcome, kind in ANSWERS), ("error", "broken_stream")]


@pytest.mark.parametrize(
    ("line", "outcome", "kind"),
    [
        ({"status": 200, "success": False}, "error", "broken_stream"),
        ({"status": "completed", "status_code": 503}, "overloaded", None),
        ({"status": 200, "error": "None", "code": 200, "finish_reason": "length"}, "ok", None),
        ({"status": "ok", "code": "en-GB"}, "ok", None),
        ({"status": 200, "finish_reason": "abort"}, "cancelled", None),
        ({"status": 200, "grpc_status": "DeadlineExceeded"}, "timeout", None),
        ({"status": 200, "grpc_status": 13}, "error", None),
        ({"status": 200, "grpc_status": 0}, "ok", None),
        ({"status": 200, "grpc_status": "StatusCode.OK"}, "ok", None),
        ({"status": 200, "grpc_status": "StatusCode.UNAVAILABLE"}, "overloaded", None),
        ({"status": 200, "error": {"code": 0, "message": "OK"}}, "ok", None),
        ({"status": 200, "error": {"details": ["boom"]}}, "error", "broken_stream"),
        ({"status": 200, "error": "nan", "exception": "NoneType: None"}, "ok", None),
        ({"grpc": {"code": "INVALID_ARGUMENT"}}, "invalid", None),
        ({"route": "/chat", "code": 500}, "error", None),
        ({"request_id": "a", "error": "boom"}, "error", None),
        ({"model": "m", "exception": "httpx.ConnectError: [Errno 111]"}, "error", "connection_refused"),
        ({"model": "m", "error": "Name or service not known"}, "error", "dns"),
        ({"model": "m", "error": "ValidationError"}, "error", None),
        ({"model": "m", "error": "FileNotFoundError"}, "error", None),
        ({"model": "m", "error": "openai.NotFoundError"}, "invalid", "not_found"),
        # A code says whose fault a stated failure was. A message only says which failure.
        ({"status": "error", "status_code": 400}, "invalid", None),
        ({"status": "error", "error": "Read timed out"}, "timeout", None),
        ({"status": "error", "error": "worker: invalid argument"}, "error", None),
        ({"status": "error", "error": "task was cancelled"}, "error", None),
        ({"status": 401, "from_upstream": True}, "error", "upstream_auth"),
        ({"status": 404, "from_upstream": True}, "error", "upstream_not_found"),
        ({"status": 400, "from_upstream": True}, "invalid", None),
        ({"status": 404, "method": "POST", "response_flags": "NR"}, "error", "no_route"),
        ({"status": 404, "method": "GET", "response_flags": "NR"}, "invalid", "not_found"),
        ({"status": 503, "response_flags": "UF,URX"}, "error", "connection_refused"),
        ({"status": 503, "response_flags": "DC"}, "overloaded", None),
        ({"status": 401, "response_flags": "DC"}, "invalid", "auth"),
        ({"status": "error", "error_kind": "tls"}, "error", "tls"),
        ({"status": "error", "error_kind": "anything the log says"}, "error", None),
    ],
)
def test_what_a_line_says_is_weighed_together(line, outcome, kind):
    request = read_one(line)
    assert (request.outcome.word, request.error_kind) == (outcome, kind)


def test_a_remapped_code_is_final():
    line = {"status": 401, "from_upstream": True, "error": "invalid key"}
    assert read_one(line, statuses={401: "invalid"}).outcome.word == "invalid"


def test_a_row_ends_the_same_among_others_as_alone():
    lines = [{"status": code, "error": error, "method": "POST"} for code, error, *_ in ANSWERS]
    assert decode(jsonl(*lines * 3)).requests == [read_one(line) for line in lines] * 3


def test_every_kind_in_the_tables_is_a_documented_one():
    tables = (meanings.CODES, meanings.WORDS, meanings.ENVOY_FLAGS)
    verdicts = [*(v for table in tables for v in table.values()), *(v for v, _ in meanings._PHRASES)]
    assert {verdict.error_kind for verdict in verdicts} <= {"", *meanings.ERROR_KINDS}


LEFT = {"status": "cancelled"}


@pytest.mark.parametrize(
    ("line", "seconds", "outcome"),
    [
        (LEFT | {"stream": True}, 9.9, "cancelled"),
        (LEFT | {"stream": True}, 9.97, "timeout"),
        (LEFT | {"stream": True, "output_tokens": 0}, 10, "timeout"),
        (LEFT | {"stream": True, "ttft_s": 12}, 300, "cancelled"),
        (LEFT | {"stream": True, "output_tokens": 5}, 300, "cancelled"),
        (LEFT | {"stream": True, "ttft_s": 1, "stall_ms": 9000}, 300, "cancelled"),
        (LEFT | {"stream": True, "ttft_s": 1, "stall_ms": 10_000}, 12, "timeout"),
        (LEFT | {"stream": False}, 59, "cancelled"),
        (LEFT | {"stream": False, "output_tokens": 900}, 60, "timeout"),
        ({"status": 499}, 59, "cancelled"),
        ({"status": 499}, 60, "timeout"),
        ({"status": 499, "output_tokens": 5}, 60, "cancelled"),
        ({"status": 0, "response_flags": "DC"}, 60, "timeout"),
        ({"status": 200, "response_flags": "DC", "bytes_sent": 0}, 10, "timeout"),
        ({"status": 200, "response_flags": "DC", "bytes_sent": 400}, 300, "cancelled"),
        ({"status": 200, "response_flags": "DC"}, 300, "cancelled"),
        ({"status": 200, "body_bytes_sent": 0}, 10, "timeout"),
        ({"status": 200, "body_bytes_sent": 0}, 9, "ok"),
        ({"status": 200, "body_bytes_sent": 0, "output_tokens": 5}, 10, "ok"),
        ({"status": 204, "body_bytes_sent": 0}, 10, "ok"),
    ],
)
def test_a_caller_who_waited_too_long_for_nothing_met_a_timeout(line, seconds, outcome):
    request = read_one(line | {"latency_s": seconds})
    assert (request.outcome.word, request.error_kind) == (
        outcome,
        "abandoned" if outcome == "timeout" else None,
    )


def test_both_waits_are_settings():
    lines = jsonl(*(LEFT | {"stream": stream, "latency_s": 20} for stream in (True, False)))
    found = decode(lines, timeout_after={"no_token": "30s", "no_reply": "15s"}).column("outcome")
    assert [outcome.word for outcome in found] == ["cancelled", "timeout"]


def test_what_nginx_logs_when_callers_leave_after_eleven_seconds():
    """As nginx 1.22.1 did with `proxy_buffering off`, after no headers, only headers, and one token."""
    line = '::1 - - [31/Dec/2026:06:31:41 +0000] "POST /chat HTTP/1.1" {} "-" "httpx" 11.039\n'
    found = decode("".join(map(line.format, ("499 0", "200 0", "200 80")))).column("outcome")
    assert [outcome.word for outcome in found] == ["cancelled", "timeout", "ok"]
