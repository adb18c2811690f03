"""The spans of one call count once, and those of different calls do not merge."""

import itertools
import sqlite3

import pytest

from inferslo.collector.otlp import holding
from tests.support.calls import listen
from tests.support.otlp import CHAT, INTERNAL, SERVER, VLLM, body, post, results, send, span, vllm_span
from tests.support.traffic import NOON

APP, GATEWAY = {"service.name": "shop"}, {"service.name": "litellm"}
FAILED = {"code": 2}
WAIT = 25
_traces = itertools.count(1)


def traced(*spans):
    """Put them in a trace of their own."""
    trace_id = f"{next(_traces):032x}"
    for one in spans:
        one["traceId"] = trace_id
    return spans


def proxy_span(attributes=None, **options):
    attributes = {"http.route": "/v1/chat/completions", **(attributes or {})}
    return span(attributes, kind=SERVER, name="Received Proxy Server Request", **options)


def attempt_span(attributes=None, call_id="c", **options):
    own = {"llm.request.type": "acompletion", "gen_ai.request.model": "big", "litellm.call_id": call_id}
    return span(own | (attributes or {}), kind=INTERNAL, name="litellm_request", **options)


def sglang_span(attributes, rid="r", **options):
    return span({"rid": rid, **attributes}, kind=INTERNAL, name=f"unified Req {rid}", **options)


@pytest.mark.parametrize("shape", ["chain", "siblings beneath the application", "all siblings"])
def test_the_outermost_gives_the_outcome_and_the_server_its_queue_wait_in_any_order(stepped, shape):
    agent = stepped()
    requests = listen(agent)
    for order in itertools.permutations(range(4)):
        handler = span({"http.route": "/ask"}, kind=SERVER, seconds=9)
        app = span(CHAT | {"error.type": "APITimeoutError"}, under=handler, seconds=4, status=FAILED)
        hop = span({"http.request.method": "POST"}, under=handler if shape == "all siblings" else app)
        gateway = span(CHAT, under=hop, kind=SERVER, seconds=3)
        server = vllm_span(under=gateway if shape == "chain" else hop)
        traced(handler, app, hop, gateway, server)
        exports = [([app, handler], APP), ([hop], APP), ([gateway], {"service.name": "edge"}), ([server], {})]
        for spans, resource in (exports[index] for index in order):
            send(agent, *spans, resource=resource)
    agent.step(WAIT)
    seen = [(one.outcome.word, one.latency_seconds, one.queue_wait_seconds) for one in requests]
    assert seen == [("timeout", 4, 0.25)] * 24
    assert results(agent) == {"counted": 24, "same_request": 48, "unrelated": 48}


@pytest.mark.parametrize("order", [1, -1])
def test_held_spans_outlast_a_crash_and_count_within_thirty_seconds(stepped, order):
    agent, client = stepped(), span(CHAT, seconds=3)
    first, second = [client, vllm_span(under=client)][::order]
    send(agent, first)
    agent.restart()
    requests = listen(agent)
    agent.step(5)
    send(agent, second)
    send(agent, second, first)
    agent.restart()
    listen(agent, requests)
    assert agent.metrics().sum("inferslo_held_requests", source="otlp") == 2
    agent.step(WAIT)
    assert [(one.latency_seconds, one.queue_wait_seconds) for one in requests] == [(3, 0.25)]
    assert agent.metrics().sum("inferslo_held_requests", source="otlp") == 0


def test_a_lone_senders_spans_wait_only_briefly(stepped):
    agent = stepped()
    requests = listen(agent)
    agent.step(10)
    send(agent, vllm_span())
    agent.step(7)
    assert len(requests) == 1


def test_distinct_calls_in_one_trace_stay_distinct(stepped):
    agent = stepped()
    for order in itertools.permutations(range(4)):
        handler = span({"http.route": "/ask"}, kind=SERVER)
        clients = [span(CHAT, under=handler), span(CHAT, under=handler)]
        spans = traced(*clients, *(vllm_span(under=client) for client in clients))
        for index in order:
            send(agent, spans[index])
    agent.step(WAIT)
    assert results(agent) == {"counted": 48, "same_request": 48}


def test_sibling_spans_of_parallel_calls_pair_off_by_their_times(stepped):
    agent, handler = stepped(), span({})
    requests = listen(agent)
    for seconds in (2, 5, 9):
        timings = {"gen_ai.latency.e2e": seconds - 0.1, "gen_ai.latency.time_in_queue": seconds / 10}
        send(agent, vllm_span(timings, under=handler, seconds=seconds - 0.1, end=NOON - 9 + seconds))
        send(agent, span(CHAT, under=handler, seconds=seconds, end=NOON - 9 + seconds), resource=APP)
    agent.step(WAIT)
    seen = sorted((one.latency_seconds, one.queue_wait_seconds) for one in requests)
    assert seen == [(2, 0.2), (5, 0.5), (9, 0.9)]


