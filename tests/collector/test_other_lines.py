"""An application's other lines, and keys that are not known. Each hint must give the count."""

import csv
import io
import json

import pytest

from tests.support.decoding import decode, jsonl
from tests.support.hints import outcomes_of, report_following_hints

NOON = 1772366400
CALLS = [(200, 1.2), (200, 2.4), (200, 0.8), (500, 0.3), (200, 3.6), (504, 60), (200, 1.9), (429, 0.02)]
BY_CODE = {"ok": 5, "error": 1, "timeout": 1, "overloaded": 1}
BY_FLAG = {"ok": 5, "error": 3}


def request(code, seconds, **more):
    return {"level": "info", "msg": "request", "status": code, "latency_ms": seconds * 1000, **more}


def routed(code, seconds, **more):
    return request(code, seconds, route="/chat", **more)


def with_other(other, main=routed):
    return lambda n, code, seconds: [other, main(code, seconds)]


def as_json(records):
    return jsonl(*records)


def as_logfmt(records):
    return "".join(
        " ".join(f"{key}={json.dumps(value)}" for key, value in one.items()) + "\n" for one in records
    )


def as_csv(records):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for record in records for key in record)))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def run(cli, lines_of, write=as_json, times=1):
    calls = enumerate(CALLS * times)
    records = [{"ts": NOON + n, **line} for n, call in calls for line in lines_of(n, *call)]
    with open("app.log", "w") as log:  # noqa: PTH123
        log.write(write(records))
    return report_following_hints(cli, "app.log")


def check(report, outcomes=BY_CODE, times=1):
    assert outcomes_of(report) == {outcome: count * times for outcome, count in outcomes.items()}
    assert report["latency_seconds"]["p50"] == pytest.approx(1.9, rel=0.01)


@pytest.mark.parametrize("write", [as_json, as_logfmt, as_csv])
@pytest.mark.parametrize(
    "other",
    [
        {"level": "debug", "msg": "db query", "duration_ms": 4},
        {"level": "info", "msg": "cache get", "duration_ms": 1, "status": "miss"},
        {"level": "info", "msg": "redis.get took 1ms", "duration_ms": 1, "route": "/chat"},
        {"level": "error", "msg": "database query failed", "duration_ms": 9, "error": "deadlock"},
        {"level": "info", "msg": "template rendered", "elapsed_ms": 2},
        {"level": "info", "msg": "model loaded", "model": "llama", "duration_ms": 9000},
        {"level": "info", "msg": "incoming request", "route": "/chat"},
        {"worker": "w1", "status": "running"},
        {"job": "reindex", "status": "in_progress", "elapsed_ms": 5000},
    ],
    ids=lambda other: other.get("msg") or other["status"],
)
def test_a_line_that_says_it_is_something_else_is_ignored(cli, other, write):
    report, flags = run(cli, with_other(other), write)
    check(report)
    assert (flags, report["rejected_lines"]) == ([], 0)


def fastify(n, code, seconds):
    failure = {"level": 50, "reqId": n, "statusCode": code, "err": "boom", "msg": f"upstream said no {n}"}
    done = {
        "level": 30,
        "reqId": n,
        "statusCode": code,
        "responseTime": seconds * 1000,
        "msg": "request completed",
    }
    return [
        {"level": 30, "reqId": n, "url": "/chat", "msg": "incoming request"},
        *[failure] * (code > 200),
        done,
    ]


def structlog(n, code, seconds):
    bound = {"request_id": f"r{n}", "path": "/chat", "level": "info"}
    ending = "request_finished" if code == 200 else "request_failed"
    return [
        {"event": "request_started", **bound},
        {"event": "retrieval_done", "duration_ms": 40, **bound},
        {"event": "llm_call" if code == 200 else "llm_call_failed", "duration_ms": 700, "model": "m", **bound}
        | ({"output_tokens": 9} if code == 200 else {"error": "boom"}),
        {"event": ending, "status_code": code, "duration_ms": seconds * 1000, **bound},
    ]


def typed(n, code, seconds):
    return [
        {"type": "lookup", "status": "ok", "latency_ms": 3},
        {"type": "request", "status": code, "latency_ms": seconds * 1000},
    ]


def unnamed(code, seconds):
    return {"route": "/chat", "status": code, "latency_ms": seconds * 1000}


