"""An objective that cannot fail is never met, whichever way it is asked."""

import csv
import io
import json
from pathlib import Path

import pytest

from inferslo.cli.logs import read_logs
from inferslo.collector.contract import Decoded, Delivery
from inferslo.config.load import load, with_flags
from inferslo.records import Batch, BlindSpot, Request
from tests.support.traffic import NOON, line, lines

BLIND = lines(300, NOON, 600, status=None)


def report(cli, *arguments):
    return cli("report", *arguments, "--format", "json").json()


def counts(objective):
    return objective["state"], objective["good"], objective["total"], objective["blind_requests"]


def test_a_log_without_statuses_leaves_availability_unmeasurable_in_every_format(cli):
    Path("app.log").write_text(BLIND)
    result = report(cli, "app.log")
    availability, latency = result["objectives"]
    assert (counts(availability), counts(latency)) == (("unmeasurable", 0, 0, 300), ("met", 300, 300, 0))
    assert availability["attainment"] is availability["budget_remaining"] is latency["reason"] is None
    assert "--field status=NAME" in availability["reason"]
    (spot,) = result["completeness"]["blind_spots"]
    assert (spot["source"], spot["hides"], spot["requests"]) == ("app.log", "failures", 300)
    for shape in ("text", "markdown", "html"):
        text = " ".join(cli("report", "app.log", "--format", shape).out.split())
        assert "unmeasurable: no source can show it failing" in text
        assert "app.log cannot show failures (300 requests)" in text
        assert ("300 unknown" in text, "300 ok" in text) == (True, False)
    rows = list(csv.DictReader(io.StringIO(cli("report", "app.log", "--format", "csv").out)))
    assert [row["state"] for row in rows if row["section"] == "objective"] == ["unmeasurable", "met"]
    assert [row["cause"] for row in rows if row["section"] == "blind_spot"] == ["failures"]
    checked = cli("report", "app.log", "--check")
    assert (checked.code, "availability is unmeasurable" in checked.err) == (3, True)


@pytest.mark.parametrize(
    ("objective", "fields", "state", "words"),
    [
        ("kind: latency, limits: {latency: 1s}", {"latency_ms": None}, "unmeasurable", "no latency"),
        ("kind: latency, limits: {ttft: 1s}", {}, "unmeasurable", "no time to first token"),
        ("kind: latency, limits: {tpot: 1s}", {"ttft_ms": 5}, "unmeasurable", "no token counts"),
        ("kind: goodput, limits: {ttft: 1s}", {"status": None}, "unmeasurable", "no status"),
        ("kind: goodput, limits: {latency: 100ms}", {"status": None}, "missed", ""),
        ("kind: goodput, limits: {latency: 1m}", {"status": None}, "unmeasurable", "no status"),
        ("kind: goodput, limits: {ttft: 1s}", {}, "met", ""),
        ("kind: availability, match: {route: /other}", {"status": None}, "no_data", ""),
    ],
)
def test_each_kind_of_objective_needs_some_way_to_fail(cli, objective, fields, state, words):
    Path("app.log").write_text(lines(5, NOON, **fields))
    Path("c.yaml").write_text(f"objectives: [{{name: o, target: 99%, {objective}}}]")
    (result,) = report(cli, "app.log", "-c", "c.yaml")["objectives"]
    assert (result["state"], words in (result["reason"] or "")) == (state, True)


@pytest.mark.parametrize(("untimed", "state"), [(5, "met"), (6, "unmeasurable")])
def test_latency_is_not_met_while_the_requests_without_one_could_miss_it(cli, untimed, state):
    Path("app.log").write_text(lines(100 - untimed, NOON) + lines(untimed, NOON, latency_ms=None))
    Path("c.yaml").write_text("objectives: [{name: o, kind: latency, target: 95%, limits: {latency: 1m}}]")
    (result,) = report(cli, "app.log", "-c", "c.yaml")["objectives"]
    assert counts(result) == (state, 100 - untimed, 100 - untimed, untimed)