def test_calls_beneath_a_tool_or_after_a_leaked_span_are_their_own(stepped):
    agent, outer = stepped(), span(CHAT, seconds=10, end=NOON - 5)
    tool = span({"gen_ai.operation.name": "execute_tool"}, under=outer)
    send(agent, outer, tool, span(CHAT, under=tool, end=NOON - 6), span(CHAT, under=outer))
    assert agent.report()["requests"] == 3


def test_server_spans_under_one_application_span_are_separate_requests(stepped):
    agent, handler = stepped(), span({})
    send(agent, handler, *(vllm_span(under=handler) for _ in range(3)))
    agent.step(WAIT)
    assert agent.report()["requests"] == 3


def test_a_cache_hit_that_repeats_a_replys_id_is_a_request_of_its_own(stepped):
    agent, reply = stepped(), {"gen_ai.response.id": "chatcmpl-x"}
    send(agent, *traced(vllm_span(request_id="chatcmpl-x", end=NOON - 1)))
    send(agent, *traced(span(CHAT | reply, end=NOON - 1)), *traced(span(CHAT | reply, seconds=0.1)))
    agent.step(WAIT)
    assert results(agent) == {"counted": 2, "same_request": 1}


def test_an_id_that_callers_repeat_joins_nothing(stepped):
    agent = stepped()
    for ago in (0, 5, 10):
        send(agent, *traced(vllm_span(request_id="chatcmpl-mine", end=NOON - ago)))
    assert agent.report()["requests"] == 3


@pytest.mark.parametrize(
    ("ids", "inputs"),
    [
        (["chatcmpl-a"] * 3, 100),
        (["cmpl-a-0", "cmpl-a-1", "cmpl-a-2"], 300),
        ([f"chatcmpl-{'a' * 16}_{n}" for n in range(3)], 300),
    ],
)
@pytest.mark.parametrize("late", [False, True])
def test_vllms_choices_and_prompts_are_one_request_with_all_their_tokens(stepped, ids, inputs, late):
    agent = stepped()
    requests = listen(agent)
    for seconds, request_id in enumerate(ids, 2):
        timed = VLLM | {"gen_ai.latency.e2e": seconds}
        send(agent, *traced(vllm_span(timed, request_id, seconds=seconds, end=NOON - 4 + seconds)))
        agent.step(WAIT * late)
    agent.step(WAIT)
    assert [one.latency_seconds for one in requests] == [2 if late else 4]
    assert agent.report()["tokens"].items() >= {"input": inputs, "output": 63}.items()
    assert agent.metrics().sum("inferslo_output_tokens_total") == 63


def send_unlinked(agent):
    for _ in range(3):
        send(agent, *traced(vllm_span()))
        send(agent, *traced(span(CHAT, seconds=3)), resource=APP)
    agent.step(WAIT)


def test_of_unlinked_senders_the_outermost_counts_and_is_named(stepped, caplog):
    agent = stepped()
    requests = listen(agent)
    send_unlinked(agent)
    assert [one.latency_seconds for one in requests] == [3] * 3
    assert results(agent) == {"counted": 3, "other_sender": 3}
    said = "the spans of shop are counted and those of vllm are not"
    assert said in caplog.text
    assert [said in spot["reason"] for spot in agent.report()["completeness"]["blind_spots"]] == [True]
    agent.step(600)
    send(agent, *traced(vllm_span()))
    assert agent.report()["requests"] == 4


def test_the_user_can_choose_the_sender(stepped):
    agent = stepped("otlp: {senders: vllm}")
    requests = listen(agent)
    send_unlinked(agent)
    assert [one.latency_seconds for one in requests] == [1.5] * 3


def test_where_traces_are_linked_a_servers_other_callers_count_too(stepped):
    agent, client = stepped(), span(CHAT)
    send(agent, client, resource=APP)
    send(agent, vllm_span(under=client), *traced(vllm_span()))
    send(agent, *traced(span(CHAT, status=FAILED)), resource={"service.name": "another"})
    agent.step(WAIT)
    assert results(agent) == {"counted": 3, "same_request": 1}


@pytest.mark.parametrize(("status", "outcomes"), [({}, ["ok"]), (FAILED, ["ok", "error"])])
def test_a_span_that_comes_after_its_call_was_counted_adds_only_a_failure(stepped, status, outcomes):
    agent, client = stepped(), span(CHAT, status=status)
    requests = listen(agent)
    send(agent, vllm_span(under=client))
    agent.step(WAIT)
    agent.restart()
    listen(agent, requests)
    send(agent, client, resource=APP)
    agent.step(WAIT)
    assert [one.outcome.word for one in requests] == outcomes


