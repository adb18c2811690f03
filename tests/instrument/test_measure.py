import asyncio
import subprocess
import sys
import time

import httpx
import numpy as np
import pytest

from inferslo.instrument import measure
from tests.instrument.mocks import MARKER


def test_a_block_becomes_a_line_that_the_report_reads(log, cli, monkeypatch):
    now = [5.0]
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: now[0])
        with measure(route="/transcribe", model="whisper") as request:
            now[0] += 0.25
            request.dequeued()
            for _ in range(3):
                now[0] += 0.5
                request.first_token()
            request.input_tokens, request.output_tokens, request.cold_start = np.int64(40), 3, True
    assert log.only("queue_wait_ms", "ttft_ms", "latency_ms", "cold_start") == (250, 750, 1750, True)
    report = cli("report", log.path, "--format", "json").json()
    assert (report["outcomes"]["ok"], report["tokens"]["input"], report["ttft_seconds"]["p50"]) == (
        1,
        40,
        0.75,
    )


def refusal(code):
    return httpx.HTTPStatusError(MARKER, request=None, response=httpx.Response(code))


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (ValueError(MARKER), "error"),
        (TimeoutError(), "timeout"),
        (MemoryError(), "oom"),
        (RuntimeError(f"CUDA out of memory. {MARKER}"), "oom"),
        (ExceptionGroup("several", [TimeoutError()]), "timeout"),
        (asyncio.CancelledError(), "cancelled"),
        (refusal(429), "overloaded"),
        (refusal(529), "overloaded"),
        (refusal(504), "timeout"),
        (refusal(400), "invalid"),
    ],
)
def test_an_exception_decides_the_outcome_and_passes_on(log, cli, error, outcome):
    with pytest.raises(type(error)) as caught, measure():
        raise error
    assert caught.value is error
    assert MARKER not in str(log.only())
    assert cli("report", log.path, "--format", "json").json()["outcomes"][outcome] == 1


def test_async_use_and_a_status_set_by_hand(log):
    async def serve():
        async with measure(model="m") as request:
            request.status = "overloaded"

    asyncio.run(serve())
    assert log.only("model", "status", "ttft_ms") == ("m", "overloaded", None)


def test_a_generator_closed_early_is_a_cancel(log):
    def tokens():
        with measure():
            yield from "abc"

    next(stream := tokens())
    stream.close()
    assert log.only("status") == ("cancelled",)


def test_unusable_values_are_left_out_and_odd_text_stays_on_one_line(log):
    with measure(tenant='a\n"b\ud800', model="m" * 999) as request:
        request.input_tokens, request.output_tokens, request.cost_usd = "many", -1, float("nan")
        request.traceparent, request.route, request.prompt = MARKER, [MARKER], MARKER
    assert log.only().keys() == {"ts", "model", "tenant", "latency_ms", "status"}
    assert log.only("tenant", "model") == ('a\n"b\ud800', "m" * 200)


def test_importing_loads_none_of_the_agent_and_starts_nothing():
    code = "import sys, threading, inferslo.instrument; print(threading.active_count(), *sys.modules)"
    threads, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.split(".")[1] for name in modules if name.startswith("inferslo.")}
    assert (threads, ours) == ("1", {"instrument"})
    assert not {"numpy", "pydantic", "fastapi", "starlette", "httpx", "httpx2", "opentelemetry"} & {*modules}
