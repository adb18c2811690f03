"""Lines that share a call id are one request, however they arrive."""

import itertools
import json
import random
import sqlite3

import pytest

from inferslo.collector.calls import joiner
from tests.support.calls import listen
from tests.support.server_logs import litellm_payload
from tests.support.traffic import NOON

PRICES = """
cost:
  prices:
    - {match: {model: big}, input_per_million: 10000, output_per_million: 0}
    - {match: {model: small}, input_per_million: 1000, output_per_million: 0}
"""


def attempt(call_id, status, end=0, seconds=1, **more):
    fields = {"ts": NOON + end, "call_id": call_id, "status": status, "latency_s": seconds}
    return json.dumps(fields | more) + "\n"


def push(agent, *lines):
    agent.http.post("/v1/requests", content="".join(lines)).raise_for_status()


def seen(requests):
    return [(one.outcome.word, one.latency_seconds, one.attempts) for one in requests]


FALLBACK = [
    attempt("a", 500, -6, model="big", provider="one", deployment="east", input_tokens=100, tenant="acme"),
    attempt("a", 429, -4, model="big", provider="one", deployment="west", input_tokens=0),
    attempt("a", 200, 0, 3, model="small", provider="two", input_tokens=100, ttft_s=0.5),
]


@pytest.mark.parametrize("way", ["one push", "pushes", "restarts", "reloads", "rotation"])
def test_a_call_has_its_final_outcome_its_whole_time_and_every_attempts_cost(stepped, way):
    agent = stepped(PRICES)
    requests = listen(agent)
    for number, lines in enumerate([FALLBACK] if way == "one push" else zip(FALLBACK)):
        if way == "rotation":
            agent.append("".join(lines))
            agent.step(2)
            agent.log.rename(f"{agent.log}.{number}")
        else:
            push(agent, *lines)
        if way in ("restarts", "reloads"):
            agent.restart() if way == "restarts" else agent.reload()
            listen(agent, requests)
    agent.step(30)
    (call,) = requests
    assert seen(requests) == [("ok", 7, 3)]
    assert (call.ttft_seconds, call.model, call.tenant, call.cost_usd) == (4.5, "small", "acme", 1.1)
    report, metrics = agent.report(), agent.metrics()
    assert (report["objectives"][0]["good"], report["objectives"][0]["total"]) == (1, 1)
    failed = [(one["provider"], one["deployment"], one["failed"]) for one in report["deployments"]]
    assert failed == [("one", "east", 1), ("one", "west", 1), ("two", None, 0)]
    assert (
        metrics.sum("inferslo_attempts_total", provider="one", deployment="west", outcome="overloaded") == 1
    )


def test_in_any_order_of_pushes_a_call_counts_once_and_costs_the_same(stepped):
    agent = stepped(PRICES)
    for number, order in enumerate(itertools.permutations(FALLBACK)):
        for line in order:
            push(agent, line.replace('"a"', f'"{number}"'))
        agent.restart()
    agent.step(30)
    report = agent.report()
    assert (report["requests"], report["outcomes"]["ok"], report["cost"]["usd"]) == (6, 6, 6.6)
    assert agent.metrics().sum("inferslo_metered_cost_usd_total") == pytest.approx(6.6)


def test_files_give_the_same_calls_in_any_order(cli, tmp_path):
    (tmp_path / "prices.yaml").write_text(PRICES)
    for name, line in zip("abc", FALLBACK, strict=True):
        (tmp_path / name).write_text(line)
    for names in itertools.permutations("abc"):
        report = json.loads(cli("report", *names, "--config", "prices.yaml", "--format", "json").out)
        assert (report["requests"], report["latency_seconds"]["p50"], report["cost"]["usd"]) == (1, 7, 1.1)
    (tmp_path / "all").write_text("".join(FALLBACK))
    assert "1 request" in cli("inspect", "all").out
    assert "east" in cli("report", "all").out


def test_the_agent_and_a_report_agree_wherever_the_pushes_are_cut(stepped, cli, tmp_path):
    rng, lines = random.Random(1), []
    for call in range(200):
        end, statuses = rng.uniform(-15, -10), [rng.choice([429, 500]) for _ in range(rng.randrange(3))]
        for status in [*statuses, rng.choice([200, 200, 400, 503])]:
            end += 2
            lines.append((end, attempt(f"c{call}", status, end, model="big", input_tokens=rng.randrange(9))))
    lines = [line for _, line in sorted(lines)]
    agent = stepped(PRICES)
    for start, stop in itertools.pairwise([0, *sorted(rng.sample(range(1, len(lines)), 12)), len(lines)]):
        push(agent, *lines[start:stop])
    agent.step(30)
    (tmp_path / "all").write_text("".join(lines))
    live, offline = (
        agent.report(),
        json.loads(cli("report", "all", "-c", "inferslo.yaml", "--format", "json").out),
    )
    assert live["requests"] == 200
    for key in ("outcomes", "tokens", "deployments"):
        assert live[key] == offline[key]
    assert live["cost"]["usd"] == offline["cost"]["usd"]
    assert [one["good"] for one in live["objectives"]] == [one["good"] for one in offline["objectives"]]


