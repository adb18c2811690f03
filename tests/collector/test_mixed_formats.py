"""Streams that hold several formats: nothing is lost, and nothing counts twice."""

import json
import random
import time
from collections import Counter

import pytest

from inferslo.collector.decoder import decoders
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading
from tests.support.decoding import decode
from tests.support.server_logs import CAPTURES, NOON, SAMPLES, cri, lines, litellm_payload, prefixed

OLLAMA = (CAPTURES / "ollama-0.30.log").read_text()
STARTED = "INFO:     Started server process [1]\n"


def spelled(second, layout):
    return time.strftime(layout, time.gmtime(NOON + second))


def own(second, status=200):
    return lines(
        {"ts": NOON + second + 0.4, "route": "/chat", "status": status, "latency_ms": 800, "model": "m"}
    )


def pairs(second, status=200):
    return f"ts={NOON + second + 0.4} route=/chat status={status} latency_ms=800\n"


def nginx(second, status=200):
    when = spelled(second, "%d/%b/%Y:%H:%M:%S +0000")
    return f'10.0.0.7 - - [{when}] "POST /chat HTTP/1.1" {status} 512 "-" "curl" 0.803\n'


def gin(second, status=200):
    return (
        f'[GIN] {spelled(second, "%Y/%m/%d - %H:%M:%S")} | {status} |  801ms |  10.0.0.1 | POST     "/chat"\n'
    )


def envoy(second, status=200):
    start = spelled(second - 1, "%Y-%m-%dT%H:%M:%S.600Z")
    asked = {"start_time": start, "method": "POST", "path": "/chat", "duration": 800}
    return lines(asked | {"response_code": status, "response_flags": "-"})


def litellm(second, status=200):
    times = {"startTime": NOON + second - 0.4, "endTime": NOON + second + 0.4, "completionStartTime": None}
    return lines(litellm_payload(*((str(status), "APIError") if status > 200 else ()), **times))


def access(second, status=200):
    return f'INFO:     10.0.0.1:5 - "POST /chat HTTP/1.1" {status} OK\n'


def row(second, status=200):
    return (
        "ts,route,status,latency_ms\n" if second % 100 == 0 else ""
    ) + f"{NOON + second + 0.4},/chat,{status},800\n"


def log(write, first, count=30):
    return "".join(write(second, 500 if second % 10 == 9 else 200) for second in range(first, first + count))


def outcomes(text, **settings):
    """Return the counts, having checked that they depend neither on cuts nor on restarts."""
    data = text.encode() if isinstance(text, str) else text
    whole, cuts = decode(data, timezone="UTC", **settings), random.Random(1).sample(range(len(data)), 12)
    for restart in (False, True):
        cut = decode(data, cuts=cuts, restart=restart, timezone="UTC", **settings)
        assert (sorted(map(repr, cut.requests)), cut.ignored) == (
            sorted(map(repr, whole.requests)),
            whole.ignored,
        )
    assert not whole.rejected
    return Counter(outcome.word for outcome in whole.column("outcome"))


@pytest.mark.parametrize(
    "banner",
    [
        "Starting server v1.2 on :8000\n",
        STARTED,
        nginx(-5).replace("POST /chat", "GET /healthz"),
        gin(-5).replace('POST     "/chat', 'GET      "/healthz'),
        "[GIN-debug] POST   /api/chat --> server.Handler-fm (5 handlers)\n" * 40,
        "main: loading model\nsrv    load_model: loading model 'a.gguf'\n",
        "2026-03-01T12:00:00.000000Z  INFO text_generation_launcher: Starting\n",
    ],
)
@pytest.mark.parametrize("write", [own, pairs, nginx, row])
def test_a_banner_costs_no_request(banner, write):
    assert outcomes(banner + log(write, 0)) == {"ok": 27, "error": 3}


WRITERS = [own, pairs, nginx, gin, envoy, litellm, access, row]


@pytest.mark.parametrize("before", WRITERS)
def test_a_deploy_that_changes_the_format_costs_no_request(before):
    for after in WRITERS:
        deployed = STARTED if after is access else ""
        assert outcomes(log(before, 0) + deployed + log(after, 100)) == {"ok": 54, "error": 6}, after


def test_a_format_that_appears_within_a_scanned_backlog_is_found():
    decoder = decoders(Limits())(Reading(), None)
    assert decoder.feed(log(own, 0, 3000).encode()).requests == 3000
    block = log(own, 3000, 1500) + envoy(5000).replace('"-"', '"UT"') + nginx(5001) + log(own, 6000, 1500)
    found = decoder.feed(block.encode())
    assert (found.requests, found.rejected) == (3002, {})
    assert decoder.detected.other_formats == ["envoy", "nginx"]


@pytest.mark.parametrize("writers", [(own, pairs), (own, nginx), (nginx, gin, pairs), (envoy, own)])
def test_different_requests_in_several_formats_all_count(writers):
    text = "".join(writers[second % len(writers)](second) for second in range(90))
    assert outcomes(text) == {"ok": 90}


@pytest.mark.parametrize("other", [access, nginx, gin, envoy])
@pytest.mark.parametrize("own_first", [True, False])
def test_a_request_in_two_formats_counts_once_from_the_better(other, own_first):
    both = [[own(second, 504 if second else 200), other(second)] for second in range(40)]
    assert outcomes("".join("".join(two if own_first else two[::-1]) for two in both)) == {
        "ok": 1,
        "timeout": 39,
    }


def test_what_only_the_proxy_saw_counts_too():
    text = log(lambda second, _: own(second) + nginx(second), 0) + nginx(40, 502) + own(41) + nginx(41)
    assert outcomes(text + nginx(50, 502)) == {"ok": 31, "error": 2}


