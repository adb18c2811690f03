"""Which actions are advised for which trouble, and which never are."""

import json
from pathlib import Path

import pytest

from inferslo.advice.evidence import Finding
from inferslo.advice.policy import PARAMETERS
from inferslo.cli.demo.simulation import Incident, Server, Sizes, Traffic
from tests.support.closed_loop import AVAILABILITY, LONG, Loop, allowing, overload, within
from tests.support.traffic import NOON, line


def advised(loop, until=300):
    """Return the advice that stands, by action."""
    active = loop.run(until).controller.active
    for advice in active:
        assert tuple(advice.parameters) == PARAMETERS.get(advice.action, ())
        assert advice.reason and advice.exit_condition and json.dumps(advice.as_json(), allow_nan=False)
    return {advice.action: advice for advice in active}


def trouble(cause, strength=3, traffic=None, objectives=None, **given):
    scope = given.pop("scope", ())
    incident = Incident(cause, 120, 9_999, strength, scope)
    traffic, objectives = traffic or [Traffic(1, LONG)], objectives or [AVAILABILITY, within(18)]
    return Loop(traffic, [incident], objectives, applies=False, **given)


def test_the_cap_is_256_when_that_will_do():
    sizes = Sizes(input_tokens=100, output_tokens=200, output_spread=1.3)
    loop = trouble("queueing", 4, [Traffic(0.7, sizes)], [within(40)], finding={"since": 0})
    advice = advised(loop, 400)["cap_output_tokens"]
    assert loop.events[0].parameters == {"max_output_tokens": 256}
    assert 0.3 < advice.estimate.affected_share < 0.55


def test_advice_gives_its_numbers_its_effect_and_its_price():
    (advice,) = advised(overload(4, applies=False), 330).values()
    assert "requests a second arrive, and the server can take about 2" in advice.reason
    assert advice.estimate.summary.startswith("p95 ") and "; shortens " in advice.estimate.summary
    assert advice.estimate.p95_after_seconds < 18 < advice.estimate.p95_before_seconds


@pytest.mark.parametrize("cause", ["provider_errors", "gpu_fault", "hung"])
def test_an_outage_gets_a_failover_and_no_cap(cause):
    found = advised(trouble(cause, 0.6))
    assert {action: advice.parameters for action, advice in found.items()} == {
        "fail_over": {"fallback": None, "model": None}
    }


@pytest.mark.parametrize("cause", ["provider_errors", "hung", "unknown"])
def test_a_cause_that_nothing_allowed_helps_is_still_reported(cause):
    found = advised(trouble(cause, 0.6, policy=allowing("cap_output_tokens", "limit_concurrency")))
    assert [(action, advice.cause) for action, advice in found.items()] == [(None, cause)]


def test_no_failover_to_the_provider_that_is_failing():
    policy = allowing({"action": "fail_over", "fallback": "main"})
    assert list(
        advised(trouble("provider_errors", 0.6, servers=(Server(provider="main"),), policy=policy))
    ) == [None]


def test_short_replies_get_no_cap_and_the_limit_owns_up_to_its_price():
    found = advised(
        trouble("queueing", 4, [Traffic(5, Sizes(output_tokens=25))], [AVAILABILITY, within(3)]), 160
    )
    assert list(found) == ["limit_concurrency"]
    assert "counts against availability" in found["limit_concurrency"].reason


def test_a_cap_cannot_help_the_time_per_token_of_a_quiet_server():
    found = advised(trouble("slow_decode", 4, [Traffic(0.3)], [within(0.03, "tpot")], diagnose=slow_decode))
    assert list(found) == ["smaller_model"]


def slow_decode(seen):
    return (
        [Finding(cause="slow_decode", summary="Slow.", since=seen.now - 60)]
        if seen.recent.bad.sum() > 20
        else []
    )


def test_a_null_fallback_is_not_the_only_advice_when_something_else_would_help():
    loop = trouble("long_prompts", 30, [Traffic(3)], [within(5)], finding={"long_prompt_tokens": 4_000})
    found = advised(loop)
    assert found["isolate_long_prompts"].parameters == {"min_input_tokens": 4_000, "fallback": None}
    assert "limit_concurrency" in found or "cap_output_tokens" in found


def test_noncritical_requests_wait_first_where_the_operator_allows_that():
    traffic = [Traffic(0.25, LONG, priority="high"), Traffic(0.75, LONG, priority="batch")]
    found = advised(
        trouble("queueing", 4, traffic, policy=allowing("queue_noncritical", "cap_output_tokens"))
    )
    assert {action: advice.parameters for action, advice in found.items()} == {
        "queue_noncritical": {"priorities": ["batch"]}
    }
    # Unconfigured, nothing says that the application can hold requests back.
    assert list(advised(trouble("queueing", 4, traffic))) == ["queue_noncritical", "cap_output_tokens"]


