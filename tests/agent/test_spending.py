"""Spend budgets in the running agent, and the backtest that must agree with it."""

from datetime import datetime

import pytest

from inferslo.cost.spend.budget import KIND
from tests.support.traffic import NOON, line, lines

MIDNIGHT = NOON + 12 * 3600
DAILY = "spend: [{name: daily, limit: $10, period: day, burn: off, forecast: off}]"
CHEAPER = """
spend: [{name: monthly, limit: $150, period: month, burn: 50}]
advice: {actions: [{action: smaller_model, model: mini}, cap_output_tokens]}
"""


def triggers(agent):
    return sorted(alert["trigger"] for alert in agent.alerts(kind=KIND))


def history(agent):
    return [alert.key.trigger for alert in agent.engine.ledger.alerts.since(0) if alert.key.kind == KIND]


def pay(agent, usd, seconds=10, **fields):
    agent.append(line(agent.now, cost_usd=usd, **fields))
    agent.step(seconds)


def spend(agent):
    return agent.report()["spend"][0]


def advice(agent):
    return agent.get("/v1/advice").json()["advice"]


def minute(agent, tenant, count, model="big"):
    """A minute of requests of several sizes, at $2.50 and $10 a million tokens, or a tenth for mini."""
    for index in range(count):
        inputs, outputs = 1000 + index * 37 % 900, 200 + index * 91 % 700
        usd = (inputs * 2.5 + outputs * 10) / (1e6 if model == "big" else 1e7)
        fields = {"tenant": tenant, "model": model, "degraded": model != "big" and tenant == "loop"}
        ts = agent.now + 60 * index / count
        agent.append(line(ts, input_tokens=inputs, output_tokens=outputs, cost_usd=usd, **fields))


def run(agent, minutes, loop=0, model="big"):
    for _ in range(minutes):
        minute(agent, "calm", 4)
        minute(agent, "frugal", 3, "mini")
        minute(agent, "loop", loop, model)
        agent.step(60)


def test_each_threshold_alerts_once_a_period_across_restarts(stepped):
    agent = stepped(DAILY, now=NOON - 11 * 3600)
    pay(agent, 4.99)
    assert triggers(agent) == []
    pay(agent, 0.01)
    assert (
        agent.alerts(kind=KIND)[0]["summary"] == "daily has spent $5, 50% of its $10 a day, with 23 h to go"
    )
    agent.restart()
    agent.step(10)
    assert triggers(agent) == ["50%"]
    agent.step(12 * 3600)
    agent.restart()
    pay(agent, 1)
    assert triggers(agent) == []
    pay(agent, 2)
    pay(agent, 2)
    agent.step(10 * 3600)
    assert triggers(agent) == ["100%"]
    agent.step(3600)
    assert triggers(agent) == []
    pay(agent, 6)
    assert history(agent) == ["50%", "80%", "100%", "50%"]


def test_an_alert_left_open_while_the_agent_was_down_starts_anew_in_the_next_period(stepped):
    agent = stepped(DAILY)
    pay(agent, 11)
    agent.now += 86_400
    agent.restart()
    pay(agent, 11)
    agent.step()
    assert (history(agent), triggers(agent)) == (["100%", "100%"], ["100%"])


def test_a_backlog_raises_nothing_for_old_periods_and_only_the_highest_threshold_of_this_one(stepped):
    agent = stepped(DAILY.replace(", burn: off", ""))
    agent.append(lines(500, NOON - 2 * 86_400, 600, cost_usd=1) + lines(90, NOON - 7200, 600, cost_usd=0.1))
    agent.step()
    assert history(agent) == ["80%"]


def test_a_new_limit_or_period_keeps_the_history(stepped):
    agent = stepped(DAILY, now=NOON + 86_400)
    agent.append(line(NOON, cost_usd=30))
    pay(agent, 12)
    assert (spend(agent)["spent"], spend(agent)["state"], triggers(agent)) == (12, "exceeded", ["100%"])
    agent.restart(DAILY.replace("$10", "$80").replace("day", "month").replace("daily", "renamed"))
    agent.step(10)
    assert (spend(agent)["spent"], triggers(agent)) == (42, ["50%"])


