"""Logs of real llama-server (build 9222) and Ollama 0.24, against what their client measured."""

import json
import re
from collections import Counter

import pytest

from tests.support.decoding import decode
from tests.support.server_logs import CAPTURES, NOON, lines, prefixed

LLAMA = (CAPTURES / "llama-server.log").read_text()
OUTSIDE_SECONDS = 0.11
"""The most that a request spent outside the server's own timing, on a machine that the client shared."""
STARTED = "slot   load_model: id  0 | task -1 | new slot, n_ctx = 512"


def truth(server):
    calls = map(json.loads, (CAPTURES / f"{server}.truth.jsonl").read_text().splitlines())
    return sorted(calls, key=lambda call: call["start_unix"] + call["total_ms"] / 1000)


def seen_by_client(call):
    return (
        "cancelled"
        if call.get("client_cancelled")
        else {2: "ok", 4: "invalid", 5: "error"}[call["status"] // 100]
    )


def words(text):
    return [outcome.word for outcome in decode(text).column("outcome")]


def launch(task, child=0):
    return f"slot launch_slot_: id  0 | task {task} | processing task, is_child = {child}"


def release(task):
    return f"slot      release: id  0 | task {task} | stop processing: n_tokens = 52, truncated = 0"


def test_llama_server_matches_its_client_request_by_request():
    requests, calls = decode(LLAMA).requests, truth("llama-server")
    assert [request.outcome.word for request in requests] == list(map(seen_by_client, calls))
    for request, call in zip(requests, calls, strict=True):
        if timings := call.get("timings"):
            assert request.output_tokens == timings["predicted_n"]
            assert request.input_tokens == timings["cache_n"] + timings["prompt_n"]
            assert request.cached_input_tokens == timings["cache_n"]
        if request.ttft_seconds and call["ttft_ms"]:
            assert 0 < call["ttft_ms"] / 1000 - request.ttft_seconds < OUTSIDE_SECONDS
        if request.latency_seconds:
            # One that found a free slot may still have waited for the batch's current step.
            assert -0.001 < call["total_ms"] / 1000 - request.latency_seconds < 0.6


def test_llama_server_leaves_unknown_only_what_waited():
    result = decode(LLAMA)
    done = [request for request in result.requests if request.output_tokens]
    # Three bursts of six on two slots: in each, one found the server idle and one more a free slot.
    assert sum(request.ttft_seconds is None for request in done) == 15
    assert sum(request.latency_seconds is None for request in done) == 12
    assert set(result.column("ts")) == set(result.column("queue_wait_seconds")) == {None}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: re.sub(r"(?m)^[\d.]+ [IWE] ", "", text),
        lambda text: re.sub(r"(?m)^([\d.]+) ([IWE]) ", "\x1b[34m\\1\x1b[0m \x1b[32m\\2 \x1b[0m", text),
        lambda text: re.sub(r"(.*print_timing.*)\n(.*)\n(.*)\n(.*)", r"\1\2\n\1\3\n\1\4", text),
    ],
    ids=["no prefix", "colour", "timings on the slot's lines"],
)
def test_llama_server_reads_the_same_under_its_other_layouts(change):
    assert decode(change(LLAMA)).requests == decode(LLAMA).requests


def test_llama_server_gets_times_from_the_journal():
    result = decode(prefixed("2026-03-01T13:00:00+0100 gpu1 llama-server[7]: ", LLAMA))
    assert result.column("ts") == [NOON] * 40


def test_llama_server_endings_that_the_capture_lacks():
    assert words(lines(STARTED, launch(1), release(1))) == ["ok"], "an embedding"
    assert words(lines(STARTED, launch(1), launch(2, child=1), release(2), release(1))) == ["ok"]
    assert words(lines(STARTED, "srv          stop: cancel task, id_task = 9")) == ["cancelled"]
    assert words(lines(STARTED, launch(1), STARTED, launch(1), release(1))) == ["error", "ok"], "a crash"
    assert words(lines(launch(1), release(1)) * 2) == ["ok", "ok"], "a restart that went unsaid"
    assert words(lines(STARTED, launch(1))) == [], "still running"


def test_llama_server_is_dated_when_read_live_and_undated_in_a_report(stepped, cli):
    agent = stepped()
    agent.append(LLAMA)
    agent.step()
    live, report = agent.report(), cli("report", agent.log, "--format", "json").json()
    assert live["outcomes"] == report["outcomes"]
    assert (report["requests"], report["tokens"]["output"]) == (40, 621)


def test_ollama_matches_its_client_but_for_the_cancels_that_it_hides():
    result, calls = decode((CAPTURES / "ollama.log").read_text()), truth("ollama")
    assert (len(result.requests), result.ignored, result.rejected) == (42, 23, {})
    hidden = {"cancel_stream": "ok", "cancel_nonstream": "error"}
    expected = Counter((call["path"], hidden.get(call["name"]) or seen_by_client(call)) for call in calls)
    assert Counter((request.route, request.outcome.word) for request in result.requests) == expected
    measured = sorted(call["total_ms"] / 1000 for call in calls)
    assert sorted(result.column("latency_seconds")) == pytest.approx(measured, abs=OUTSIDE_SECONDS)
    assert "cancelled" in result.detected.blind_spots[0].reason