@pytest.mark.parametrize(
    ("lines", "at_once", "expected"),
    [
        ([attempt("a", 200)], True, [("ok", 1, 1)]),
        ([attempt("a", 500)], False, [("error", 1, 1)]),
        ([attempt("a", 500, -2), attempt("a", 429, will_retry=False)], True, [("overloaded", 3, 2)]),
        ([attempt("a", 200, -2, will_retry=True), attempt("a", 200)], True, [("ok", 3, 2)]),
        ([attempt("a", 200, attempts=3)], False, [("ok", 1, 3)]),
        ([attempt("a", 200, attempts=2), attempt("a", 500, -2)], True, [("ok", 3, 2)]),
        ([attempt("a", 500, ts=None), attempt("a", 200, ts=None)], True, [("ok", 2, 2)]),
        ([attempt("a", 503, -2), attempt("a", 499)], False, [("overloaded", 3, 2)]),
        ([attempt("a", 503, -2), attempt("a", 499, ttft_s=0.5)], False, [("cancelled", 3, 2)]),
        # An id that is used again hides no failure, and loses no success.
        ([attempt("a", 200, -2), attempt("a", 500)], False, [("ok", 1, 1), ("error", 1, 1)]),
        ([attempt("a", 200, -2), attempt("a", 200)], True, [("ok", 1, 1)] * 2),
        (
            [attempt(None, 500, request_id="r"), attempt(None, 200, request_id="r")],
            True,
            [("error", 1, None), ("ok", 1, None)],
        ),
    ],
)
def test_when_a_call_is_over(stepped, lines, at_once, expected):
    agent = stepped()
    requests = listen(agent)
    for line in lines:
        push(agent, line)
    assert (len(requests) == len(expected)) == at_once
    agent.step(25)
    assert seen(requests) == expected


def test_of_parallel_attempts_the_first_answer_is_the_callers(stepped):
    agent = stepped()
    requests = listen(agent)
    push(agent, attempt("a", 499, 0, 4), attempt("a", 200, -1, 1))
    assert seen(requests) == [("ok", 3, 2)]


def test_a_failure_waits_while_another_attempt_is_known_to_come(stepped):
    agent = stepped()
    requests = listen(agent)
    push(agent, attempt("a", 500, will_retry=True), attempt("crashed", 500, will_retry=True))
    agent.step(600)
    assert agent.metrics().sum("inferslo_held_requests", source="push") == 2
    push(agent, attempt("a", 200, 600, 590))
    agent.step(300)
    assert seen(requests) == [("ok", 601, 2), ("error", 1, 1)]
    assert agent.now - requests[-1].ts <= 30


def test_a_slow_fallback_counts_once_and_is_waited_for_from_then_on(stepped, caplog):
    agent = stepped(PRICES)
    requests = listen(agent)
    for call in range(2):
        start = agent.now - NOON
        push(agent, attempt(f"c{call}", 500, start, model="big"))
        agent.step(60)
        push(agent, attempt(f"c{call}", 200, start + 60, 59, model="small", input_tokens=100))
        agent.restart()
        listen(agent, requests)
    assert seen(requests) == [("error", 1, 1), ("ok", 61, 2)]
    assert "answered after it had been counted as failed" in caplog.text
    assert agent.report()["cost"]["usd"] == 0.2
    push(agent, attempt("no fallback", 500, 120, model="other"), attempt("both down", 500, 120, model="big"))
    agent.step(25)
    assert len(requests) == 3
    agent.step(60)
    assert len(requests) == 4


@pytest.mark.parametrize("fallback", [True, False])
def test_the_first_outage_of_a_deployment_with_long_replies_pages_only_without_a_fallback(stepped, fallback):
    agent = stepped()
    requests = listen(agent)
    push(agent, *(attempt(f"h{call}", 200, -call, 100, deployment="east") for call in range(50)))
    paged = False
    for second in range(0, 200, 5):
        lines = [attempt(f"c{second}", 500, second, deployment="east")]
        if fallback and second >= 100:
            lines.append(attempt(f"c{second - 100}", 200, second, 100, deployment="west"))
        push(agent, *lines)
        agent.step(5)
        paged |= bool(agent.alerts(kind="burn", severity="page", objective="availability"))
    assert {one.outcome.word for one in requests[50:]} == {"ok" if fallback else "error"}
    assert paged is not fallback