def metrics(n, code, seconds):
    tags = {"url": "/chat", "status": code}
    return [
        {"metric": "http_reqs", **tags},
        {"metric": "http_req_duration", "latency_ms": seconds * 1000, **tags},
        {"metric": "http_req_failed", **tags},
    ]


def traced(n, code, seconds):
    run = {"status": code, "output_tokens": 5, "latency_ms": seconds * 1000}
    return [run | {"run_type": kind} for kind in ("chain", "retriever", "llm")]


IN_DOUBT = {
    "a trace's steps": traced,
    "two spellings": with_other(
        {"status": "ok", "worker": 1},
        lambda code, s: {"path": "/chat", "status_code": code, "latency_ms": s * 1000},
    ),
    "the same keys": with_other(
        {"logged": "x", "latency_ms": 4}, lambda *call: unnamed(*call) | {"logged": "y"}
    ),
    "fastify": fastify,
    "structlog": structlog,
    "typed": typed,
    "metrics": metrics,
    "no message": with_other({"query": "select", "duration_ms": 4}, unnamed),
    "a worker's ok": with_other({"worker": "w1", "status": "ok"}, unnamed),
    "a step with a status": with_other({"level": "info", "msg": "rerank", "status": "ok", "duration_ms": 30}),
    "an upstream call": with_other({"msg": "upstream call", "url": "/v1", "status": 200, "duration_ms": 30}),
    "only a duration": lambda n, code, seconds: [
        {"msg": "summary written", "duration_ms": seconds * 1000}
        if code == 200
        else {"msg": "gave up", "status": code, "duration_ms": 1}
    ],
}


@pytest.mark.parametrize("write", [as_json, as_logfmt, as_csv])
@pytest.mark.parametrize("name", IN_DOUBT)
def test_what_cannot_be_told_is_refused_with_a_where_that_gives_the_count(cli, name, write):
    report, flags = run(cli, IN_DOUBT[name], write)
    assert "--where" in flags
    check(report)


@pytest.mark.parametrize("name", ["fastify", "structlog", "typed"])
def test_a_long_log_gets_such_a_hint_too(cli, name):
    report, flags = run(cli, IN_DOUBT[name], times=400)
    assert "--where" in flags
    check(report, times=400)


@pytest.mark.parametrize("failed", [{"level": "error", "msg": "request failed"}, {"error": "boom"}])
def test_failures_that_have_nothing_else_of_a_request_are_not_passed_over(cli, failed):
    report, flags = run(cli, lambda n, code, seconds: [routed(code, seconds) if code == 200 else failed])
    assert "--where" in flags
    check(report, BY_FLAG)


@pytest.mark.parametrize(
    "lines_of",
    [
        lambda n, code, s: [routed(code, s) | {"msg": "request done" if code == 200 else "request failed"}],
        lambda n, code, s: [routed(code, s) | {"msg": f"POST /chat {code} in {s}s for user {n}"}],
        lambda n, code, s: [routed(code, s, input_tokens=5) | {"msg": ["chat done", "embedded"][n % 2]}],
        lambda n, code, s: [
            unnamed(code, s) | ({"type": "chat", "output_tokens": 5} if n % 2 else {"type": "image"})
        ],
        lambda n, code, s: [
            request(code, s, model="m", input_tokens=5) | {"msg": "new"} if n > 3 else request(code, s)
        ],
        lambda n, code, s: [{"message": "redis cache or db?", "status": code, "latency_ms": s * 1000}],
        lambda n, code, s: [unnamed(code, s) | {"max_tokens": 200, "timeout": 1, "db_time_ms": 3}],
    ],
    ids=["failures", "sentences", "two calls", "two types", "a deploy", "a prompt", "settings"],
)
def test_requests_that_differ_among_themselves_are_not_doubted(cli, lines_of):
    report, flags = run(cli, lines_of)
    assert flags == []
    check(report)


def test_one_odd_line_among_many_requests_is_no_reason_to_refuse():
    odd = {"level": "info", "msg": "index built", "status": "ok", "duration_ms": 900}
    assert decode(jsonl(*[routed(200, 1)] * 100, odd, *[routed(200, 1)] * 100)).doubts == []


