"""Advice in the running agent, on traffic from the simulator."""

import html
from datetime import datetime

import pytest

from inferslo.agent.parts.advising.part import Advising
from inferslo.cli.demo.simulation import Incident, Simulation, Sizes, Traffic, request_lines
from inferslo.slo.alerts import AlertKey
from tests.support.traffic import NOON, line, lines

CONFIG = "objectives: [{name: fast, kind: latency, target: 95%, limits: {latency: 8s}}]\n"
ONSET, END = NOON + 1200, NOON + 1800


class Scene:
    def __init__(self, stepped, config=CONFIG):
        self.agent = stepped(config)
        surge = Incident("queueing", ONSET, END, strength=5)
        self.simulation = Simulation([Traffic(1.5, Sizes(output_tokens=150))], incidents=[surge], start=NOON)

    def run(self, until, done=lambda: False, step=10):
        while self.agent.now < until and not done():
            self.agent.append(b"".join(request_lines(self.simulation.run_until(self.agent.now + step))))
            self.agent.step(step)

    def advice(self):
        return advice(self.agent)


def advice(agent):
    return agent.get("/v1/advice").json()["advice"]


def test_advice_comes_first_the_page_carries_the_cause_and_both_end(stepped, cli):
    scene = Scene(stepped)
    agent = scene.agent
    scene.run(ONSET, scene.advice, step=60)
    assert (agent.now, agent.get("/v1/advice").json()) == (
        ONSET,
        {"advice": [], "diagnosis": [], "overrides": []},
    )

    scene.run(ONSET + 120, scene.advice)
    first = scene.advice()[0]
    assert (first["cause"], first["ended_at"], agent.alerts(severity="page")) == ("queueing", None, [])
    assert agent.alerts(kind="advice")[0]["group"]["action"] == first["action"]
    assert agent.metrics().sum("inferslo_advice_active", action=first["action"], cause="queueing") == 1

    scene.run(END, lambda: agent.alerts(severity="page"))
    details = agent.alerts(severity="page")[0]["details"]
    assert (details["cause"], details["example_requests"][:4]) == ("queueing", "req-")
    assert details["diagnosis"] in html.unescape(agent.get("/").text)

    before = [(one["action"], one["started_at"]) for one in scene.advice()]
    agent.restart()
    scene.run(agent.now + 30)
    assert [(one["action"], one["started_at"]) for one in scene.advice()] == before

    scene.run(END + 1500, lambda: not scene.advice(), step=30)
    assert END < agent.now < END + 1500
    lifted = agent.get("/v1/advice?lifted=true").json()["lifted"]
    assert [one["action"] for one in lifted].count(first["action"]) == 1

    backtest = cli("backtest", agent.log, "--config", "inferslo.yaml", "--format", "json").json()
    assert (backtest["advice"][0]["action"], backtest["advice"][0]["cause"]) == (first["action"], "queueing")
    # A backtest evaluates alerts, which prompt a look, on whole minutes only.
    starts = [datetime.fromisoformat(one["started_at"]).timestamp() for one in (first, backtest["advice"][0])]
    assert 0 <= starts[1] - starts[0] < 60
    assert backtest["alerts"][0]["details"]["cause"] == "queueing"
    assert f"advice  {first['action']}" in cli("backtest", agent.log, "--config", "inferslo.yaml").out


def test_an_old_incident_in_a_backlog_raises_no_advice(stepped):
    scene = Scene(stepped)
    scene.agent.append(b"".join(request_lines(scene.simulation.run_until(END + 1200))))
    scene.agent.step(END + 1200 - NOON)
    assert scene.agent.get("/v1/advice?lifted=true").json()["lifted"] == scene.advice() == []


def test_requests_served_degraded_are_counted_and_reported(stepped):
    agent = stepped()
    agent.append(lines(9, NOON) + line(NOON, degraded=True))
    agent.step()
    assert agent.metrics().sum("inferslo_degraded_requests_total") == agent.report()["degraded_requests"] == 1
    assert "1 request (10%) served degraded" in agent.get("/").text


def order(agent, verb, **body):
    return agent.http.post(f"/v1/advice/{verb}", json=body)


