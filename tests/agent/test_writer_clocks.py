"""Lines being written now page whatever their times say. History pages no one and keeps its dates."""

import os
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from inferslo.collector.stdin import Stdin
from inferslo.config.sources import Source
from inferslo.units import DAY, HOUR, MINUTE, rfc3339
from tests.support.decoding import decode, jsonl
from tests.support.traffic import NOON, line, lines

LAGS = [6 * MINUTE, HOUR, 8 * HOUR, 400 * DAY, -7 * MINUTE, -9 * HOUR]
GLOB = "sources: [{path: '*.log'}]"


@pytest.fixture
def machine_zone():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()


@pytest.fixture
def pipe():
    """Give a stepped agent a pipe for its standard input, and return the end to write to."""
    reading, writing = os.pipe()

    def connect(agent):
        agent.parts.loop._stdin = [Stdin(Source(path="-"), agent.engine.make_decoder, reading)]
        return lambda text: os.write(writing, text.encode())

    yield connect
    os.close(reading)
    os.close(writing)


def pages(agent):
    return agent.alerts(kind="burn", severity="page")


def requests_between(agent, start, end):
    return agent.get(f"/v1/report?from={rfc3339(start)}&to={rfc3339(end)}").json()["requests"]


def local(ts, zone):
    return datetime.fromtimestamp(ts, ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S")


def local_lines(count, start, seconds, zone, **fields):
    stamps = (local(start + seconds * index / count, zone) for index in range(count))
    return "".join(line(time=stamp, **fields) for stamp in stamps)


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kathmandu", "Australia/Sydney", "UTC"])
def test_a_time_without_a_zone_is_the_machines_in_winter_and_summer(machine_zone, zone, rows):
    machine_zone(zone)
    times = [NOON, NOON + 120 * DAY] * rows
    text = jsonl(*({"ts": local(ts, zone), "status": "ok"} for ts in times))
    assert decode(text).column("ts") == times


def test_a_zone_that_is_set_wins_over_the_machines(machine_zone):
    machine_zone("Asia/Tokyo")
    text = jsonl({"ts": "2026-03-01 12:00:00", "status": "ok"})
    assert decode(text, timezone="UTC").column("ts") == [NOON]


@pytest.mark.parametrize("machine", ["America/Los_Angeles", "UTC"])
def test_sglangs_aborts_are_dated_as_its_finished_requests_are(machine_zone, machine):
    def finished(ts, **meta):
        out = {"meta_info": {"id": f"r{ts}", "e2e_latency": 0.5, **meta}}
        stamp = local(ts, "America/Los_Angeles").replace(" ", "T")
        return {"timestamp": stamp, "event": "request.finished", "rid": f"r{ts}", "out": out}

    machine_zone(machine)
    done = finished(NOON, finish_reason={"type": "stop"}, request_finished_ts=NOON)
    aborted = finished(NOON + 5, finish_reason={"type": "abort", "status_code": 503})
    assert decode(jsonl(done, aborted), format="sglang").column("ts") == [NOON, NOON + 5]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "change", [datetime(2026, 3, 29, 1, tzinfo=UTC), datetime(2026, 10, 25, 1, tzinfo=UTC)], ids=str
)
def test_a_change_of_daylight_saving_neither_skips_nor_doubles_an_hour(machine_zone, change, named):
    machine_zone("Asia/Tokyo" if named else "Europe/Berlin")
    times = [change.timestamp() + minute * MINUTE for minute in range(-120, 120, 3)]
    text = jsonl(*({"ts": local(ts, "Europe/Berlin"), "status": "ok"} for ts in times))
    assert decode(text, timezone="Europe/Berlin" if named else None).column("ts") == times


@pytest.mark.parametrize("lag", LAGS)
def test_an_outage_that_is_being_appended_pages_at_once(stepped, lag):
    agent = stepped()
    agent.append(lines(600, NOON - lag - 600, 600))
    agent.step()
    agent.append(lines(300, agent.now - lag, status="error"))
    agent.step()
    assert len(pages(agent)) == 1
    assert agent.metrics().sum("inferslo_objective_bad_requests_total", late="false") == 300
    kind = "lagging_timestamp" if lag > 0 else "future_timestamp"
    assert agent.metrics().sum("inferslo_notices_total", kind=kind) >= 300


def test_a_lag_is_still_allowed_for_in_a_rotated_logs_first_lines(stepped):
    agent = stepped()
    agent.append("")
    agent.step()
    agent.append(line(agent.now - HOUR))
    agent.step()
    agent.log.rename(f"{agent.log}.1")
    agent.append(lines(300, agent.now - HOUR, status="error"))
    agent.step()
    assert len(pages(agent)) == 1


@pytest.mark.parametrize("way", ["file", "push"])
def test_one_lagging_writer_among_punctual_ones_pages(stepped, way):
    agent = stepped()
    send = agent.append if way == "file" else lambda text: agent.http.post("/v1/requests", content=text)
    for _ in range(6):
        send(lines(20, agent.now - 5, 5) + lines(20, agent.now - 5 - 20 * MINUTE, 5, status="error"))
        agent.step(5)
    assert len(pages(agent)) == 1