OTHER_KEYS = {
    "code and seconds": lambda code, s: {"sc": code, "spent_secs": s},
    "nested": lambda code, s: {"edge": {"httpCode": code, "totalMs": s * 1000}, "output_tokens": 5},
    "cloud run": lambda code, s: {
        "httpRequest": {"requestMethod": "POST", "requestUrl": "https://a.example/chat"}
        | {"status": code, "latency": f"{s}s"},
        "severity": "INFO" if code == 200 else "ERROR",
    },
    "helicone": lambda code, s: {"request_path": "/chat", "response_status": code, "delay_ms": s * 1000},
    "portkey": lambda code, s: {"response_status_code": code, "response_time": s * 1000, "ai_model": "m"},
    "cloudflare": lambda code, s: {"success": code == 200, "status_code": code, "duration": int(s * 1000)},
    "only failures are known": lambda code, s: (
        {"stats": {"request_latency": {"value": s * 1000}}}
        if code == 200
        else {"code": code, "request_id": "a"}
    ),
    "api gateway": lambda code, s: {
        "requestTime": "01/Mar/2026:12:00:00 +0000",
        "status": code,
        "totalMs": s * 1000,
    },
    "datadog": lambda code, s: {
        "status": "info" if s < 3 else "warn",
        "duration": int(s * 1e9),
        "http": {"status_code": code},
    },
    "heroku": lambda code, s: {"status": code, "connect": "1ms", "service": f"{s * 1000}ms"},
    "jmeter": lambda code, s: {"responseCode": code, "elapsed": s * 1000, "Latency": s * 100},
    "loguru": lambda code, s: {
        "record": {"elapsed": {"seconds": 500.5}, "extra": {"status": code, "latency_ms": s * 1000}}
    },
    "nanoseconds": lambda code, s: {"status": code, "duration": int(s * 1e9)},
    "microseconds": lambda code, s: {"status": code, "took": int(s * 1e6)},
    "two without a unit": lambda code, s: {"status": code, "latency": s, "ttft": int(s * 100)},
    "start and end": lambda code, s: {"status": code, "start_time": NOON, "end_time": NOON + s},
    "no unit and another key": lambda code, s: {"upstream": {"status": code}, "elapsed": s},
    "only failures lack a unit": lambda code, s: {
        "status": code,
        "elapsed": f"{s}s" if code == 200 else s * 1000,
    },
}
MARKED = {
    "a word": lambda failed: {"verdict": "FAILED" if failed else "SUCCESS"},
    "a flag": lambda failed: {"is_error": failed},
    "another flag": lambda failed: {"call_ok": not failed},
    "a level": lambda failed: {"level": "ERROR" if failed else "INFO", "msg": "inference"},
    "a reason": lambda failed: {"failure_reason": "boom"} if failed else {},
    "another reason": lambda failed: {"provider_error": "boom"} if failed else {},
    "a stream's error": lambda failed: {"status": 200, "stream_error": "boom" if failed else None},
}


@pytest.mark.parametrize("name", OTHER_KEYS)
def test_a_status_or_latency_under_another_key_is_read_or_refused_with_its_mapping(cli, name):
    check(run(cli, lambda n, code, seconds: [OTHER_KEYS[name](code, seconds)])[0])


@pytest.mark.parametrize("write", [as_json, as_csv])
@pytest.mark.parametrize("name", MARKED)
def test_a_failure_marked_another_way_is_read_or_refused_with_its_mapping(cli, name, write):
    report, _ = run(cli, lambda n, code, s: [{"latency_ms": s * 1000, **MARKED[name](code > 200)}], write)
    check(report, BY_FLAG)


def test_flags_name_timeouts_and_cancellations():
    result = decode(jsonl(*({"latency_ms": 5, key: True} for key in ("timed_out", "cancelled", "timeout"))))
    assert [outcome.word for outcome in result.column("outcome")] == ["timeout", "cancelled", "timeout"]


def test_a_guess_about_a_key_can_be_declined():
    text = jsonl({"status": 200, "render_ms": 4})
    assert "`none`" in decode(text).doubts[0]
    result = decode(text, fields={"latency": "none"})
    assert (len(result.requests), result.doubts, result.notices) == (1, [], {})


def test_a_hint_quotes_no_more_of_a_message_than_its_first_words():
    other = {"level": "info", "msg": "looked up alice's plan hunter2", "status": "ok", "duration_ms": 3}
    (doubt,) = decode(jsonl(*[other, routed(200, 1)] * 3)).doubts
    assert "'msg!=loo*'" in doubt
    assert "alice" not in doubt