def test_goodput_is_met_once_its_log_has_shown_that_it_names_failures(cli):
    Path("app.log.1").write_text(BLIND)
    Path("app.log").write_text(line(NOON + 600, status=None, error="boom"))
    Path("c.yaml").write_text("objectives: [{name: o, kind: goodput, target: 99%, limits: {latency: 1m}}]")
    before, after = (report(cli, "app.log.1", *more, "-c", "c.yaml") for more in ([], ["app.log"]))
    assert counts(before["objectives"][0]) == ("unmeasurable", 300, 300, 0)
    assert [spot["hides"] for spot in before["completeness"]["blind_spots"]] == ["failures"]
    assert counts(after["objectives"][0]) == ("met", 300, 301, 0)


def test_a_skipped_limit_gives_the_fix_for_its_own_source(cli, tmp_path):
    (tmp_path / "server.log").write_text('INFO:     10.0.0.1:5 - "POST /chat HTTP/1.1" 200 OK\n')
    done = cli("report", str(tmp_path / "server.log"))
    assert ("inferslo.instrument" in done.err, "--field" in done.err) == (True, False)
    assert " server.log cannot show" in " ".join(done.out.split())


@pytest.mark.parametrize("logs", [["a.log", "b.log"], ["*.log"]])
def test_a_blind_log_does_not_dilute_one_that_sees(cli, logs):
    Path("a.log").write_text(lines(2, NOON, status=500) + lines(98, NOON))
    Path("b.log").write_text(lines(5000, NOON, status=None, route="/b"))
    assert counts(report(cli, *logs)["objectives"][0]) == ("missed", 98, 100, 5000)


def test_a_group_that_cannot_be_measured_fails_the_check(cli):
    Path("a.log").write_text(lines(5, NOON))
    Path("b.log").write_text(lines(5, NOON, status=None, route="/b"))
    Path("c.yaml").write_text("objectives: [{name: o, kind: availability, target: 99%, group_by: route}]")
    (result,) = report(cli, "a.log", "b.log", "-c", "c.yaml")["objectives"]
    assert [one["state"] for one in (result, *result["groups"])] == ["met", "unmeasurable", "met"]
    assert cli("report", "a.log", "b.log", "-c", "c.yaml", "--check").code == 3


@pytest.mark.parametrize("block_bytes", [97, 4096, 2**20])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BLIND + line(NOON + 600, status=None, error="boom") + BLIND, ("missed", 600, 601, 0)),
        (BLIND + line(NOON + 600, status=500) + BLIND, ("missed", 600, 601, 0)),
        (BLIND.replace("}", ', "error": null}'), ("met", 300, 300, 0)),
        (line(NOON, status=None) + line(NOON) + line(NOON, status=None), ("met", 3, 3, 0)),
        (lines(50, NOON) + BLIND, ("met", 150, 150, 200)),
        (BLIND + lines(50, NOON), ("met", 50, 50, 300)),
        (
            BLIND + '{"level": "error", "msg": "cache", "error": "down"}\n' + BLIND,
            ("unmeasurable", 0, 0, 600),
        ),
        (lines(2, NOON, status=500) + lines(48, NOON) + BLIND, ("missed", 148, 150, 200)),
        (BLIND + line(NOON, status=500) + line(NOON) + BLIND, ("missed", 601, 602, 0)),
        (BLIND.replace("}", ', "error": null}') + line(NOON), ("met", 301, 301, 0)),
        (BLIND + '{"level": "info", "msg": "cache", "error": null}\n', ("unmeasurable", 0, 0, 300)),
    ],
    ids=[
        *("error", "failing status", "null", "a few", "dropped", "added", "another line's error"),
        *("failures first", "statuses later", "null, then a status", "another line's null"),
    ],
)
def test_lines_without_a_status_count_where_their_log_names_failures(tmp_path, text, expected, block_bytes):
    (tmp_path / "app.log").write_text(text)
    config = with_flags(load(None), logs=[str(tmp_path / "app.log")])
    with read_logs(config, block_bytes=block_bytes) as offline:
        result = offline.report().objectives[0]
    assert (result.state, result.good, result.total, result.blind_requests) == expected


def test_a_failure_in_one_rotated_file_vouches_for_the_others(cli):
    Path("app.log.1").write_text(BLIND)
    Path("app.log").write_text(line(NOON, status=None, error="boom"))
    result = report(cli, "app.log.1", "app.log")
    assert counts(result["objectives"][0]) == ("missed", 300, 301, 0)
    assert result["completeness"]["blind_spots"] == []