def test_groups_have_their_own_limit_and_other_routes_are_left_out(stepped):
    agent = stepped(
        "spend: [{name: t, limit: 1M tokens, period: week, match: {route: /c*}, group_by: tenant,"
        " thresholds: {100%: page}}]"
    )
    for tenant, route in (("a", "/chat"), ("a", "/code"), ("b", "/chat"), ("b", "/embed")):
        pay(agent, None, tenant=tenant, route=route, input_tokens=500_000, output_tokens=100_000)
    pay(agent, None, tenant="b")
    (alert,) = agent.alerts(kind=KIND)
    assert (alert["objective"], alert["group"], alert["severity"]) == ("t", {"tenant": "a"}, "page")
    groups = [(g["group"]["tenant"], g["spent"], g["uncounted_requests"]) for g in spend(agent)["groups"]]
    assert groups == [("a", 1_200_000, 0), ("b", 600_000, 1)]
    assert agent.metrics().sum("inferslo_spend_used", unit="tokens") == 1_800_000


def test_a_budget_that_can_price_nothing_says_so_and_is_not_zero(stepped):
    agent = stepped(DAILY)
    agent.append(lines(12, NOON - 60, 60, input_tokens=100, output_tokens=10))
    agent.step(10)
    assert "cannot count 12 of 12 requests" in agent.alerts(trigger="uncounted")[0]["summary"]
    assert [spend(agent)[key] for key in ("state", "spent", "uncounted_requests")] == ["no_data", None, 12]
    assert agent.metrics().sum("inferslo_spend_used") is None
    agent.append(lines(40, agent.now, cost_usd=0.01))
    agent.step(10)
    assert triggers(agent) == []


def test_hardware_counts_by_the_hour_only_where_the_budget_covers_it(stepped):
    agent = stepped(
        """
        cost: {hardware: [{name: l4, usd_per_hour: 1, match: {model: llama}}]}
        spend:
          - {name: all, limit: $10, period: day}
          - {name: models, limit: $10, period: day, group_by: model}
          - {name: chat, limit: $10, period: day, match: {route: /chat}}
        """
    )
    pay(agent, None, model="llama")
    pay(agent, 0.5, 6 * 3600 - 10, model="api")
    agent.step(0)
    whole, models, chat = agent.report()["spend"]
    assert (whole["spent"], whole["uncounted_requests"]) == (pytest.approx(6.5, abs=0.01), 0)
    assert (whole["forecast"], whole["state"]) == (pytest.approx(13, abs=0.01), "at_risk")
    assert [group["spent"] for group in models["groups"]] == pytest.approx([6, 0.5], abs=0.01)
    assert (chat["spent"], chat["uncounted_requests"]) == (0.5, 1)
    assert agent.alerts(objective="all", trigger="forecast")


def test_a_runaway_pages_with_its_spender_and_the_backtest_agrees(stepped, cli):
    agent = stepped(CHEAPER)
    run(agent, 15)
    run(agent, 6, loop=100)
    (page,) = agent.alerts(kind=KIND)
    assert (page["trigger"], page["severity"], page["details"]["cause"]) == ("burn", "page", "spend")
    assert page["details"]["diagnosis"].startswith("Requests with tenant=loop are spending $")
    assert "smaller_model (model mini) for tenant=loop: saves about 90%" in page["details"]["advice"]
    run(agent, 25)
    assert (agent.alerts(kind=KIND), advice(agent)) == ([], [])

    past = cli("backtest", agent.log, "--config", "inferslo.yaml", "--format", "json").json()
    (live,) = (alert.as_json() for alert in agent.engine.ledger.alerts.since(0) if alert.key.kind == KIND)
    (replayed,) = past["alerts"]
    for key in ("objective", "trigger", "severity", "started_at", "ended_at"):
        assert replayed[key] == live[key]
    (given,) = past["advice"]
    (lifted,) = agent.get("/v1/advice?lifted=true").json()["lifted"]
    for key in ("action", "cause", "scope", "started_at"):
        assert given[key] == lifted[key]
    ends = [datetime.fromisoformat(each["ended_at"]).timestamp() for each in (given, lifted)]
    assert abs(ends[0] - ends[1]) <= 90