def test_advice_stays_inside_the_match_and_keeps_fixed_parameters():
    traffic = [Traffic(0.45, LONG, route=route) for route in ("/a", "/b")] + [
        Traffic(0.1, LONG, route="/code")
    ]
    policy = allowing(
        {"action": "cap_output_tokens", "match": {"route": ["/a", "/b"]}, "max_output_tokens": 100}
    )
    active = trouble("queueing", 4, traffic, policy=policy).run(300).controller.active
    assert [(advice.scope, advice.parameters) for advice in active] == [
        ((("route", route),), {"max_output_tokens": 100}) for route in ("/a", "/b")
    ]


def test_the_tenant_that_floods_a_shared_server_is_the_one_capped():
    traffic = [Traffic(0.5, LONG, tenant=tenant) for tenant in ("loud", "quiet")]
    (advice,) = advised(trouble("queueing", 6, traffic, scope=(("tenant", "loud"),))).values()
    assert (advice.action, advice.scope) == ("cap_output_tokens", (("tenant", "loud"),))


def test_an_action_that_names_its_causes_comes_first_for_them_and_is_kept_from_others():
    policy = allowing("cap_output_tokens", {"action": "fail_over", "fallback": "spare", "causes": "queueing"})
    assert list(advised(trouble("queueing", 4, policy=policy))) == ["fail_over"]
    assert list(advised(trouble("provider_errors", 0.6, policy=policy))) == [None]


def test_memory_pressure_gets_fewer_requests_in_flight():
    loop = trouble(
        "memory_pressure", 50, [Traffic(3, Sizes(output_tokens=80))], servers=(Server(preempts=False),)
    )
    assert 1 <= advised(loop)["limit_concurrency"].parameters["max_concurrency"] <= 5


def test_spend_gets_a_cheaper_model_or_else_a_cap():
    def spend(seen):
        return [Finding(cause="spend", summary="Dear.", since=seen.now - 60)]

    cheaper = allowing({"action": "smaller_model", "model": "mini"}, "cap_output_tokens")
    assert list(advised(trouble("queueing", 1, diagnose=spend, policy=cheaper), 60)) == ["smaller_model"]
    assert list(advised(trouble("queueing", 1, diagnose=spend), 60)) == ["smaller_model", "cap_output_tokens"]


def test_a_diagnosis_that_wobbles_is_one_episode_and_each_cause_appears():
    def wobbling(seen):
        cause, scope = [("queueing", ()), ("slow_decode", (("route", "/chat"),))][int(seen.now // 10) % 2]
        return (
            [Finding(cause=cause, scope=scope, summary="Slow.", since=seen.now - 30)]
            if seen.recent.bad.sum() > 20
            else []
        )

    loop = trouble("queueing", 3, diagnose=wobbling).run(400)
    assert loop.actions() == ["cap_output_tokens", None]
    assert {advice.cause for advice in loop.controller.active} == {"queueing", "slow_decode"}


def backtested(cli, requests):
    """Return the causes and actions for 30 minutes of these requests, of which the last 10 are troubled."""
    Path("app.log").write_text("".join(line(NOON + at, **fields) for at, fields in requests))
    advice = cli("backtest", "app.log", "--format", "json").json()["advice"]
    return [(each["cause"], each["action"]) for each in advice]


def request(prompt_tokens=800, **fields):
    ttft = 30 + prompt_tokens * 0.16
    return {
        "input_tokens": prompt_tokens,
        "output_tokens": 100,
        "ttft_ms": ttft,
        "latency_ms": ttft + 900,
        **fields,
    }


def test_long_prompts_that_spare_the_others_get_no_cap_and_no_refusals(cli):
    requests = ((n / 5, request(30_000 if n > 6000 and n % 5 == 0 else 800)) for n in range(9000))
    assert backtested(cli, requests) == [("long_prompts", "isolate_long_prompts")]


def test_a_concurrency_limit_does_not_refuse_more_requests_than_are_failing(cli):
    requests = ((n / 2, request(status="oom" if n > 2400 and n % 8 == 0 else "ok")) for n in range(3600))
    assert backtested(cli, requests) == [("memory_pressure", "fail_over")]


def test_an_early_unknown_ends_when_the_cause_is_found():
    loop = trouble("queueing", 4, finding={"cause": "unknown"}).run(240)
    assert [advice.cause for advice in loop.controller.active] == ["unknown"]
    loop.finding = {}
    assert {advice.cause for advice in loop.run(260).controller.active} == {"queueing"}
