import gc
import subprocess
import sys
import threading
import time
from contextlib import closing
from typing import get_args

import pytest

from inferslo.advice import policy
from inferslo.instrument import AdviceClient, advice, labelled
from tests.instrument.advising import entry, scripted_agent
from tests.instrument.mocks import BREAK, HANG
from tests.support.processes import eventually

PLAIN = entry("disable_streaming")


def test_advice_arrives_and_lifts_by_itself():
    with scripted_agent(refresh_seconds=0.02) as agent:
        agent.answers({"advice": [entry("queue_noncritical", priorities=["low"])]})
        found = eventually(lambda: agent.client.get("queue_noncritical"), "the advice")
        assert (found.parameters, found.cause) == ({"priorities": ["low"]}, "queueing")
        agent.answers({"advice": []})
        eventually(lambda: not agent.client.active(), "it to lift")
        assert agent.script.requests[0][0] == "/v1/advice"


def test_an_agent_that_hangs_holds_up_no_caller(server):
    server.answer([HANG])
    with closing(AdviceClient(server.url)) as client:
        eventually(lambda: server.requests, "the question")
        assert client.active() == []
        assert len(server.requests) == 1


@pytest.mark.parametrize("answer", [([BREAK], 200), ({}, 503)])
def test_advice_outlasts_a_restart_of_the_agent_but_not_its_loss(agent, monkeypatch, caplog, answer):
    agent.advises(PLAIN)
    agent.answers(*answer)
    assert not agent.client.refresh()
    assert agent.client.get("disable_streaming")
    later = time.monotonic() + 601
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert agent.client.active() == []
    assert "no advice from http://127.0.0.1" in caplog.text


@pytest.mark.parametrize(
    "body", [b"<html>", b"{}", b'{"advice": 1}', b'{"advice": [1]}', b"\xff", b"[" * 9999]
)
def test_a_malformed_answer_is_no_advice(agent, body):
    agent.advises(PLAIN)
    agent.answers([body])
    assert not agent.client.refresh()
    assert agent.client.active() == []


def test_entries_that_cannot_be_acted_on_spoil_no_other(agent):
    agent.advises(
        entry(None),
        entry("from_a_newer_agent"),
        *(entry("cap_output_tokens", max_output_tokens=cap) for cap in (0, -1, "9", 1.5, True, None)),
        entry("limit_concurrency"),
        entry("smaller_model", {"region": "eu"}, model="small"),
        {**entry("fail_over"), "scope": None},
        {**entry("fail_over"), "ended_at": "2026-03-01T12:00:00Z"},
        {**PLAIN, "new_key": 1},
    )
    assert [one.action for one in agent.client.active()] == ["disable_streaming"]


def test_the_narrowest_scope_that_a_request_is_in_comes_first(agent):
    agent.advises(
        entry("smaller_model", model="a"), entry("smaller_model", {"priority": "2", "tenant": ""}, model="b")
    )
    with labelled(priority=2):
        models = [
            agent.client.get("smaller_model", tenant=name).parameters["model"] for name in (None, "acme")
        ]
    assert models == ["b", "a"]


def test_the_names_that_the_agent_has_too_are_the_same():
    assert {action: tuple(names) for action, names in advice.PARAMETERS.items()} == dict(policy.PARAMETERS)
    assert {name for part in get_args(advice.Action) for name in get_args(part)} == set(policy.ACTIONS)


def test_a_forked_child_refreshes_for_itself(server):
    server.answer({"advice": [PLAIN]})
    code = f"""
import os, time
from inferslo.instrument import AdviceClient
client = AdviceClient({server.url!r}, refresh_seconds=0.02, stale_seconds=0.5)
if not os.fork():
    time.sleep(0.5)
    give_up = time.monotonic() + 30
    while not (found := client.active()) and time.monotonic() < give_up:
        time.sleep(0.01)
    print(len(found))
else:
    os.wait()
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1\n"


def test_the_agent_is_the_destination_and_a_forgotten_client_stops_asking(server, monkeypatch):
    server.answer({"advice": [PLAIN]})
    monkeypatch.setenv("INFERSLO_DESTINATION", f"{server.url}/v1/requests")
    before = set(threading.enumerate())
    client = AdviceClient(refresh_seconds=0.02)
    (thread,) = (one for one in set(threading.enumerate()) - before if one.name == "inferslo-advice")
    eventually(client.active, "the advice")
    del client
    gc.collect()
    thread.join(60)
    assert not thread.is_alive()


def test_mistakes_are_refused_with_the_fix(agent):
    with pytest.raises(ValueError, match="give a plain URL"):
        AdviceClient("requests.log")
    with pytest.raises(ValueError, match="cap_tokens is not an action; use cap_output_tokens"):
        agent.client.get("cap_tokens")