def test_access_lines_before_a_deploy_count_however_much_follows():
    assert outcomes(log(access, 0) + log(own, 100, 150)) == {"ok": 162, "error": 18}
    assert outcomes(log(access, 0) + STARTED + log(own, 100)) == {"ok": 54, "error": 6}


@pytest.mark.parametrize("own_first", [True, False])
@pytest.mark.parametrize("logged", [(200,), (200, 500), (200, 500, 503)])
def test_a_failure_counts_once_whether_or_not_the_application_logs_it(own_first, logged):
    statuses = [500, 200, 200, 503, 503, 200, 500, 200] * 5
    both = [[own(at, status) * (status in logged), access(at, status)] for at, status in enumerate(statuses)]
    counts = outcomes(STARTED + "".join("".join(two if own_first else two[::-1]) for two in both))
    assert (counts["ok"], counts.total()) == (20, 40)


def test_an_outage_that_the_application_does_not_log_counts_within_seconds(stepped):
    agent = stepped(now=NOON + 300)
    agent.append("".join(access(at) + own(at) for at in range(300)) + access(0, 500) * 40)
    for _ in range(3):
        agent.step(10)
    assert agent.report()["outcomes"]["error"] == 40


def test_one_burst_of_streams_is_not_taken_for_a_deploy():
    assert outcomes(access(0) * 30 + own(0) * 30) == {"ok": 30}


@pytest.mark.parametrize("wrap", [str.encode, cri])
def test_access_lines_of_requests_in_flight_do_not_count(wrap):
    text = access(0) * 50 + log(own, 0, 50) + access(0) * 120 + log(own, 100, 120) + access(0) * 9
    assert outcomes(wrap(text)) == {"ok": 153, "error": 17}


@pytest.mark.parametrize("start", range(0, 60, 6))
def test_ollama_reads_as_ollama_wherever_the_stream_starts(start):
    text = "".join(OLLAMA.splitlines(keepends=True)[start:])
    assert outcomes(text) == {"ok": text.count("| 200 |"), "overloaded": text.count("| 503 |")}
    assert decode(text).detected.format == "ollama"


def test_ollama_stays_ollama_across_a_rotation_in_the_middle_of_a_request(stepped):
    agent, (first, rest) = stepped(now=NOON), OLLAMA.split("[GIN]", 1)
    agent.append(OLLAMA + first)
    agent.step()
    agent.log.rename(agent.log.with_suffix(".log.1"))
    agent.append(first)
    for _ in range(30):
        agent.step()
    agent.append("[GIN]" + rest)
    agent.step()
    assert agent.metrics().sum("inferslo_requests_total") == 20


def test_access_lines_alone_count_after_a_short_wait_and_across_a_restart(stepped):
    agent = stepped(now=NOON)
    agent.append(log(access, 0))
    agent.step()
    agent.restart()
    for _ in range(20):
        agent.step()
    assert agent.report()["requests"] == 30
    agent.append(access(0))
    agent.step()
    assert agent.report()["requests"] == 31


@pytest.mark.parametrize(
    "prefix",
    [
        "9月 14 10:00:01 box llm[912]: ",
        "sept. 14 10:00:01 box llm[912]: ",
        "2026-09-14 10:00:01.204 | ",
        "[pod/llm-0/server] ",
        "1789380001.204 ",
        "llm-1  | 2026-09-14T10:00:01.2Z ",
    ],
)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_is_found_after_any_prefix(name, prefix):
    result = decode(b"a first line without it\n" + prefixed(prefix, SAMPLES[name].text))
    assert " ".join(outcome.word for outcome in result.column("outcome")) == SAMPLES[name].outcomes


def test_a_line_quoted_in_a_prompt_is_no_request():
    quoted = [{"status": 200, "prompt": write(0, 500)} for write in (nginx, gin, access, envoy)]
    assert outcomes(lines(*quoted)) == {"ok": 4}


@pytest.mark.parametrize(
    ("state", "text", "expected"),
    [
        ({"format": "vllm", "format_state": [True, "json"]}, access(0) + own(0, 500), ["error"]),
        ({"format": "uvicorn", "format_state": [True, None]}, access(0), ["ok"]),
        ({"format": "nginx"}, nginx(0) + own(9, 500), ["ok", "error"]),
        ({"detector": {"count": 2, "first_lines": [1, 2], "patience": 20}}, own(0), ["ok"]),
        (
            {"format": "sglang", "format_state": [2239950102]},
            "Request is disconnected from the client side (type 1). Abort request obj.rid='a7'\n",
            [],
        ),
        (
            {
                "format": "llama-server",
                "format_state": {
                    "count": 1,
                    "running": {"4": {"found_slot": True}},
                    "ended": [1],
                    "printing": 1,
                }
                | {"idle": False, "may_queue": False, "just_launched": True},
            },
            "slot      release: id  0 | task 4 | stop processing: n_tokens = 52, truncated = 0\n",
            ["ok"],
        ),
        ({"format": "llama-server", "format_state": {"count": 1}}, gin(0, 503), ["overloaded"]),
    ],
)
def test_a_snapshot_of_the_first_release_resumes(state, text, expected):
    stored = json.dumps(
        {"encoding": "utf-8", "document": False, "line": 9, "wrapper": {"begun": True}} | state
    )
    decoder = decoders(Limits())(Reading(), stored.encode())
    batches = decoder.feed(text.encode()).batches + decoder.finish().batches
    assert [batch.request(row).outcome.word for batch in batches for row in range(len(batch))] == expected
