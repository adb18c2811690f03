"""What one span means, and that it counts once however often it is sent."""

import math

import pytest

from inferslo.records import Outcome, Request
from tests.support import otlp
from tests.support.calls import listen
from tests.support.otlp import CHAT, INTERNAL, JSON, PROTOBUF, SERVER, TRACE, VLLM, results, span, vllm_span
from tests.support.traffic import NOON

both_encodings = pytest.mark.parametrize("content_type", [JSON, PROTOBUF])


def send(agent, *spans, **options):
    """Asking for the figures ends the brief wait of spans that nothing is expected to join."""
    reply = otlp.send(agent, *spans, **options)
    agent.metrics()
    return reply


@both_encodings
def test_a_vllm_span_is_a_request_with_the_configured_labels(stepped, content_type):
    agent = stepped("otlp: {labels: {model: llama, route: /chat}}")
    requests, sent = listen(agent), vllm_span(request_id="chatcmpl-1", end=NOON - 30)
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


@both_encodings
def test_openinferences_own_names_are_read(stepped, content_type):
    agent = stepped()
    requests = listen(agent)
    call = {"openinference.span.kind": "LLM", "llm.system": "openai", "llm.provider": "azure"}
    call |= {"llm.invocation_parameters": '{"model": "gpt", "stream": true}'}
    usage = {"llm.token_count.prompt": 70, "llm.token_count.completion": 3, "llm.model_name": "gpt-2026"}
    usage |= {
        "llm.token_count.prompt_details.cache_read": 40,
        "llm.token_count.prompt_details.cache_write": 9,
    }
    first = [{"name": "First Token Stream Event", "timeUnixNano": str(int(NOON - 1) * 10**9)}]
    send(
        agent,
        span(call | usage, kind=INTERNAL, events=first, status={"code": 1}),
        span(call, kind=INTERNAL, status={"code": 2, "message": "RateLimitError: Error code: 429"}),
        span(call, kind=INTERNAL, events=first),
        span(usage | {"openinference.span.kind": "CHAIN"}, kind=INTERNAL),
        content_type=content_type,
        scope="openinference.instrumentation.openai",
    )
    assert {(one.model, one.provider, one.stream) for one in requests} == {("gpt", "azure", True)}
    assert [(one.outcome.word, one.ttft_seconds) for one in requests] == [
        ("ok", 1),
        ("overloaded", None),
        ("cancelled", 1),
    ]
    done = requests[0]
    assert (done.input_tokens, done.cached_input_tokens, done.cache_write_tokens) == (70, 40, 9)


def test_reasoning_that_the_output_leaves_out_is_added_to_it(stepped):
    agent = stepped()
    requests = listen(agent)
    usage = CHAT | {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 200}
    extras = (
        {"gen_ai.usage.total_tokens": 2700},
        {"gen_ai.usage.reasoning.output_tokens": 1500},
        {"gen_ai.usage.reasoning_tokens": 50},
    )
    send(agent, *(span(usage | extra) for extra in extras))
    assert [one.output_tokens for one in requests] == [1700, 1700, 200]


def test_probes_and_health_checks_are_not_requests(stepped):
    agent = stepped()
    send(
        agent,
        vllm_span(request_id="chatcmpl-inferslo-probe-f40c42c1005d5581"),
        vllm_span(VLLM | {"rid": "HEALTH_CHECK_1"}, request_id="HEALTH_CHECK_1"),
        span({"gen_ai.request.model": "gpt", "http.route": "/v1/messages/count_tokens"}),
    )
    assert results(agent) == {"housekeeping": 3}


def test_spans_that_are_dropped_are_explained(stepped, caplog):
    agent = stepped()
    unknown = {"gen_ai.operation.name": "ai.generateText", "gen_ai.usage.input_tokens": 7}
    reply = send(agent, span(unknown), span({"ai.model.id": "gpt"}), resource={"service.name": "shop"})
    assert "set gen_ai.operation.name to chat" in reply.json()["partialSuccess"]["errorMessage"]
    assert "a span of shop is about GenAI but has the operation ai.generateText" in caplog.text
    assert "a span of shop is about GenAI but has no model" in caplog.text
    assert agent.metrics().sum("inferslo_rejected_lines_total", reason="unknown_operation") == 1
    assert "no span so far" not in caplog.text
    send(agent, *(span({"http.route": "/ask"}) for _ in range(100)))
    assert "no span so far is a call to a model" in caplog.text
