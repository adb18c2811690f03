"""SGLang writes no last line for a request that was abandoned, or lost in a crash."""

import time
from collections import Counter

import pytest

from tests.support.decoding import decode
from tests.support.server_logs import NOON, lines

WEST = -5 * 3600
"""The server's zone. Its lines do not name it."""


def head(second):
    return time.strftime("[%Y-%m-%d %H:%M:%S] ", time.gmtime(NOON + WEST + second))


def received(second, rid):
    return head(second) + lines({"event": "request.received", "rid": rid, "obj": {"stream": True}})


def finished(second, rid, took=1.0):
    meta = {
        "id": rid,
        "finish_reason": {"type": "stop"},
        "e2e_latency": took,
        "request_finished_ts": NOON + second,
    }
    return head(second) + lines(
        {"event": "request.finished", "rid": rid, "obj": {}, "out": {"meta_info": meta}}
    )


def served(second):
    return received(second, f"s{second}") + finished(second + 1, f"s{second}")


def outcomes(text, **settings):
    result = decode(text, **settings)
    assert decode(text, cuts=range(0, len(text), 97), restart=True, **settings) == result
    return Counter(outcome.word for outcome in result.column("outcome"))


def counts(agent):
    return {word: count for word, count in agent.report()["outcomes"].items() if count}


def test_a_report_counts_those_that_later_ones_overtook_and_names_those_still_running(cli, tmp_path):
    text = "".join(served(second) if second % 2 else received(second, f"r{second}") for second in range(100))
    (tmp_path / "host_0.log").write_text(text + received(100, "running"))
    result = cli("report", "host_0.log", "--format", "json")
    assert (result.json()["outcomes"]["ok"], result.json()["outcomes"]["timeout"]) == (50, 50)
    assert "had not finished" in result.err


def test_a_request_is_given_up_on_once_and_dated_in_the_right_zone():
    text = served(0) + received(10, "a") + served(400) + finished(500, "a", took=490)
    assert outcomes(text) == {"ok": 2, "timeout": 1}
    assert NOON + 310 in decode(text).column("ts")
    assert outcomes(text, statuses={"unfinished": "cancelled"}) == {"ok": 2, "cancelled": 1}


def test_a_server_that_is_known_to_take_long_is_given_longer():
    text = finished(0, "x", took=400) + received(10, "a") + served(400) + finished(500, "a", took=490)
    assert outcomes(text) == {"ok": 3}


@pytest.mark.parametrize("banner", ["ServerArgs(port=1, log_requests=False)", "{'log_requests': False}"])
def test_a_restart_fails_what_was_running_and_shows_how_it_was_started(banner):
    text = (
        received(0, "a") + f"{head(1)}Receive: obj=GenerateReqInput(rid='b')\n{head(9)}server_args={banner}\n"
    )
    assert outcomes(text) == {"error": 2}
    assert "without its request log" in decode(text).messages


def test_health_checks_batches_and_logged_cancels_are_not_taken_for_lost():
    gone = f"{head(3)}Request is disconnected from the client side (type 1). Abort request obj.rid='c'\n"
    text = received(0, "HEALTH_CHECK_1") + received(1, ["a", "b"]) + received(2, "c") + gone + served(900)
    assert outcomes(text) == {"cancelled": 1, "ok": 1}


def test_a_live_agent_counts_them_although_the_log_falls_silent_and_it_restarts(stepped):
    agent = stepped(now=NOON + 3)
    agent.append(served(0) + received(2, "a") + received(2, "b"))
    agent.step()
    agent.step(200)
    agent.restart()
    agent.step()
    assert counts(agent) == {"ok": 1}
    agent.step(110)
    agent.step()
    agent.restart()
    agent.step(400)
    assert counts(agent) == {"ok": 1, "timeout": 2}


def test_a_request_that_finishes_in_the_next_file_is_not_lost(stepped):
    agent = stepped(now=NOON + 3)
    agent.append(served(0) + received(2, "a") + received(2, "b") + served(8))
    agent.step()
    agent.log.rename(agent.log.with_suffix(".log.1"))
    agent.append(finished(12, "a", took=10))
    for _ in range(8):
        agent.step(60)
    assert counts(agent) == {"ok": 3, "timeout": 1}
