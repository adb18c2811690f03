"""Periods, charts, incidents and completeness, from a log and from an agent's state alike."""

from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest

from inferslo.agent.intake.losses import record_gap
from inferslo.cli.demo.simulation.incidents import Incident
from inferslo.cli.demo.simulation.lines import request_lines
from inferslo.cli.demo.simulation.service import Simulation
from inferslo.units import DAY, HOUR, MINUTE, rfc3339
from tests.support.incidents import trial
from tests.support.traffic import NOON, line, lines

UP = "objectives: [{name: up, kind: availability, target: 99.9%}]\n"


def when(text):
    return datetime.fromisoformat(text).timestamp()


def from_log(cli, text, *arguments, config=UP):
    Path("app.log").write_text(text)
    Path("slo.yaml").write_text(config)
    return cli("report", "app.log", "-c", "slo.yaml", "--format", "json", *arguments).json()


@pytest.fixture(params=["log", "state"])
def report(request, cli, stepped):
    """Report on lines that an agent has read by `now`, or on the log itself."""

    def make(text, now, *arguments, config=UP):
        arguments = ("--at", now, *arguments)
        if request.param == "log":
            return from_log(cli, text, *arguments, config=config)
        agent = stepped(config, now=now)
        agent.append(text)
        agent.step(0)
        with agent.engine.transaction():
            agent.engine.ledger.expire(now, 30 * DAY)
        return cli("report", "--state", "state", "--format", "json", *arguments).json()

    return make


