"""`inferslo loadtest` against a stand-in server. Measured times have lower bounds only."""

import json
import os
import pty
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest

from inferslo.planning.loadtest.prompts import Prompts
from tests.support.agent import INFERSLO
from tests.support.model_endpoint import STALL, chat_stream, model_endpoint
from tests.support.processes import eventually, free_port

CHAT = "/v1/chat/completions"
LENIENT = "objectives: [{name: quick, kind: goodput, target: 95%, limits: {latency: 5m}}]"


class Answering:
    """Stands for the endpoint's answers, and asks a function for each."""

    def __init__(self, answer):
        self.get = lambda *_: answer()


@pytest.fixture
def endpoint():
    with model_endpoint() as started:
        started.socket.listen(128)
        yield started


@pytest.fixture
def run(cli, endpoint):
    def loadtest(*arguments, url=f"{endpoint.url}/v1"):
        return cli("loadtest", url, "--log", "lines.log", "--format", "json", *arguments)

    return loadtest


def lines(path="lines.log"):
    return list(map(json.loads, Path(path).read_text().splitlines()))


def bodies(endpoint):
    return [json.loads(one.body) for one in endpoint.received]


def trace(*offsets):
    Path("trace.log").write_text("".join(f'{{"ts":{1.7e9 + at},"status":"ok"}}\n' for at in offsets))
    return "--trace", "trace.log"


def test_rates_are_reported_apart_from_the_cold_request_and_report_reads_the_lines(
    cli, run, endpoint, monkeypatch
):
    monkeypatch.setenv("KEY", "sk-planted")
    Path("slo.yaml").write_text(LENIENT)
    finished = run(
        "--rate", "80,10", "--duration", "400ms", "--model", "m", "--key-env", "KEY", "-c", "slo.yaml"
    )
    result = finished.json()
    assert [(step["rate"], step["verdict"]) for step in result["steps"]] == [(10, "too_few"), (80, "met")]
    assert (result["capacity"]["result"], result["capacity"]["step"]) == ("all_met", "rate 80")
    sent = sum(step["requests"] for step in result["steps"])
    assert [line["cold_start"] for line in lines()] == [True] + [False] * (sent + 1)
    assert result["cold"]["latency_seconds"] == pytest.approx(lines()[0]["latency_ms"] / 1000, abs=1e-5)
    report = cli("report", "lines.log", "--format", "json").json()
    assert report["requests"] == len(endpoint.received) == sent + 2
    assert (report["routes"][0]["route"], report["routes"][0]["model"]) == (CHAT, "m")
    assert {one.headers["authorization"] for one in endpoint.received} == {"Bearer sk-planted"}
    assert "planted" not in finished.out + finished.err + Path("lines.log").read_text()


def test_prompts_have_the_size_asked_for_and_share_no_opening():
    first, second = Prompts(), Prompts()
    first.calibrate(100, len(first.make(100).split()) + 30)
    assert len(first.make(500).split()) + 30 == 500
    assert (
        len({tuple(prompts.make(50).split()[:8]) for prompts in (first, second) for _ in range(500)}) == 1000
    )


def test_latency_counts_from_when_a_request_was_due(run, endpoint):
    endpoint.answers[CHAT] = [0.1, *chat_stream()]
    (step,) = run(*trace(0, 0, 0, 0), "--max-in-flight", 1).json()["steps"]
    for place, line in enumerate(lines()[2:], 1):
        assert line["latency_ms"] >= line["ttft_ms"] >= 100 * place
    assert step["generator"]["held_requests"] == 3
    assert "3 requests waited for --max-in-flight" in " ".join(step["notes"])


def test_arrivals_do_not_wait_for_replies(run, endpoint):
    together = threading.Barrier(5, timeout=30)
    endpoint.answers = Answering(lambda: (len(endpoint.received) > 2 and together.wait(), chat_stream())[1])
    assert run(*trace(0, 0.01, 0.02, 0.03, 0.04)).json()["steps"][0]["outcomes"]["ok"] == 5


def test_a_generator_that_stalls_says_so_and_hides_no_delay(run, monkeypatch):
    make = Prompts.make
    monkeypatch.setattr(Prompts, "make", lambda *given: time.sleep(0.1) or make(*given))
    (step,) = run(*trace(0, 0.01, 0.02, 0.3)).json()["steps"]
    assert step["generator"]["fell_behind"]
    assert max(line["latency_ms"] for line in lines()[2:]) >= 280


def test_a_step_waits_for_the_server_to_finish_what_timed_out(run, endpoint):
    turn, arrived_busy = threading.Lock(), []

    def one_at_a_time():
        if from_trace := bodies(endpoint)[-1]["max_tokens"] == 999:
            arrived_busy.append(turn.locked())
        with turn:
            time.sleep(2.5 * (from_trace and len(arrived_busy) == 1))
            return chat_stream()

    endpoint.answers = Answering(one_at_a_time)
    Path("trace.log").write_text('{"ts":1700000000,"output_tokens":999}\n')
    steps = run("--trace", "trace.log", "--speed", "1,2", "--timeout", "2s").json()["steps"]
    assert [(step["outcomes"]["timeout"], step["outcomes"]["ok"]) for step in steps] == [(1, 0), (0, 1)]
    assert arrived_busy == [False, False]