@pytest.mark.parametrize("lag", LAGS)
@pytest.mark.parametrize("way", ["pipe", "push"])
def test_a_shipper_with_a_wrong_clock_pages(stepped, pipe, way, lag):
    agent = stepped()
    send = pipe(agent) if way == "pipe" else lambda text: agent.http.post("/v1/requests", content=text)
    for _ in range(4):
        send(lines(20, agent.now - lag - 5, 5, status="error"))
        agent.step(5)
    assert len(pages(agent)) == 1


@pytest.mark.parametrize("seconds_each", [0, 20, 600], ids=["one instant", "dense", "sparse"])
@pytest.mark.parametrize("way", ["push", "copy"])
def test_history_that_arrives_bit_by_bit_keeps_its_dates(stepped, way, seconds_each):
    agent, start = stepped(GLOB), NOON - DAY
    agent.step()
    for part in range(20):
        text = lines(30, start + part * seconds_each, seconds_each, status="error")
        if way == "push":
            agent.http.post("/v1/requests", content=text)
        elif seconds_each or not part:
            agent.append(text)
        agent.step()
    assert not pages(agent)
    assert requests_between(agent, start, NOON - HOUR) == agent.report()["requests"] > 0


def test_history_through_a_pipe_keeps_its_dates(stepped, pipe):
    agent = stepped()
    send = pipe(agent)
    agent.step(30)
    for part in range(10):
        send(lines(30, NOON - DAY + part * 20, 20, status="error"))
        agent.step()
    assert not pages(agent)
    assert requests_between(agent, NOON - DAY, NOON - HOUR) == 300


@pytest.mark.parametrize("way", ["at start", "while down", "moved in", "pasted"])
def test_an_old_outage_in_a_file_keeps_its_dates(stepped, tmp_path, way):
    agent = stepped(GLOB)
    old = lines(300, NOON - 3 * HOUR, HOUR if way == "pasted" else 10, status="error")
    if way != "at start":
        agent.append(line(NOON))
        agent.step()
    if way == "moved in":
        (tmp_path / "old").write_text(old)
        (tmp_path / "old").rename(tmp_path / "old.log")
    else:
        agent.append(old)
    if way == "while down":
        agent.restart()
    agent.step()
    assert not pages(agent)
    assert requests_between(agent, NOON - 3 * HOUR, NOON - 2 * HOUR) == 300


def test_an_old_log_without_times_that_is_copied_into_a_glob_pages_no_one(stepped, tmp_path):
    agent = stepped(GLOB)
    agent.step()
    (tmp_path / "old.log").write_text(line(status="error") * 300)
    agent.step()
    assert (agent.report()["requests"], pages(agent)) == (300, [])


@pytest.mark.parametrize("way", ["file", "long file", "idle file", "push"])
def test_an_old_outage_from_a_zone_to_the_east_pages_no_one(stepped, machine_zone, way):
    machine_zone("UTC")
    agent, outage, zone = stepped(), NOON - 9 * HOUR - MINUTE, "Asia/Tokyo"
    text = local_lines(300, outage, MINUTE, zone, status="error")
    if way != "idle file":
        padding = "x" * 20_000 * (way == "long file")
        text += local_lines(540, outage + 2 * MINUTE, 9 * HOUR, zone, padding=padding)
    if way == "push":
        agent.http.post("/v1/requests", content=text)
    else:
        agent.append(text)
        written_at = outage + MINUTE if way == "idle file" else NOON
        os.utime(agent.log, (written_at, written_at))
    agent.step()
    assert not pages(agent)
    assert requests_between(agent, outage - MINUTE, outage + 2 * MINUTE) in range(300, 303)


@pytest.mark.parametrize("block_minutes", [4, 60])
@pytest.mark.parametrize("way", ["pipe", "push"])
def test_long_history_from_the_east_pages_no_one_until_its_outage_goes_on(stepped, pipe, way, block_minutes):
    agent = stepped()
    send = pipe(agent) if way == "pipe" else lambda text: agent.http.post("/v1/requests", content=text)
    for start in range(-60, 120, block_minutes):
        send(lines(50, NOON + start * MINUTE, block_minutes * MINUTE, status="error" if start > 4 else "ok"))
        agent.step(2)
        assert not pages(agent)
    assert agent.report()["requests"] == 50 * 180 // block_minutes
    for _ in range(6):
        send(lines(50, agent.now + 2 * HOUR, 5, status="error"))
        agent.step(5)
    assert len(pages(agent)) == 1


@pytest.mark.parametrize("way", ["file", "push"])
def test_a_lagging_shipper_with_hourly_batches_pages(stepped, way):
    agent = stepped()
    send = agent.append if way == "file" else lambda text: agent.http.post("/v1/requests", content=text)
    for status in ("ok", "error"):
        agent.step(HOUR)
        send(lines(600, agent.now - HOUR - 10 * MINUTE, HOUR, status=status))
        agent.step()
    assert len(pages(agent)) == 1


@pytest.mark.parametrize("lag", [8 * HOUR, -9 * HOUR])
def test_held_attempts_of_a_writer_with_a_wrong_clock_page(stepped, lag):
    agent = stepped()
    agent.append(line(NOON - lag))
    agent.step()
    agent.append("".join(line(agent.now - lag, status=500, call_id=f"call-{n}") for n in range(300)))
    for _ in range(6):
        agent.step(10)
    assert len(pages(agent)) == 1