@pytest.mark.parametrize("days_later", [1, 100])
@pytest.mark.parametrize(
    ("zone", "start", "end"),
    [
        ("Europe/Berlin", "2026-02-28T23:00Z", "2026-03-31T22:00Z"),
        ("Asia/Kathmandu", "2026-02-28T18:15Z", "2026-03-31T18:15Z"),
    ],
)
def test_a_month_holds_exactly_its_own_requests(report, zone, start, end, days_later):
    start, end = when(start), when(end)
    outside = {"route": "/other", "latency_ms": 9000, "cost_usd": 100}
    text = lines(200, start - 9 * DAY, 9 * DAY, **outside) + line(start - 0.001, **outside)
    text += line(start, cost_usd=1) + line(end - 0.001, cost_usd=2, status=500) + line(end, **outside)
    found = report(text, end + days_later * DAY, "--period", "2026-03", config=f"{UP}timezone: {zone}")
    assert found["period"] == {
        "name": "March 2026",
        "start": rfc3339(start),
        "end": rfc3339(end),
        "timezone": zone,
        "chosen": True,
    }
    assert (found["requests"], found["cost"]["usd"], found["completeness"]["breakdown"]) == (2, 3, None)
    assert [(route["route"], route["requests"]) for route in found["routes"]] == [("/chat", 2)]
    assert found["latency_seconds"]["p99"] == pytest.approx(0.5, rel=0.01)
    assert (found["objectives"][0]["good"], found["objectives"][0]["total"]) == (1, 2)
    assert [step["cost_usd"] for step in found["steps"] if step["requests"]] == [1, 2]
    before = found["previous"]
    assert (before["period"]["name"], before["requests"], before["cost_usd"]) == ("February 2026", 201, 20100)
    assert (before["objectives"][0]["total"], before["latency_seconds"]["p50"] // 1) in ((201, 8), (201, 9))


def test_to_includes_a_day_and_stops_before_a_time(cli):
    text = lines(72, NOON - 12 * HOUR, 3 * DAY) + line()
    assert from_log(cli, text, "--from", "2026-03-01", "--to", "2026-03-02")["requests"] == 48
    assert from_log(cli, text, "--from", "2026-03-01", "--to", "2026-03-02T00:00")["requests"] == 24
    assert from_log(cli, text, "--from", "2026-03-03")["objectives"][0]["total"] == 24


def test_part_of_an_hour_is_exact_from_a_log_and_said_to_be_wider_from_state(report, request):
    found = report(
        lines(25, NOON, 25 * MINUTE) + lines(35, NOON + 25 * MINUTE, 35 * MINUTE, latency_ms=9000),
        NOON + HOUR,
        "--from",
        "2026-03-01T12:10",
        "--to",
        "2026-03-01T12:25",
    )
    assert (found["requests"], found["previous"]["requests"], len(found["steps"])) == (15, 10, 15)
    for part in (found, found["previous"]):
        assert part["latency_seconds"]["p99"] == pytest.approx(0.5, rel=0.01)
    wider = {"start": "2026-03-01T12:00:00Z", "end": "2026-03-01T13:00:00Z"}
    expected = (15, None) if request.node.callspec.id == "log" else (60, wider)
    assert (found["routes"][0]["requests"], found["completeness"]["breakdown"]) == expected


@pytest.mark.parametrize(("seconds", "steps"), [(2, 1), (600, 10), (2 * HOUR, 120), (29 * DAY, 116)])
def test_charts_suit_the_span_and_add_up_to_the_totals(report, seconds, steps):
    half = seconds / 2
    text = lines(600, NOON, half, latency_ms=200) + lines(600, NOON + half, half, latency_ms=4000)
    found = report(text + lines(3, NOON + half, status=500), NOON + seconds - 0.001)
    assert len(found["steps"]) == steps
    assert all(a["end"] == b["start"] for a, b in pairwise(found["steps"]))
    assert [sum(step[key] for step in found["steps"]) for key in ("requests", "failed")] == [1203, 3]
    p95 = [step["latency_seconds"]["p95"] for step in found["steps"]]
    assert p95 == pytest.approx([0.2] * (steps // 2) + [4] * (steps - steps // 2), rel=0.01)
    objective = found["objectives"][0]
    left = [point["budget_remaining"] for point in objective["burn_down"]]
    assert left == [1] * (steps // 2 + 1) + [objective["budget_remaining"]] * (steps - steps // 2)


def test_maintenance_is_out_of_the_burn_down_and_is_no_gap(report):
    config = UP + "maintenance: [{start: 2026-03-01 12:20, end: 2026-03-01 12:50}]"
    text = lines(200, NOON, 20 * MINUTE) + lines(9, NOON + 20 * MINUTE, status=500)
    found = report(text + lines(100, NOON + 50 * MINUTE, 600), NOON + HOUR - 1, config=config)
    objective = found["objectives"][0]
    assert {point["budget_remaining"] for point in objective["burn_down"]} == {1}
    assert (objective["excluded"], found["completeness"]["gaps"]) == ({"good": 0, "total": 9}, [])


def test_completeness_tells_of_gaps_rejected_lines_and_a_late_start(report):
    text = lines(900, NOON, 3 * HOUR) + "{oops\n" * 100 + lines(1500, NOON + 7 * HOUR, 5 * HOUR)
    found = report(text + lines(30, NOON, 5 * MINUTE, degraded=True), NOON + DAY, "--period", "2026-03-01")
    known = found["completeness"]
    assert known["gaps"] == [{"start": "2026-03-01T15:00:00Z", "end": "2026-03-01T19:00:00Z"}]
    assert (known["period_covered"], known["lines_read"]) == pytest.approx((8 / 24, 2430 / 2530))
    assert (found["degraded"]["served_seconds"], found["previous"]) == (300, None)


def outage(start, minutes, failing, **fields):
    """100 requests a minute, of which some fail."""
    times = (start + minute * MINUTE + 30 for minute in range(minutes))
    return "".join(
        line(at, **fields) * (100 - failing) + line(at, status=500, **fields) * failing for at in times
    )


@pytest.mark.parametrize("policy", ["auto", "workbook"])
def test_each_trouble_is_one_incident_from_its_onset_to_its_end(cli, policy):
    parts = [(-300, 300, 0), (0, 20, 15), (20, 460, 0), (480, 5, 100), (485, 420, 0)]
    text = "".join(outage(NOON + at * MINUTE, minutes, failing) for at, minutes, failing in parts)
    found = from_log(cli, text, config=UP.replace("}", f", alerts: {policy}}}"))
    assert [(i["started_at"][11:16], i["ended_at"][11:16], i["severity"]) for i in found["incidents"]] == [
        ("12:00", "12:20", "page"),
        ("20:00", "20:05", "page"),
    ]
    first = found["incidents"][0]
    assert first["alerted_at"] > first["started_at"]
    assert (first["summary"], first["bad_requests"]) == ("300 of 2,000 requests failed", 300)
    spent = sum(incident["budget_spent"] for incident in found["incidents"])
    assert spent == pytest.approx(1 - found["objectives"][0]["budget_remaining"])


def test_a_slow_burn_counts_from_hours_before_its_alert_and_only_within_the_period(cli):
    text = outage(NOON - 6 * HOUR, 360, 0) + outage(NOON, 300, 1) + outage(NOON + 5 * HOUR, 200, 0)
    (incident,) = from_log(cli, text)["incidents"]
    assert (incident["started_at"], incident["ended_at"]) == (rfc3339(NOON), rfc3339(NOON + 5 * HOUR))
    assert (incident["bad_requests"], incident["alerted_at"] > rfc3339(NOON + 15 * MINUTE)) == (300, True)
    part = from_log(cli, text, "--from", "2026-03-01T16:00", "--to", "2026-03-01T20:00")
    assert (part["incidents"][0]["bad_requests"], part["previous"]["incidents"]) == (60, 1)


def test_groups_that_fail_together_are_one_incident(cli):
    def model(name, failing):
        return outage(NOON - HOUR, 60, 0, model=name) + outage(NOON, 10, failing, model=name)

    config = UP.replace("}", ", group_by: model}")
    (one,) = from_log(cli, model("a", 50) + model("b", 0), config=config)["incidents"]
    assert (one["group"], one["ended_at"]) == ({"model": "a"}, None)
    assert one["budget_spent"] == pytest.approx(500 / 7)
    (both,) = from_log(cli, model("a", 50) + model("b", 20), config=config)["incidents"]
    assert (both["group"], both["summary"]) == (None, "700 of 2,000 requests failed, in 2 groups")
    assert both["budget_spent"] == pytest.approx(700 / 14)


def test_a_logs_incident_has_the_cause_that_backtest_finds(cli):
    service = trial(0)
    surge = Incident("queueing", NOON + 20 * MINUTE, NOON + 28 * MINUTE, 4)
    batch = Simulation(service.traffic, service.servers, [surge], seed=1, start=NOON).run_until(surge.end)
    limit = service.objectives[1].limits[0].seconds
    config = f"objectives: [{{name: fast, kind: latency, target: 95%, limits: {{latency: {limit:.2f}s}}}}]"
    (incident,) = from_log(cli, b"".join(request_lines(batch)).decode(), config=config)["incidents"]
    alerts = cli("backtest", "app.log", "-c", "slo.yaml", "--format", "json").json()["alerts"]
    assert incident["cause"] == alerts[0]["details"]["cause"] == "queueing"
    assert (incident["alerted_at"], bool(incident["diagnosis"])) == (alerts[0]["started_at"], True)
    assert surge.start <= when(incident["started_at"]) <= surge.start + MINUTE


def test_a_period_long_after_a_logs_start_has_its_spend_budgets(cli):
    text = line(NOON - 90 * DAY, cost_usd=1) + lines(3, NOON - HOUR, cost_usd=2)
    config = UP + "spend: [{name: monthly, limit: $100, period: month}]"
    found = from_log(cli, text, "--period", "2026-03-01", config=config)
    assert (found["requests"], found["spend"][0]["spent"]) == (3, 6)


def test_a_backlogs_incidents_are_listed_though_nobody_was_alerted(report, request):
    text = "".join(
        outage(NOON + at * MINUTE, n, bad) for at, n, bad in [(-60, 60, 0), (0, 20, 15), (20, 60, 0)]
    )
    (incident,) = report(text, NOON + DAY)["incidents"]
    assert (incident["started_at"], incident["ended_at"]) == (rfc3339(NOON), rfc3339(NOON + 20 * MINUTE))
    assert (incident["severity"], incident["bad_requests"]) == ("page", 300)
    assert (incident["alerted_at"] is None) == (request.node.callspec.params["report"] == "state")


def test_a_backlogs_incidents_outlast_its_minutes(report):
    text = outage(NOON - HOUR, 60, 0) + outage(NOON, 45, 15) + outage(NOON + 45 * MINUTE, 60, 0)
    (incident,) = report(text, NOON + 100 * DAY, "--period", "2026-03")["incidents"]
    assert (incident["started_at"], incident["ended_at"]) == (rfc3339(NOON), rfc3339(NOON + 45 * MINUTE))
    assert incident["bad_requests"] == 675


def test_a_backlog_of_weeks_has_the_incidents_that_its_log_has(stepped, cli):
    starts = [NOON - 20 * DAY, NOON - 13 * DAY - 10 * MINUTE, NOON - 11 * DAY, NOON - DAY]
    texts = [outage(start, 20, 15) + outage(start + 20 * MINUTE, 30, 0) for start in starts]
    agent = stepped(UP)
    for text in (texts[0], texts[3], texts[1], texts[2]):
        agent.append(text)
        agent.step(0)
        found = agent.report()["incidents"]
    keys = ("started_at", "ended_at", "severity", "bad_requests")
    expected = from_log(cli, "".join(texts))["incidents"]
    assert [[one[key] for key in keys] for one in found] == [[one[key] for key in keys] for one in expected]
    assert len(found) == len(starts)


def test_trouble_while_the_agent_was_down_is_one_incident_with_what_it_then_alerted_on(stepped):
    agent = stepped(UP)
    agent.append(outage(NOON - 10 * MINUTE, 10, 0))
    agent.step(0)
    agent.append(outage(NOON, 30, 0) + outage(NOON + 30 * MINUTE, 8 * 60, 20))
    agent.now = NOON + 8.5 * HOUR
    agent.restart()
    agent.step(0)
    agent.restart()
    (incident,) = agent.report()["incidents"]
    assert (incident["started_at"], incident["ended_at"]) == (rfc3339(NOON + 30 * MINUTE), None)
    assert (incident["alerted_at"], incident["bad_requests"]) == (rfc3339(agent.now), 9_600)
    (then,) = agent.get(f"/v1/report?at={NOON + HOUR}").json()["incidents"]
    assert (then["alerted_at"], then["ended_at"]) == (None, None)


def test_lines_that_the_agent_lost_show_in_that_period_only(stepped):
    agent = stepped(UP)
    agent.append(lines(3, NOON - DAY) + lines(3, NOON))
    with agent.engine.transaction():
        record_gap(agent.engine, "a.log", times=2)
    agent.step()
    agent.restart()
    agent.step()
    assert agent.report()["completeness"]["source_gaps"] == 2
    assert "Lines lost" in agent.get("/").text
    assert agent.get("/v1/report?period=yesterday").json()["completeness"]["source_gaps"] == 0


@pytest.mark.parametrize(
    ("arguments", "heading"),
    [
        ((), "2 requests, 1 Mar 2026 12:00 to 12:31 UTC"),
        (("--period", "2026-03-01"), "2 requests in 31 min of 1 March 2026, 1 Mar 2026 12:00 to 12:31 UTC"),
        (("--period", "2026-03"), "2 requests in 31 min of March 2026, 1 Mar 2026 12:00 to 12:31 UTC"),
    ],
)
def test_the_heading_gives_the_dates_that_there_is_data_for(cli, arguments, heading):
    Path("app.log").write_text(line(NOON) + line(NOON + 30 * MINUTE))
    assert cli("report", "app.log", *arguments).out.splitlines()[0] == f"inference: {heading}"


def test_the_agents_incident_keeps_its_cause_and_advice_after_it_has_ended(stepped):
    agent = stepped(UP)
    for minute in range(50):
        oom = 30 if 20 <= minute < 25 else 0
        agent.append(lines(60 - oom, agent.now, 60) + lines(oom, agent.now, 60, status="oom"))
        agent.step(60)
    assert not agent.alerts(severity="page")
    found = agent.report()
    (incident,) = [each for each in found["incidents"] if each["kind"] == "burn"]
    assert (incident["started_at"], incident["bad_requests"]) == (rfc3339(NOON + 20 * MINUTE), 150)
    assert (incident["cause"], incident["severity"]) == ("memory_pressure", "page")
    (then,) = [
        i for i in agent.get(f"/v1/report?at={NOON + 23 * MINUTE}").json()["incidents"] if i["objective"]
    ]
    assert (then["started_at"], then["ended_at"]) == (incident["started_at"], None)
    modes = found["degraded"]["modes"]
    ends = [when(mode["ended_at"]) if mode["ended_at"] else agent.now + MINUTE for mode in modes]
    assert found["degraded"]["advised_seconds"] == max(ends) - when(modes[0]["started_at"]) > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--period", "novembre"], "--period novembre: this is not a period; write one such as 2026-11"),
        (["--period", "3000-01"], "starts later than now"),
        (["--period", "7d", "--from", "2026-01-01"], "not both"),
        (["--to", "2026-01-01"], "add --from"),
        (["--from", "2026-02-02", "--to", "2026-02-01"], "after --from"),
        (["--from", "03/01/2026"], "this is not a time"),
        (["--at", "noon"], "--at noon: this is not a time"),
        (["--period", "7d"], "no request has a usable time"),
    ],
)
def test_a_period_that_cannot_be_used_exits_2_with_the_fix(cli, arguments, words):
    Path("app.log").write_text(line())
    result = cli("report", "app.log", *arguments)
    assert (result.code, result.out) == (2, "")
    assert words in result.err
