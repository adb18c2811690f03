import json

import httpx
import pytest

from inferslo import runbooks
from inferslo.agent.parts.notifying import Notifiers
from tests.support.traffic import NOON, line, lines

CONFIG = """
service: chat
alerting: {alertmanager: "http://user:hunter2@127.0.0.1:9093/am/", labels: {team: ml}}
objectives: [{name: up, kind: availability, target: 99.9%%, group_by: model, alerts: %s}]
"""
POLICIES = pytest.mark.parametrize("policy", ["auto", "workbook"])


def serve(agent, minutes, **fields):
    for _ in range(minutes):
        agent.append(lines(100, agent.now, 60, **fields))
        agent.step(60)


def sent(agent, status=200):
    """Have the agent deliver to a stand-in, and return the alerts that it posted."""
    bodies = []

    def receive(request):
        assert request.url.path == "/am/api/v2/alerts"
        bodies.extend(json.loads(request.content))
        return httpx.Response(status, stream=httpx.ByteStream(b""))

    (courier,) = agent.feature(Notifiers).couriers.values()
    courier._client, courier._not_before = httpx.Client(transport=httpx.MockTransport(receive)), 0
    courier.step()
    return [body for body in bodies if body["labels"]["severity"] == "page"]


@POLICIES
def test_a_page_survives_a_restart_without_a_gap_or_a_repeat(stepped, policy):
    agent = stepped(CONFIG % policy)
    serve(agent, 5)
    assert sent(agent) == []
    serve(agent, 2, status=500)
    (page,) = sent(agent)
    assert (
        page["labels"].items()
        >= {"alertname": "InfersloBurn", "service": "chat", "model": "m", "team": "ml"}.items()
    )
    assert "200 of" in page["annotations"]["summary"]
    assert "First action" in agent.get(httpx.URL(page["annotations"]["runbook_url"]).path).text

    agent.close()
    agent.append(lines(30_000, agent.now, 600, status=500))
    agent.now += 600
    agent.restart()
    agent.step()
    (again,) = sent(agent)
    assert (again["labels"], again["startsAt"]) == (page["labels"], page["startsAt"])

    while agent.alerts(severity="page"):
        serve(agent, 1)
    agent.restart()
    (resolved,) = sent(agent)
    assert resolved["startsAt"] == page["startsAt"]
    assert resolved["endsAt"] == agent.get("/v1/alerts").json()["resolved"][0]["ended_at"]
    serve(agent, 6)
    assert sent(agent) == []


@POLICIES
@pytest.mark.parametrize("minutes_over", [3, 10, 120])
def test_catching_up_never_pages_for_an_incident_that_is_over(stepped, policy, minutes_over):
    agent = stepped(CONFIG % policy)
    ended = NOON - minutes_over * 60
    agent.append(lines(20_000, ended - 600, 600, status=500) + lines(100 * minutes_over, ended, NOON - ended))
    while agent.parts.loop.step() == 0:
        agent.now += 1
    serve(agent, 3)
    assert [a for a in agent.engine.alerts_since(0) if a.key.severity == "page"] == []
    assert agent.report()["objectives"][0]["state"] == "missed"


@POLICIES
def test_an_incident_that_is_still_going_pages_as_soon_as_it_is_read(stepped, policy):
    agent = stepped(CONFIG % policy)
    agent.append(lines(2000, NOON - 1200, 1200, status=500))
    agent.step()
    assert len(agent.alerts(kind="burn", severity="page")) == 1


def test_a_short_run_of_traffic_that_stops_is_a_ticket_until_requests_return(stepped):
    agent = stepped()
    serve(agent, 10)
    agent.step(12 * 60)
    assert [(alert["kind"], alert["severity"]) for alert in agent.alerts()] == [("no_data", "ticket")]
    serve(agent, 1)
    assert agent.alerts() == []


def test_a_failed_delivery_is_counted_and_logged_once_without_credentials(stepped, caplog):
    agent = stepped(CONFIG % "auto")
    serve(agent, 1, status=500)
    sent(agent, 503), sent(agent, 503), sent(agent)
    metrics = agent.metrics()
    assert [metrics.sum("inferslo_notifications_total", result=r) for r in ("failed", "sent")] == [2, 1]
    assert caplog.text.count("cannot notify") == 1
    assert "hunter2" not in caplog.text + metrics.text


@pytest.mark.parametrize("kind", runbooks.kinds())
def test_every_runbook_is_served(stepped, kind):
    assert "<strong>First action:</strong>" in stepped().get(f"/runbooks/{kind}").text


def pages_after_catching_up(agent):
    while agent.parts.loop.step() == 0:
        agent.now += 1
    agent.step()
    return [alert for alert in agent.engine.alerts_since(0) if alert.key.severity == "page"]


def test_one_logs_failures_do_not_page_while_anothers_successes_are_unread(stepped, tmp_path):
    (tmp_path / "a.log").write_text(lines(40_000, NOON - 3600, 3600))
    (tmp_path / "b.log").write_text(lines(6, NOON - 30, 30, status=500))
    assert pages_after_catching_up(stepped("sources: ['*.log']")) == []


@pytest.mark.parametrize("ts", [None, NOON + 7200])
@pytest.mark.parametrize("still_failing", [False, True])
def test_a_backlog_without_usable_times_pages_only_for_its_last_lines(stepped, ts, still_failing):
    agent = stepped()
    good, bad = line(ts) * 15_000, line(ts, status=500) * 600
    agent.append(good + bad if still_failing else bad + good)
    assert len(pages_after_catching_up(agent)) == still_failing
    assert agent.report()["objectives"][0]["total"] == 15_600


def test_requests_that_keep_arriving_too_late_to_page_are_a_ticket(stepped):
    agent = stepped()
    for minute in range(5):
        assert len(agent.alerts(kind="late_lines")) == (minute > 3)
        # Too much at once to be taken for a live writer with a slow clock.
        agent.append(lines(100, agent.now - 370 - 2970, 3000))
        agent.step(60)
    agent.restart()
    agent.step()
    assert "7.2 min after they end" in agent.alerts(kind="late_lines")[0]["summary"]
    serve(agent, 1)
    assert agent.alerts() == []


def test_traffic_that_takes_two_rounds_after_each_pause_is_no_backlog(stepped, monkeypatch):
    monkeypatch.setattr("inferslo.collector.tail.follower.BLOCK", 200)
    agent = stepped()
    for _ in range(5):
        agent.append(lines(30, agent.now, status="error"))
        agent.now += 1
        while agent.parts.loop.step() == 0:
            pass
    assert [alert["objective"] for alert in agent.alerts(severity="page")] == ["availability"]
