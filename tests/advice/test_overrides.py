"""Forcing and vetoing, and the controller's saved state."""

import json

import pytest

from inferslo.advice.control import Controller
from inferslo.advice.policy import Policy
from tests.support.closed_loop import START, allowing, overload

CHAT = (("route", "/chat"),)


def changes(episodes):
    return [(advice.action, "start" if advice.ended_at is None else "end") for advice in episodes]


def test_a_force_stands_through_a_restart_and_ends_by_itself():
    loop = overload(1)
    (started,) = loop.controller.force("cap_output_tokens", CHAT, {}, START + 60, START)
    assert (started.forced, started.scope, started.parameters) == (True, CHAT, {"max_output_tokens": 256})
    assert json.loads(json.dumps(loop.controller.overrides))[0]["scope"] == {"route": "/chat"}
    loop.run(30).restart()
    assert loop.run(100).episodes() == [("cap_output_tokens", 0, 60)]
    assert not loop.controller.engaged


def test_forcing_what_is_already_advised_revises_that_episode_and_hands_it_back():
    loop = overload(4).run(320)
    (own,) = loop.controller.active
    assert loop.controller.force(own.action, (), {"max_output_tokens": 70}, loop.now + 600, loop.now) == []
    assert [(a.episode, a.parameters) for a in loop.controller.active] == [
        (own.episode, {"max_output_tokens": 70})
    ]
    assert loop.controller.release(own.action, loop.now) == []
    assert loop.controller.active == (own,)


def test_a_vetoed_action_gives_way_to_the_next():
    loop = overload(4).run(320)
    ended = loop.controller.veto("cap_output_tokens", loop.now + 600, loop.now)
    assert changes(ended) == [("cap_output_tokens", "end"), (None, "start")]
    assert [advice.action for advice in loop.run(400).controller.active] == ["limit_concurrency"]


def test_a_veto_of_everything_leaves_the_cause_and_lapses():
    loop = overload(4)
    loop.controller.veto(None, START + 330, START)
    assert [(advice.action, advice.cause) for advice in loop.run(320).controller.active] == [
        (None, "queueing")
    ]
    assert loop.run(370).controller.active[0].action == "cap_output_tokens"


def test_the_later_of_a_force_and_a_veto_wins():
    controller = Controller(Policy())
    controller.veto("disable_streaming", 99, 1)
    assert changes(controller.force("disable_streaming", (), {}, 99, 2)) == [("disable_streaming", "start")]
    assert changes(controller.veto(None, 99, 3)) == [("disable_streaming", "end")]
    assert controller.release(None, 4) == [] and controller.overrides == []


def test_a_force_is_narrowed_to_where_the_action_is_allowed_and_takes_its_fallback():
    policy = allowing({"action": "fail_over", "match": {"route": "/chat"}, "fallback": "cpu"})
    (advice,) = Controller(policy).force("fail_over", (), {}, 99, 1)
    assert (advice.scope, advice.parameters) == (CHAT, {"fallback": "cpu", "model": None})


@pytest.mark.parametrize(
    ("action", "scope", "parameters", "message"),
    [
        ("reboot", (), {}, "not an action; use one of"),
        ("smaller_model", (), {}, "not allowed; add it"),
        ("fail_over", (("route", "/code"),), {}, "not allowed in that scope"),
        ("fail_over", (), {"fallback": "elsewhere"}, "does not name fallback elsewhere"),
        ("fail_over", (), {"model": "dearest"}, "does not name model dearest"),
        ("cap_output_tokens", (("colour", "red"),), {}, "cannot use colour"),
        ("cap_output_tokens", (), {"max_tokens": 9}, "it takes max_output_tokens"),
        *(
            ("cap_output_tokens", (), {"max_output_tokens": bad}, "whole number")
            for bad in (0, "9", 1.5, True)
        ),
        ("limit_concurrency", (), {}, "needs max_concurrency"),
        ("queue_noncritical", (), {"priorities": "low"}, "not a list of names"),
    ],
)
def test_a_force_that_cannot_be_obeyed_says_why_and_changes_nothing(action, scope, parameters, message):
    fail_over = {"action": "fail_over", "match": {"route": "/chat"}, "fallback": "cpu"}
    controller = Controller(
        allowing(fail_over, "cap_output_tokens", "limit_concurrency", "queue_noncritical")
    )
    with pytest.raises(ValueError, match=message):
        controller.force(action, scope, parameters, 99, 1)
    assert not controller.engaged


def test_an_override_must_end_in_the_future():
    with pytest.raises(ValueError, match="already be over"):
        Controller(Policy()).veto(None, 1, 2)


@pytest.mark.parametrize("policy", [Policy(enabled=False), allowing("fail_over")])
def test_advice_that_a_new_configuration_forbids_ends(policy):
    loop = overload(4).run(320)
    loop.restart(policy)
    assert loop.run(330).episodes()[0][::2] == ("cap_output_tokens", 330)


@pytest.mark.parametrize(
    "saved", [b"\xff", b"[]", b'{"version": 99, "overrides": [{"kind": "veto", "action": null, "until": 9}]}']
)
def test_state_that_cannot_be_read_starts_afresh(saved):
    assert not Controller(Policy(), saved).engaged