PLANTED = ["Zebrafish", "zebrafish", "sk-zebrafish", "request zebrafish", "failed zebrafish now please"]
PLANTED += ["request failed: zebrafish", "llm_call.zebrafish", "Error in request zebrafish", "myZebrafish 1"]


@pytest.mark.parametrize("key", ["msg", "message", "event", "name"])
@pytest.mark.parametrize("text", PLANTED)
def test_no_hint_repeats_a_word_of_a_prompt_an_error_or_a_secret(key, text):
    main = {
        "level": "info",
        key: "completion",
        "status": 200,
        "latency_ms": 9,
        "model": "m",
        "request_id": "a",
    }
    others = [
        {"status": "ok", "duration_ms": 3},
        {"level": "error"},
        {"level": "error", "status": 500, "request_id": "a"},
    ]
    logs = [[{"level": "info", key: text} | other, main] for other in others]
    logs.append([{"level": "info", key: text, "duration_ms": 3}])
    results = [decode(jsonl(*log * 6)) for log in logs]
    assert any(result.doubts for result in results)
    assert "ebrafish" not in repr([(one.doubts, one.notices) for one in results])


@pytest.mark.parametrize(
    "failed",
    [
        {"level": "error", "msg": "OpenAI API error", "exc_info": "Traceback"},
        {"level": "error", "msg": "Failed to process request: 7 is too many"},
        {"level": "warning", "msg": "completion failed", "latency_ms": 1, "model": "m"},
    ],
)
def test_failures_that_only_a_message_tells_of_are_not_passed_over(cli, failed):
    other = {"level": "error", "msg": "Failed to flush metrics"}
    report, _ = run(cli, lambda n, code, s: [other, request(code, s, model="m") if code == 200 else failed])
    check(report, BY_FLAG)


def test_a_hint_quotes_neither_an_errors_text_nor_what_a_user_typed():
    (doubt,) = decode(
        jsonl(*fastify(1, 200, 1), *fastify(2, 500, 1)), fields={"latency_ms": "responseTime"}
    ).doubts
    assert '"upstream*"' in doubt
    typed_in = {"message": "my secret plan", "session": "s", "duration_ms": 3}
    (doubt,) = decode(jsonl(*[typed_in, unnamed(200, 1)] * 3)).doubts
    assert "secret" not in doubt


def test_inspect_proposes_the_settings_that_a_report_would_ask_for(cli, tmp_path):
    (tmp_path / "app.log").write_text(
        jsonl(*(line for n, call in enumerate(CALLS) for line in fastify(n, *call)))
    )
    (tmp_path / "c.yaml").write_text(cli("inspect", "app.log", "--format", "yaml").out)
    check(cli("report", "--config", "c.yaml", "--format", "json").json())


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"app.name": "api"}, "ab"),
        ({"app.name": ["api", "batch"], "cached": "false"}, "a"),
        ({"app.name": "!api"}, "cd"),
        ({"cached": "*"}, "ab"),
        ({"cached": "!*"}, "cd"),
        ({"route": "/threads/{id}"}, "c"),
        ({"status": "5*"}, "b"),
        ({"model": "default"}, "abcd"),
    ],
)
def test_where(where, kept):
    text = jsonl(
        {"request_id": "a", "app": {"name": "api"}, "cached": False, "status_code": 200},
        {"request_id": "b", "app": {"name": "api"}, "cached": True, "status_code": 503},
        {"request_id": "c", "app": {"name": "batch"}, "path": "/threads/7?x=1", "status_code": 200},
        {"request_id": "d", "status_code": 200},
    )
    for times in (1, 2000):  # Parsed, and scanned.
        result = decode(text * times, where=where, labels={"model": "default"})
        assert ("".join(result.column("request_id")), result.rejected) == (kept * times, {})


def test_a_where_that_only_narrows_leaves_other_lines_ignored():
    text = jsonl({"msg": "db query", "service": "api", "duration_ms": 4}, routed(200, 1, service="api"))
    assert len(decode(text, where={"service": "api"}).requests) == 1
    assert len(decode(text, where={"msg": ["db query", "request"]}).requests) == 2


def test_a_where_that_fits_nothing_says_so(cli, tmp_path):
    (tmp_path / "app.log").write_text(jsonl(routed(200, 1)))
    done = cli("report", "app.log", "--where", "msg=reqest")
    assert (done.code, "check --where" in done.err) == (2, True)
    assert "KEY=VALUE" in cli("report", "app.log", "--where", "msg").err
