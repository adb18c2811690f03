"""The controller against the simulated server, with its advice applied."""

import pytest

from inferslo.advice.diagnosis import diagnose
from inferslo.cli.demo.simulation import Incident, Server, Sizes, Traffic
from tests.support.closed_loop import (
    AVAILABILITY,
    LONG,
    NO_PHASES,
    NO_QUEUE_WAIT,
    NO_TOKENS,
    Loop,
    allowing,
    overload,
    within,
)

TWO_PROVIDERS = (Server(provider="main"), Server(provider="spare", prefill_tokens_per_second=100_000))


def assert_recovers_and_lifts_once(loop, limit=18, action="cap_output_tokens"):
    loop.run(1_000)
    assert max(loop.p95(start, start + 60) for start in range(420, 960, 60)) <= limit
    ((advised, began, lifted),) = loop.episodes()
    assert advised == action
    assert 240 < began <= 360
    assert 720 < lifted <= 960


@pytest.mark.parametrize("seed", range(6))
def test_overload_recovers_stays_inside_the_limit_and_lifts_once(seed):
    loop = overload((3, 3.5, 4, 5)[seed % 4], seed=seed, hidden=NO_QUEUE_WAIT if seed > 2 else ())
    assert_recovers_and_lifts_once(loop)
    revised_at, advice = [each for each in loop.revisions if each[0] < 480][-1]
    measured = loop.p95(480, revised_at + 300)
    assert advice.estimate.p95_after_seconds == pytest.approx(measured, rel=0.3)


def test_the_same_overload_misses_the_limit_threefold_when_nobody_applies_the_advice():
    loop = overload(4, applies=False).run(1_100)
    assert loop.p95(420, 720) > 3 * 18
    ((action, _, lifted),) = loop.episodes()
    assert action == "cap_output_tokens"
    assert 900 < lifted < 1_100


def test_advice_that_nobody_applies_is_not_escalated():
    assert overload(8, applies=False, seed=3).run(700).actions() == overload(8, seed=3).run(280).actions()


def test_with_the_real_diagnosis():
    loop = overload(4, diagnose=diagnose).run(1_000)
    assert loop.p95(420, 960) <= 18
    ((_, _, lifted),) = [episode for episode in loop.episodes() if episode[0]]
    assert 720 < lifted <= 960


def test_a_log_of_latencies_and_token_counts_is_enough():
    assert_recovers_and_lifts_once(overload(4, hidden=NO_PHASES))


def test_a_log_of_latencies_alone_gets_a_concurrency_limit_and_no_promised_p95():
    loop = overload(4, hidden=NO_PHASES + NO_TOKENS).run(1_000)
    ((action, _, lifted),) = loop.episodes()
    assert (action, loop.events[0].estimate.p95_after_seconds) == ("limit_concurrency", None)
    assert loop.p95(420, 720) <= 18 and lifted > 720


def test_a_large_server_whose_requests_are_sampled():
    fleet = Server(
        slots=256,
        queue_limit=5_000,
        step_seconds_per_request=2e-5,
        prefill_seconds=0.001,
        prefill_tokens_per_second=200_000,
        kv_cache_tokens=10**7,
    )
    assert_recovers_and_lifts_once(overload(3, per_second=20, servers=(fleet,)))


def test_overload_from_the_first_request_lifts_without_a_baseline():
    loop = Loop([Traffic(1, LONG)], [Incident("queueing", 0, 400, 4)], [AVAILABILITY, within(18)]).run(700)
    ((_, _, lifted),) = loop.episodes()
    assert loop.p95(200, 700) <= 18 and lifted > 400


def test_a_long_overload_is_not_left_for_a_trial():
    loop = Loop([Traffic(1, LONG)], [Incident("queueing", 120, 9_999, 3)], [within(18)]).run(1_400)
    assert [(action, lifted) for action, _, lifted in loop.episodes()] == [("cap_output_tokens", None)]


def test_a_cap_is_raised_when_part_of_the_load_goes():
    surges = [Incident("queueing", 120, 9_999, 2.6), Incident("queueing", 120, 400, 2)]
    loop = Loop([Traffic(1, LONG)], surges, [within(18)]).run(900)
    caps = [
        advice.parameters["max_output_tokens"]
        for _, advice in loop.revisions
        if advice.action == "cap_output_tokens"
    ]
    assert caps[-1] > min(caps)
    assert loop.actions().count("cap_output_tokens") == 1