def test_a_few_long_replies_do_not_delay_a_deployments_failures(stepped):
    agent = stepped()
    push(agent, *(attempt(f"h{n}", 200, -n, 5 if n % 10 else 400, deployment="east") for n in range(50)))
    requests = listen(agent)
    push(agent, attempt("a", 500, deployment="east"))
    agent.step(25)
    assert seen(requests) == [("error", 1, 1)]


@pytest.mark.parametrize("lines", [FALLBACK, FALLBACK[:1]])
def test_a_batch_that_is_posted_again_changes_nothing(stepped, lines):
    agent = stepped(PRICES)
    push(agent, *lines)
    agent.restart()
    assert agent.http.post("/v1/requests", content="".join(lines)).json()["duplicate"]
    agent.step(25)
    report = agent.report()
    assert report["cost"]["usd"] == (1.1 if lines is FALLBACK else 1)
    assert sum(one["attempts"] for one in report["deployments"]) == len(lines)


def test_a_failure_waits_for_attempts_that_were_written_while_the_agent_was_down(stepped):
    agent = stepped()
    agent.append(attempt("a", 500))
    agent.step()
    agent.close()
    agent.append(attempt("a", 200, 5))
    agent.now += 3600
    agent.restart()
    requests = listen(agent)
    agent.step()
    assert seen(requests) == [("ok", 6, 2)]


def test_an_outage_pages_although_its_failures_are_held(stepped):
    agent = stepped()
    for second in range(0, 300, 20):
        push(agent, *(attempt(f"{second}-{n}", 500, second) for n in range(20)))
        agent.step(20)
    assert agent.alerts(kind="burn", severity="page")


def test_what_is_held_is_bounded_and_nothing_is_lost(stepped, monkeypatch):
    monkeypatch.setattr(joiner, "MAX_HELD", 10)
    monkeypatch.setattr(joiner, "MAX_REMEMBERED", 100)
    agent = stepped()
    for part in range(8):
        push(agent, *(attempt(f"{part}-{n}", 500) for n in range(300)))
    assert agent.metrics().sum("inferslo_held_requests", source="push") == 10
    assert len(agent.engine.ledger.kv.get_under("held:counted_calls")) < 8
    push(agent, *[attempt("the same for all", 500)] * 120)
    agent.step(25)
    assert agent.report()["requests"] == 2400 + 3


def test_a_push_that_was_not_stored_leaves_nothing_held(stepped, monkeypatch):
    agent = stepped()
    requests = listen(agent)
    push(agent, attempt("a", 500, -2))

    def failing(*_, **__):
        raise sqlite3.IntegrityError

    with monkeypatch.context() as patch:
        patch.setattr(agent.engine.ledger.breakdowns, "record", failing)
        assert agent.http.post("/v1/requests", content=attempt("a", 200)).status_code == 503
    push(agent, attempt("a", 200))
    assert seen(requests) == [("ok", 3, 2)]


def litellm_error(code, provider="openai", **more):
    error = {"error_code": code, "error_class": "SomeError", "llm_provider": provider, **more}
    return {"status": "failure", "error_information": error, "model_id": "east" if provider else ""}


CACHED = {"prompt_tokens_details": {"cached_tokens": 0}, "cache_read_input_tokens": 100}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (litellm_error("401"), {"outcome": 4, "error_kind": "upstream_auth"}),
        (litellm_error("404"), {"outcome": 4, "error_kind": "upstream_not_found"}),
        (
            litellm_error("bad_key", normalized_error="401_AUTHENTICATION_FAILED"),
            {"error_kind": "upstream_auth"},
        ),
        (litellm_error("401", provider=""), {"outcome": 6}),
        (litellm_error("404") | {"call_type": "aget_responses"}, {"outcome": 6}),
        (litellm_error("500") | {"stream": None, "model_parameters": {"stream": True}}, {"stream": True}),
        ({"response_cost": 0.0, "model": "unheard-of"}, {"cost_usd": None}),
        ({"response_cost": 0.0}, {"cost_usd": pytest.approx((120 * 0.15 + 50 * 0.6) / 1e6)}),
        ({"response_cost": 0.0, "cache_hit": True}, {"cost_usd": 0}),
        ({"metadata": {"usage_object": CACHED}}, {"input_tokens": 120, "cached_input_tokens": 100}),
        (
            {"model_id": "f" * 64, "api_base": "https://me:secret@llm.test:8/v1?key=k"},
            {"deployment": "chat@llm.test:8"},
        ),
    ],
)
def test_what_litellms_payload_means(stepped, changes, expected):
    agent = stepped(now=NOON + 5)
    requests = listen(agent)
    push(agent, json.dumps(litellm_payload(litellm_call_id="a") | changes))
    agent.step(25)
    (request,) = requests
    assert {name: getattr(request, name) for name in expected} == expected