def test_a_sweep_holds_its_concurrency_and_stops_at_the_bound(run, endpoint):
    together = threading.Barrier(3, timeout=30)
    endpoint.answers = Answering(lambda: (len(endpoint.received) > 2 and together.wait(), chat_stream())[1])
    (step,) = run("--concurrency", "3,4", "--duration", "10m", "--max-requests", 9).json()["steps"]
    assert (step["concurrency"], step["outcomes"]["ok"], step["verdict"]) == (3, 9, "unfinished")
    assert step["mean_in_flight"] <= 3
    assert "stopped by --max-requests (9)" in step["notes"][0]


def test_a_trace_is_replayed_in_order_of_arrival_with_its_sizes(run, endpoint):
    rows = [
        "end,took,prompt_tokens,completion_tokens",
        "1700000001,1,300,7",
        "1700000060,1,50,9",
        "1700000099,69,90,",
    ]
    Path("trace.csv").write_text("\n".join([*rows, "1700000500,1,50,1"]))
    fields = ["--field", "ts=end", "--field", "latency_s=took"]
    finished = run("--trace", "trace.csv", *fields, "--speed", 100, "--duration", "1s", "--output-tokens", 8)
    assert finished.json()["steps"][0]["requests_per_second"] == pytest.approx(3)
    assert "fill in for 1 request" in finished.err
    ends = [(datetime.fromisoformat(line["ts"]).timestamp(), line["latency_ms"]) for line in lines()[2:]]
    due = sorted(end - latency_ms / 1000 for end, latency_ms in ends)
    assert [moment - due[0] for moment in due] == pytest.approx([0, 0.3, 0.59], abs=0.05)
    words = {body["max_tokens"]: len(body["messages"][0]["content"].split()) for body in bodies(endpoint)[2:]}
    assert (words[7] - words[8], words[8] - words[9]) == (210, 40)


def test_a_server_that_refuses_ignore_eos_is_asked_without_it(run, endpoint):
    endpoint.answers = Answering(lambda: (400, "") if "ignore_eos" in bodies(endpoint)[-1] else chat_stream())
    (step,) = run(*trace(0)).json()["steps"]
    assert [line["status"] for line in lines()] == ["ok"] * 3
    assert "the model stopped early, at 3% of the output tokens asked for" in step["notes"]


def test_a_plain_endpoint_has_no_tokens(run, endpoint):
    endpoint.answers["/predict"] = "{}"
    (step,) = run(*trace(0), "--body", '{"x": 1}', url=f"{endpoint.url}/predict").json()["steps"]
    assert (step["outcomes"]["ok"], step["output_tokens_per_second"], bodies(endpoint)[-1]) == (
        1,
        None,
        {"x": 1},
    )


def test_ctrl_c_reports_what_finished_after_showing_progress(endpoint, tmp_path):
    endpoint.answers = Answering(lambda: STALL if len(endpoint.received) > 5 else chat_stream())
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [*INFERSLO, "loadtest", f"{endpoint.url}/v1", "--concurrency", "1", "--duration", "10m"]
    options = {"cwd": tmp_path, "env": {**os.environ, "TERM": "xterm"}, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, **options) as process:

        def shows_progress():
            with suppress(BlockingIOError):
                return b"3 done, 1 in flight" in os.read(ours, 65536)

        try:
            eventually(shows_progress, "progress")
        finally:
            process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 130
    assert out.split("verdict")[1].split()[:3] == ["concurrency", "1", "4"]
    assert "stopped by an interruption, so it is not judged" in out
    (log,) = tmp_path.glob("loadtest-*.log")
    assert Counter(line["status"] for line in lines(log)) == {"ok": 5, "cancelled": 1}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--rate 0", "--rate 0: write numbers above 0"),
        ("--rate nan", "write numbers above 0"),
        ("--concurrency 1.5", "write whole numbers"),
        ("--concurrency 600", "above --max-in-flight"),
        ("--rate 1 --concurrency 1", "give one of them"),
        ("--speed 2", "add --trace"),
        ("--rate 1e9", "would pass --max-requests"),
        ("--input-tokens 1000000", "would pass --max-total-tokens"),
        ("--duration 30", "with its unit"),
        ("--timeout 0s", "--timeout: nothing can answer"),
        ("--key-env UNSET_KEY", "UNSET_KEY is empty or unset"),
        ("--header Authorization:x", "use --key-env"),
        ("--kind anthropic", "--model: an Anthropic API needs one"),
        ("--kind grpc", "--kind: not a known choice"),
        ("--body [", "--body: is not a JSON object"),
        ("--label colour=red", "for one of route"),
        ("--trace absent.log", "no such file"),
        ("--trace chat.yaml", "no request with a time"),
        ("--config chat.yaml", "as in --label route=/chat"),
        ("--log chat.yaml", "chat.yaml exists"),
    ],
)
def test_bad_arguments_send_nothing(run, endpoint, arguments, said):
    Path("chat.yaml").write_text(LENIENT.replace("kind:", "match: {route: /chat}, kind:"))
    finished = run(*arguments.split())
    assert (finished.code, endpoint.received) == (2, [])
    assert said in finished.err


def test_an_endpoint_that_cannot_answer_gets_no_load(run, endpoint):
    endpoint.answers[CHAT] = (401, "")
    for url, said in [
        (f"{endpoint.url}/v1", "check the key"),
        (f"http://127.0.0.1:{free_port()}", "cannot be reached"),
    ]:
        finished = run(url=url)
        assert finished.code == 2
        assert said in finished.err
    assert len(endpoint.received) <= 2
    assert not Path("lines.log").exists()