def test_a_cap_that_proves_too_little_is_joined_by_a_concurrency_limit():
    # Without a TTFT, the model cannot see that prefill is what fills this server.
    loop = overload(8, hidden=NO_PHASES, seed=3).run(720)
    (cap, capped_at, _), (limit, limited_at, _) = loop.episodes()
    assert (cap, limit) == ("cap_output_tokens", "limit_concurrency")
    assert limited_at > capped_at and loop.p95(600, 720) <= 18


def test_refusals_do_not_keep_a_concurrency_limit_in_force():
    short = Traffic(5, Sizes(output_tokens=30))
    loop = Loop([short], [Incident("queueing", 240, 720, 4)], [AVAILABILITY, within(3)])
    assert_recovers_and_lifts_once(loop, 3.3, "limit_concurrency")


def test_slow_decode_is_capped_until_the_server_is_fast_again():
    loop = Loop([Traffic(1, LONG)], [Incident("slow_decode", 240, 720, 3)], [AVAILABILITY, within(18)])
    assert_recovers_and_lifts_once(loop)


def test_a_batch_that_the_cap_has_shrunk_does_not_pass_for_a_faster_server():
    # On a CPU each reply slows in step with the batch, so overload is easily taken for slow decode.
    cpu = Server(slots=4, step_seconds=0.0002, step_seconds_per_request=0.0015, prefill_seconds=0.001)
    surge = Incident("queueing", 60, 500, 5)
    loop = Loop([Traffic(0.45, LONG)], [surge], [within(5)], (cpu,), finding={"cause": "slow_decode"})
    ((_, _, lifted),) = loop.run(700).episodes()
    assert lifted > 500


def test_long_prompts_go_to_the_fallback_until_they_stop():
    loop = Loop(
        [Traffic(3)],
        [Incident("long_prompts", 240, 720, 20, share=0.2)],
        [within(5.5)],
        servers=TWO_PROVIDERS,
        policy=allowing({"action": "isolate_long_prompts", "fallback": "spare"}, "cap_output_tokens"),
        finding={"long_prompt_tokens": 4_000},
    )
    assert_recovers_and_lifts_once(loop, 5.5, "isolate_long_prompts")


def test_failing_over_is_left_on_trials_that_wait_twice_as_long_each_time():
    loop = Loop(
        [Traffic(0.7)],
        [Incident("provider_errors", 60, 1_500, 0.9, scope=(("provider", "main"),))],
        [AVAILABILITY],
        servers=TWO_PROVIDERS,
        policy=allowing({"action": "fail_over", "fallback": "spare"}),
    ).run(2_600)
    assert [round((lifted - began) / 300) for _, began, lifted in loop.episodes()] == [1, 2, 4]


def test_trouble_that_spreads_widens_the_advice():
    traffic = [Traffic(0.5, LONG, tenant=tenant) for tenant in ("loud", "quiet")]
    surges = [Incident("queueing", 120, 9_999, 6, (("tenant", "loud"),)), Incident("queueing", 400, 9_999, 2)]
    loop = Loop(traffic, surges, [within(18)], policy=allowing("cap_output_tokens"))
    assert [advice.scope for advice in loop.run(390).controller.active] == [(("tenant", "loud"),)]
    assert [advice.scope for advice in loop.run(720).controller.active] == [()]
    assert loop.p95(660, 720) <= 18


def test_a_restart_leaves_no_gap_and_repeats_nothing():
    loop = overload(4).run(400)
    before = loop.controller.active
    loop.restart()
    assert loop.controller.active == before != ()
    assert_recovers_and_lifts_once(loop)


def test_what_the_agent_missed_while_it_was_down_does_not_pass_for_calm():
    loop = Loop([Traffic(1, LONG)], [Incident("queueing", 120, 1_500, 4)], [within(18)]).run(300)
    loop.run(1_200, watched=False).restart()
    ((_, _, lifted),) = loop.run(1_800).episodes()
    assert lifted > 1_500
