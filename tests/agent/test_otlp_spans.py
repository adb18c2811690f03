"""What spans mean, and that each request counts once."""

import itertools
import math

import pytest

from inferslo.agent.feature import Feature
from inferslo.records import Outcome, Request
from tests.support.otlp import CHAT, INTERNAL, JSON, PROTOBUF, SERVER, TRACE, VLLM, send, span, vllm_span
from tests.support.traffic import NOON

both_encodings = pytest.mark.parametrize("content_type", [JSON, PROTOBUF])


def listen(agent):
    """Return the list to which every stored request is added."""
    requests = []

    class Listener(Feature):
        def on_entry(self, entry, now):
            requests.extend(map(entry.batch.request, range(len(entry.batch))))

    agent.engine.features.append(Listener())
    return requests


def results(agent):
    return {one.labels["result"]: one.value for one in agent.metrics().find("inferslo_spans_received_total")}


@both_encodings
def test_a_vllm_span_is_a_request_with_the_configured_labels(stepped, content_type):
    agent = stepped("otlp: {labels: {model: llama, route: /chat}}")
    requests, sent = listen(agent), vllm_span(end=NOON - 30)
    send(agent, sent, content_type=content_type)
    assert requests == [
        Request(
            ts=NOON - 30,
            latency_seconds=1.5,
            ttft_seconds=0.5,
            queue_wait_seconds=0.25,
            input_tokens=100,
            output_tokens=21,
            model="llama",
            route="/chat",
            request_id="chatcmpl-1",
            traceparent=f"00-{TRACE}-{sent['spanId']}-01",
        )
    ]
    assert agent.report()["tokens"].items() >= {"input": 100, "output": 21}.items()


@both_encodings
def test_labels_come_from_the_span_then_its_resource_then_the_configuration(stepped, content_type):
    agent = stepped("otlp: {labels: {model: default, tenant: acme}}\nlimits: {label_length: 20}")
    requests = listen(agent)
    resource = {"gen_ai.request.model": "of-resource", "inferslo.route": "/r"}
    sglang = vllm_span(VLLM | {"gen_ai.response.model": "x" * 30, "http.target": "/v1/jobs/123?key=k"})
    send(agent, sglang, vllm_span(), content_type=content_type, resource=resource)
    assert [(one.model, one.route, one.tenant) for one in requests] == [
        ("x" * 20, "/v1/jobs/{id}", "acme"),
        ("of-resource", "/r", "acme"),
    ]