def test_an_operator_forces_and_vetoes_for_a_time(stepped):
    agent = stepped()
    cap = {
        "action": "cap_output_tokens",
        "scope": {"route": "/chat"},
        "parameters": {"max_output_tokens": 64},
    }
    assert order(agent, "force", **cap, duration="5m").is_success
    agent.restart()
    agent.step(290)
    assert advice(agent)[0].items() >= {**cap, "forced": True}.items()
    agent.step(20)
    assert advice(agent) == []

    order(agent, "force", **cap, duration="5m")
    assert order(agent, "veto", duration="1h").json()["advice"] == []
    assert order(agent, "release").json()["overrides"] == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"action": "cap_tokens", "duration": "5m"}, "did you mean cap_output_tokens?"),
        ({"action": "cap_output_tokens"}, "duration is missing"),
        ({"action": "cap_output_tokens", "duration": 5}, "has no unit"),
        ({"action": "cap_output_tokens", "duration": "30d"}, "7d at most"),
        ({"action": "fail_over", "duration": "5m", "parameters": {"fallback": "elsewhere"}}, "fallback"),
    ],
)
def test_a_faulty_order_is_refused_with_its_fix(stepped, body, words):
    reply = order(stepped(), "force", **body)
    assert (reply.status_code, words in reply.json()["detail"]) == (400, True)


def notify(agent, status="firing", **labels):
    """Grafana's payload, which is Alertmanager's with more fields."""
    alert = {
        "status": status,
        "labels": {"alertname": "Slow", **labels},
        "values": {"A": 2.5},
        "valueString": "",
    }
    return agent.http.post(
        "/v1/webhook", json={"receiver": "x", "orgId": 1, "status": status, "alerts": [alert]}
    )


def test_an_outside_alert_raises_advice_until_it_resolves(stepped):
    agent = stepped()
    assert notify(agent, inferslo_cause="provider_errors", provider="acme").json() == {
        "accepted": 1,
        "ignored": 0,
    }
    agent.restart()
    agent.step(600)
    (one,) = advice(agent)
    assert (one["action"], one["cause"], one["scope"]) == (
        "fail_over",
        "provider_errors",
        {"provider": "acme"},
    )
    assert agent.alerts(kind="advice") == []  # No fallback is configured.
    notify(agent, "resolved", inferslo_cause="provider_errors", provider="acme")
    for _ in range(10):
        agent.step(60)
    assert advice(agent) == []


def test_an_alert_that_names_an_action_yields_to_a_veto_and_lapses(stepped):
    agent = stepped()
    notify(agent, inferslo_action="disable_streaming")
    assert [one["action"] for one in advice(agent)] == ["disable_streaming"]
    order(agent, "veto", action="disable_streaming", duration="10m")
    notify(agent, inferslo_action="disable_streaming")
    notify(agent, "resolved", inferslo_action="disable_streaming")
    notify(agent, inferslo_action="disable_streaming")
    assert advice(agent) == []
    agent.step(601)
    notify(agent, inferslo_action="disable_streaming")
    assert advice(agent)
    agent.step(3601)
    assert advice(agent) == []


def test_an_alert_without_a_cause_is_reported_as_unknown(stepped):
    agent = stepped()
    notify(agent)
    assert [(one["action"], one["cause"]) for one in advice(agent)] == [(None, "unknown")]


@pytest.mark.parametrize(
    "labels",
    [
        {"alertname": "InfersloAdvice"},
        {"alertname": "DatasourceNoData", "inferslo_action": "disable_streaming"},
        {"alertname": "InfersloBurn", "service": "another"},
        {"slo_service": "another"},
    ],
)
def test_alerts_that_are_not_about_this_services_requests_are_ignored(stepped, labels):
    agent = stepped()
    assert (notify(agent, **labels).json()["ignored"], advice(agent)) == (1, [])


def test_a_faulty_notification_is_refused(stepped):
    agent = stepped()
    assert agent.http.post("/v1/webhook", content="[]").status_code == 400
    assert "did you mean queueing?" in notify(agent, inferslo_cause="queuing").json()["detail"]


def test_an_alert_neither_changes_nor_ends_what_an_operator_forced(stepped):
    agent = stepped()
    order(agent, "force", action="cap_output_tokens", parameters={"max_output_tokens": 64}, duration="3h")
    forced = advice(agent)
    for status in ("firing", "resolved"):
        notify(agent, status, inferslo_action="cap_output_tokens")
        assert advice(agent) == forced


def test_an_alert_that_resolves_ends_its_action_in_its_own_scope(stepped):
    agent = stepped()
    for route in ("/chat", "/search"):
        notify(agent, inferslo_action="disable_streaming", route=route)
        agent.step(30)
    search = advice(agent)[1]
    notify(agent, "resolved", inferslo_action="disable_streaming", route="/chat")
    agent.step(10)
    assert advice(agent) == [search]
    notify(agent, "resolved", inferslo_action="disable_streaming", route="/search")
    assert advice(agent) == []


def test_reading_an_alerts_details_runs_no_diagnosis(stepped, monkeypatch):
    agent = stepped(CONFIG)
    advising, key, runs = agent.feature(Advising), AlertKey("burn", "page", "fast"), []
    monkeypatch.setattr(advising.advisor, "look", lambda now, alerts, outside: runs.append(alerts) or [])
    assert (advising.details(key), runs) == ({}, [])
    advising.on_conditions([key], agent.now)
    assert runs == [{key}]