def test_litellms_failed_attempt_waits_for_a_slow_fallback(stepped):
    agent = stepped()
    requests = listen(agent)
    whole = proxy_span({"http.response.status_code": 200}, seconds=91, end=NOON + 90)
    refused = {
        "error.type": "RateLimitError",
        "http.response.status_code": 429,
        "litellm.model_group": "main",
    }
    send(agent, attempt_span(refused, under=whole, seconds=1, status=FAILED), resource=GATEWAY)
    agent.step(90)
    answer = {
        "gen_ai.request.model": "small",
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.cost.total_cost": 0.25,
    }
    send(agent, attempt_span(answer, under=whole, seconds=89, end=NOON + 90), whole, resource=GATEWAY)
    agent.step(WAIT)
    seen = [(r.outcome.word, r.latency_seconds, r.attempts, r.model, r.cost_usd) for r in requests]
    assert seen == [("ok", 91, 2, "small", 0.25)]
    assert agent.metrics().sum("inferslo_attempts_total", deployment="main", outcome="overloaded") == 1


def test_litellms_failures_count_and_an_upstreams_401_is_not_the_callers(stepped):
    agent = stepped()
    requests = listen(agent)
    denied = {"error.type": "AuthenticationError", "http.response.status_code": 401}
    upstream = denied | {"error.llm_provider": "openai"}
    whole = proxy_span(upstream, status=FAILED)
    attempt = attempt_span(upstream | {"llm.is_streaming": "True"}, under=whole, status=FAILED)
    send(agent, *traced(whole, attempt), *traced(proxy_span(denied, status=FAILED)), resource=GATEWAY)
    agent.step(WAIT)
    seen = [(one.outcome.word, one.error_kind, one.stream) for one in requests]
    assert seen == [("error", "upstream_auth", True), ("invalid", "auth", None)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("reason", "seconds", "outcome"),
    [
        ("The request queue is full.", 0.004, "overloaded"),
        ("Aborted", 2.0, "cancelled"),
        ("Aborted", 90.0, "timeout"),
        (None, 0.004, "error"),
    ],
)
def test_a_request_that_sglang_gave_up_is_no_success(stepped, order, reason, seconds, outcome):
    agent = stepped()
    requests = listen(agent)
    root = sglang_span({"gen_ai.latency.e2e": seconds})
    child = span({"reason": reason} if reason else {}, under=root, kind=INTERNAL, status=FAILED)
    done = sglang_span({"gen_ai.latency.e2e": 9.0, "gen_ai.response.finish_reasons": '["length"]'}, "d")
    for one in [root, child, *traced(done)][::order]:
        send(agent, one)
    agent.step(WAIT)
    assert sorted(one.outcome.word for one in requests) == sorted(["ok", outcome])


@pytest.mark.parametrize("order", [1, -1])
def test_spans_are_joined_across_reloads(stepped, order):
    agent = stepped()
    app = span(CHAT, seconds=4)
    hop = span({"http.request.method": "POST"}, under=app)
    for one in traced(app, hop, vllm_span(under=hop))[::order]:
        send(agent, one)
        agent.reload()
    agent.step(WAIT), agent.step(WAIT)
    assert agent.report()["requests"] == 1


def test_a_gateway_tells_openllmetry_whether_its_stream_broke(stepped):
    agent = stepped()
    requests = listen(agent)
    for status in ({}, FAILED):
        unfinished = span(CHAT | {"gen_ai.is_streaming": True}, status={"code": 1})
        _, gateway = traced(unfinished, proxy_span(under=unfinished, status=status))
        send(agent, unfinished, resource=APP, scope="opentelemetry.instrumentation.openai.v1")
        send(agent, gateway, resource=GATEWAY)
    agent.step(WAIT)
    assert [one.outcome.word for one in requests] == ["cancelled", "error"]


def test_no_more_spans_are_held_than_the_limit(stepped, monkeypatch):
    monkeypatch.setattr(holding, "MAX_HELD", 10)
    agent = stepped()
    send(agent, *(traced(vllm_span(under=span({})))[0] for _ in range(25)))
    assert agent.metrics().sum("inferslo_held_requests", source="otlp") == 9
    agent.step(WAIT)
    assert agent.report()["requests"] == 25


def test_an_export_that_was_not_stored_counts_once_when_it_is_sent_again(stepped, monkeypatch):
    agent, export = stepped(), body([vllm_span(under=span({}))])
    store = agent.engine.ledger.kv.set

    def failing(name, value):
        if name == "held:span_senders":
            raise sqlite3.IntegrityError
        store(name, value)

    with monkeypatch.context() as patch:
        patch.setattr(agent.engine.ledger.kv, "set", failing)
        assert post(agent, export).status_code == 503
    assert agent.metrics().sum("inferslo_held_requests", source="otlp") == 0
    post(agent, export).raise_for_status()
    agent.step(WAIT)
    assert agent.report()["requests"] == 1