@both_encodings
def test_old_and_new_genai_names_read_the_same(stepped, content_type):
    agent = stepped()
    requests = listen(agent)
    new = CHAT | {"gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 3}
    new |= {"gen_ai.response.time_to_first_chunk": 0.2, "gen_ai.request.stream": True}
    new |= {"gen_ai.response.model": "gpt-2026", "gen_ai.usage.cache_read.input_tokens": 4}
    old = {"gen_ai.system": "openai", "gen_ai.request.model": "gpt"}
    old |= {"gen_ai.usage.prompt_tokens": 7, "gen_ai.usage.completion_tokens": 3}
    send(agent, span(new), span(old), content_type=content_type)
    read = {(r.model, r.provider, r.input_tokens, r.output_tokens, r.latency_seconds) for r in requests}
    assert read == {("gpt", "openai", 7, 3, 2)}
    assert [(r.ttft_seconds, r.stream, r.cached_input_tokens) for r in requests] == [
        (0.2, True, 4),
        (None, None, None),
    ]


@both_encodings
def test_outcomes(stepped, content_type):
    agent = stepped("otlp: {statuses: {content_filter: invalid, QuotaError: overloaded}}")
    requests, reasons = listen(agent), "gen_ai.response.finish_reasons"
    cases = [
        ({reasons: ["stop", "some_new_reason"], "http.response.status_code": 200}, None, "ok"),
        ({}, "", "error"),
        ({"error.type": "APITimeoutError"}, "", "timeout"),
        ({"error.type": "openai.RateLimitError"}, None, "overloaded"),
        ({"error.type": "CancelledError"}, "", "cancelled"),
        ({"error.type": "500"}, "while asking about a timeout", "error"),
        ({"error.type": "500"}, "CUDA out of memory", "oom"),
        ({"error.type": "AuthenticationError"}, "Error code: 401 - no such key", "invalid"),
        ({"error.type": "APIStatusError", "http.response.status_code": 503}, "", "overloaded"),
        ({"error.type": "_OTHER"}, None, "error"),
        ({"http.response.status_code": 200}, "200", "error"),
        ({reasons: '["abort"]'}, None, "cancelled"),
        ({reasons: ["error"]}, None, "error"),
        ({reasons: ["error"]}, "deadline exceeded", "timeout"),
        ({reasons: ["content_filter"]}, None, "invalid"),
        ({"error.type": "QuotaError"}, "", "overloaded"),
    ]
    spans = [
        span(CHAT | attributes, status={} if message is None else {"code": 2, "message": message})
        for attributes, message, _ in cases
    ]
    send(agent, *spans, content_type=content_type)
    assert [request.outcome.word for request in requests] == [word for *_, word in cases]


@both_encodings
def test_an_unusable_value_is_unknown_and_the_request_still_counts(stepped, content_type):
    agent = stepped()
    requests = listen(agent)
    values = [{"doubleValue": "NaN"}, {"doubleValue": "Infinity"}, -5, 1e18, "soon", True, [], {}]
    for value in values:
        send(agent, vllm_span(dict.fromkeys(VLLM, value)), content_type=content_type)
    read = [(one.outcome, one.latency_seconds, one.ttft_seconds) for one in requests]
    assert read == [(Outcome.OK, 2, None)] * len(values)
    send(agent, vllm_span())
    assert agent.report()["tokens"].items() >= {"input": 100, "output": 21}.items()
    assert all(math.isfinite(sample.value) for sample in agent.metrics().samples)


def test_unusable_times_are_reported_and_do_not_move_the_windows(stepped, caplog):
    agent = stepped()
    requests = listen(agent)
    unset = span(CHAT, startTimeUnixNano="0", endTimeUnixNano=None)
    send(agent, span(CHAT, seconds=-1), unset, span(CHAT, end=NOON + 86400))
    assert [(one.ts, one.latency_seconds) for one in requests] == [(NOON, None), (NOON, None), (NOON, 2)]
    assert "the span's duration is negative" in caplog.text
    assert agent.metrics().sum("inferslo_notices_total", source="otlp", kind="future_timestamp") == 1


def test_agent_tool_and_other_spans_are_ignored(stepped):
    agent = stepped()
    usage = {"gen_ai.request.model": "gpt", "gen_ai.usage.input_tokens": 7}
    send(
        agent,
        span(usage | {"gen_ai.operation.name": "invoke_agent"}),
        span(usage | {"gen_ai.agent.name": "planner"}, kind=INTERNAL),
        span({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}),
        span({"http.route": "/chat", "http.response.status_code": 500}, kind=SERVER),
        span({}, name="Scheduler prefill_forward", kind=INTERNAL),
        span(CHAT | {"inferslo.outcome": "ok"}),
        span(CHAT | {"gen_ai.agent.name": "planner"}),
        resource={"gen_ai.request.model": "gpt"},
    )
    assert results(agent) == {"unrelated": 5, "from_inferslo": 1, "counted": 1}
    assert agent.metrics().sum("inferslo_ignored_lines_total", source="otlp") == 6
    assert agent.report()["requests"] == 1


def test_a_retried_span_counts_once_for_ten_minutes_even_across_a_restart(stepped):
    agent, first = stepped(), vllm_span()
    send(agent, first, first)
    agent.restart()
    agent.step(599)
    send(agent, first, content_type=PROTOBUF)
    send(agent, first, vllm_span())
    assert results(agent) == {"retried": 2, "counted": 1}
    assert agent.metrics().sum("inferslo_pushes_total", source="otlp", result="duplicate") == 1
    assert agent.report()["requests"] == 2
    agent.step(2)
    send(agent, first)
    assert agent.report()["requests"] == 3


@pytest.mark.parametrize("order", [1, -1])
def test_a_client_span_and_the_servers_child_are_one_request(stepped, order):
    agent, client = stepped(), span(CHAT)
    first, second = [client, vllm_span(under=client)][::order]
    send(agent, first)
    agent.restart()
    send(agent, second)
    send(agent, second, first)
    assert results(agent) == {"same_request": 1, "retried": 2}
    assert agent.report()["requests"] == 1


def test_within_one_export_the_client_tells_the_outcome(stepped):
    agent, client = stepped(), span(CHAT | {"error.type": "timeout"})
    send(agent, vllm_span(under=client, seconds=3), client)
    assert agent.metrics().sum("inferslo_requests_total") == agent.report()["outcomes"]["timeout"] == 1


def test_an_http_span_may_lie_between_client_and_server(stepped):
    agent = stepped()
    # An HTTP span ends before the span around it, so it never arrives after it.
    orders = ["s hc", "hc s", "s h c", "h s c", "h c s", "shc"]
    for count, order in enumerate(orders, 1):
        spans = {"c": span(CHAT)}
        spans["h"] = span({"http.request.method": "POST"}, under=spans["c"])
        spans["s"] = vllm_span(under=spans["h"])
        for export in order.split():
            send(agent, *map(spans.get, export))
        assert agent.report()["requests"] == count, order


def test_sibling_calls_in_one_trace_stay_two_requests_in_any_order(stepped):
    agent = stepped()
    for order in itertools.permutations(range(4)):
        handler = span({"http.route": "/ask"}, kind=SERVER, under=span({}))
        clients = [span(CHAT, under=handler), span(CHAT, under=handler)]
        spans = [*clients, *(vllm_span(under=client) for client in clients)]
        send(agent, handler)
        for index in order:
            send(agent, spans[index])
    assert results(agent) == {"counted": 48, "same_request": 48, "unrelated": 24}


def test_server_spans_under_one_application_span_are_separate_requests(stepped):
    agent, handler = stepped(), span({})
    for _ in range(3):
        send(agent, vllm_span(under=handler))
    send(agent, handler)
    assert agent.report()["requests"] == 3