def test_advice_that_hides_a_runaway_stays_until_the_loop_stops(stepped):
    agent = stepped(CHEAPER)
    run(agent, 10)
    run(agent, 6, loop=100)
    run(agent, 3, loop=80, model="mini")
    agent.restart()
    run(agent, 25, loop=80, model="mini")
    assert triggers(agent) == []
    assert [(each["action"], each["scope"]) for each in advice(agent)] == [
        ("smaller_model", {"tenant": "loop"})
    ]
    run(agent, 5)
    assert advice(agent) == []


@pytest.mark.parametrize(
    ("reply_tokens", "action", "saved"), [(1000, "cap_output_tokens", 0.372), (300, None, None)]
)
def test_a_spent_token_budget_gets_a_cap_if_that_saves_enough_until_the_period_ends(
    stepped, reply_tokens, action, saved
):
    agent = stepped("spend: [{name: t, limit: 30k tokens, period: day}]", now=MIDNIGHT - 600)
    agent.append(lines(30, agent.now, 60, input_tokens=1000, output_tokens=reply_tokens))
    agent.step(60)
    agent.step(500)
    (given,) = advice(agent)
    assert (given["action"], given["cause"], given["scope"]) == (action, "spend", {})
    assert (given["estimate"] or {}).get("saved_share") == pytest.approx(saved)
    for _ in range(6):
        agent.step(50)
    assert advice(agent) == []


def test_the_fleets_alert_makes_a_replica_advise_though_its_own_share_is_small(stepped):
    agent = stepped(CHEAPER)
    run(agent, 10)
    run(agent, 4, loop=15)
    labels = {"alertname": "InfersloSpend", "objective": "monthly", "trigger": "burn", "severity": "page"}
    assert agent.http.post("/v1/webhook", json={"alerts": [{"labels": labels}]}).json()["ignored"] == 1
    agent.http.post("/v1/webhook", json={"alerts": [{"labels": labels | {"slo_service": "inference"}}]})
    assert triggers(agent) == []
    assert [(each["cause"], each["scope"]) for each in advice(agent)] == [("spend", {"tenant": "loop"})]


def test_two_tickets_of_one_budget_are_told_apart(stepped):
    agent = stepped(DAILY)
    agent.append(lines(12, NOON))
    pay(agent, 6)
    keys = [key for key in agent.engine.monitor.open if key.kind == KIND]
    assert {agent.engine.announcer.labels(key)["trigger"] for key in keys} == {"50%", "uncounted"}
    firing = agent.metrics().find("inferslo_alert_firing", kind=KIND)
    assert {sample.labels.get("trigger") for sample in firing} == {"50%", "uncounted"}


def test_no_mode_is_advised_where_only_hardware_is_paid_for_and_the_backtest_agrees(stepped, cli):
    agent = stepped(
        """
        cost: {hardware: [{name: gpu, usd_per_hour: 60}]}
        spend: [{name: b, limit: $3, period: day, forecast: off}]
        """
    )
    for _ in range(5):
        agent.append(lines(20, agent.now, 60, input_tokens=100, output_tokens=2000))
        agent.step(60)
    (given,) = advice(agent)
    assert given["action"] is None
    assert "is going on hardware" in given["reason"]
    past = cli("backtest", agent.log, "--config", "inferslo.yaml", "--format", "json").json()
    assert [alert["trigger"] for alert in past["alerts"]] == history(agent) == ["50%", "100%"]
    stored = cli("report", "--state", "state", "--at", "2026-03-01T12:05:00Z", "--format", "json").json()
    assert (stored["spend"][0]["spent"], stored["spend"][0]["exhausted_at"]) == (5, "2026-03-01T12:03:00Z")


def test_a_few_metered_requests_beside_dear_hardware_bring_no_degraded_mode(stepped):
    agent = stepped(DAILY + "\ncost: {hardware: [{name: l4, usd_per_hour: 60}]}")
    run(agent, 15)
    (only,) = advice(agent)

    assert triggers(agent) == ["100%"]
    assert only["action"] is None
    assert only["reason"].startswith(
        "daily is going on hardware, at $60 an hour whatever it serves; requests"
    )
    assert only["reason"].endswith("Only a higher limit or less hardware would help.")


def test_requests_without_the_grouping_label_are_named_as_such(stepped):
    agent = stepped("spend: [{name: daily, limit: $10, period: day, group_by: [tenant]}]")
    pay(agent, 6)
    assert agent.alerts(kind=KIND)[0]["summary"].startswith("daily (no tenant) has spent $6")