def test_a_blind_agent_says_so_everywhere_and_after_a_restart(stepped, cli):
    agent = stepped(now=NOON + 600)
    agent.append(BLIND)
    agent.step()
    agent.restart()
    metrics, stored = agent.metrics(), report(cli, "--state", "state", "--at", int(agent.now))
    assert counts(agent.report()["objectives"][0]) == counts(stored["objectives"][0])
    assert counts(stored["objectives"][0]) == ("unmeasurable", 0, 0, 300)
    assert "No alert is firing, but availability is unmeasurable" in agent.get("/").text
    assert metrics.sum("inferslo_objective_state", objective="availability", state="unmeasurable") == 1
    assert metrics.sum("inferslo_objective_requests_total", objective="availability") == 0
    assert metrics.sum("inferslo_budget_remaining_ratio", objective="availability") is None
    assert metrics.sum("inferslo_blind_spot_requests", hides="failures") == 300


@pytest.mark.parametrize("before", ["", lines(600, NOON - 600, 600)], ids=["always", "since a deploy"])
def test_a_blind_agent_raises_a_ticket_with_the_fix_until_it_sees(stepped, before):
    agent = stepped()
    agent.append(before)
    for _ in range(15):
        agent.append(lines(60, agent.now, 60, status=None))
        agent.step(60)
    (alert,) = agent.alerts()
    assert (alert["kind"], alert["severity"], alert["objective"]) == ("no_data", "ticket", "availability")
    assert alert["summary"].startswith("availability is unmeasurable")
    assert alert["summary"].endswith("--field status=NAME")
    agent.append(lines(60, agent.now, 60))
    agent.step(60)
    assert agent.alerts() == []


def test_pushes_that_name_only_failures_count_whole_though_their_calls_wait_to_be_joined(stepped):
    agent = stepped()
    for call, error in enumerate([None, None, "boom", None]):
        text = line(agent.now, status=None, error=error, call_id=f"c{call}")
        agent.http.post("/v1/requests", content=text).raise_for_status()
        agent.step(60)
    assert counts(agent.report()["objectives"][0]) == ("missed", 3, 4, 0)


def test_a_first_failure_brings_in_the_good_requests_before_it_and_pages_no_one(stepped):
    agent = stepped(now=NOON + 600)
    agent.append(lines(6000, NOON, 600, status=None))
    agent.step()
    agent.restart()
    agent.append(lines(5, agent.now, status=None, error="boom"))
    agent.step()
    assert agent.alerts() == []
    agent.restart()
    agent.append(lines(10, agent.now, status=None))
    agent.step()
    assert counts(agent.report()["objectives"][0]) == ("met", 6010, 6015, 0)
    judged = [
        agent.metrics().sum("inferslo_objective_requests_total", objective="availability", late=late)
        for late in ("true", "false")
    ]
    assert judged == [3000, 3015]


@pytest.mark.parametrize(
    ("hides", "failed", "expected"),
    [
        ("failures", 0, ("unmeasurable", 0, 0, 10)),
        ("some_failures", 0, ("met", 10, 10, 0)),
        ("requests", 0, ("unmeasurable", 10, 10, 0)),
        ("requests", 1, ("missed", 9, 10, 0)),
    ],
)
def test_a_source_declares_its_own_blind_spots(stepped, hides, failed, expected):
    agent = stepped()
    batch = Batch.of([Request(outcome=4 * (row < failed), latency_seconds=1) for row in range(10)])
    batch = Batch(**vars(batch) | {"blind_spots": (BlindSpot(hides, "why", "how"),)})
    with agent.engine.transaction():
        agent.engine.record(Delivery("spans", "spans", Decoded([batch])))
    result = agent.report()
    assert counts(result["objectives"][0]) == expected
    assert (result["objectives"][0]["attainment"] is None) == (expected[0] == "unmeasurable")
    assert json.dumps(result["completeness"]["blind_spots"]) == json.dumps(
        [{"source": "spans", "hides": hides, "reason": "why", "fix": "how", "requests": 10}]
    )
