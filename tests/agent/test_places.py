"""When there are more routes or tenants than places, the places go to what is failing, active and busy."""

import pytest

from inferslo.ledger import series
from inferslo.ledger.places import FORMER_PER_PLACE
from inferslo.units import DAY, HOUR
from tests.support.traffic import NOON, line, lines

PLACES = 5
LIMITS = f"limits: {{combinations: {PLACES}, histogram_combinations: 2}}\n"
BY_TENANT = "objectives: [{name: each, kind: availability, target: 99.9%, group_by: [tenant]}]\n"
BY_ROUTE = BY_TENANT.replace("tenant", "route")
SPEND = "spend: [{name: each, limit: $100, period: month, group_by: [tenant]}]\n"


def tenants(prefix, count, ts, requests=1, **fields):
    return "".join(line(ts, tenant=f"{prefix}{n}", **fields) * requests for n in range(count))


def push(agent, text, seconds=1):
    agent.http.post("/v1/requests", content=text).raise_for_status()
    agent.step(seconds)


def groups(report):
    return {group["group"]["tenant"]: group["total"] for group in report["objectives"][0]["groups"]}


def paged(agent):
    return [alert["group"] for alert in agent.alerts(kind="burn", severity="page")]


@pytest.mark.parametrize("at_once", [60, 1])
def test_a_new_route_that_fails_pages_under_its_own_name_among_busier_ones(stepped, at_once):
    agent = stepped(BY_ROUTE)
    agent.append("".join(line(NOON - HOUR + n / 2, route=f"/task{n % 600}x") for n in range(7200)))
    agent.step()
    for _ in range(60 // at_once):
        agent.append(line(agent.now, route="/v1/embeddings", status=500) * at_once)
        agent.step()
    assert paged(agent) == [{"route": "/v1/embeddings"}]
    assert "/v1/embeddings" in [route["route"] for route in agent.report()["routes"]]
    assert agent.metrics().sum("inferslo_requests_total") == 7260


def test_a_small_tenant_that_starts_to_fail_is_not_diluted_by_the_rest_of_other(stepped):
    agent = stepped(LIMITS + BY_TENANT)
    for minute in range(12):
        small = line(agent.now, tenant="small", status=500 if minute > 1 else 200) * 2
        push(agent, tenants("big", 40, agent.now, 50) + small, 60)
    assert paged(agent) == [{"tenant": "small"}]


def test_an_outage_that_is_spread_thinly_over_other_pages(stepped):
    agent = stepped(LIMITS + BY_TENANT)
    push(agent, tenants("big", PLACES, NOON, 100))
    push(agent, tenants("small", 100, NOON, status=500))
    assert paged(agent) == [{"tenant": "other"}]


def test_a_busy_newcomer_takes_a_place_and_equals_do_not(stepped):
    agent = stepped(LIMITS + BY_TENANT)
    for _ in range(10):
        push(agent, tenants("t", 2 * PLACES, agent.now, 5), 60)
    assert groups(agent.report()) == {f"t{n}": 50 for n in range(PLACES)} | {"other": 50 * PLACES}
    for _ in range(4):
        push(agent, line(agent.now, tenant="busy") * 100)
    assert groups(agent.report())["busy"] == 300


@pytest.mark.parametrize("restart", [False, True])
def test_tenants_gone_for_weeks_give_way_and_keep_their_history(stepped, restart):
    agent = stepped(LIMITS + BY_TENANT + SPEND)
    push(agent, tenants("old", PLACES, NOON, 50, cost_usd=1), 20 * DAY)
    if restart:
        agent.restart()
    push(agent, tenants("new", PLACES, agent.now, cost_usd=30), 10)
    report = agent.report()
    spent = {f"old{n}": 50 for n in range(PLACES)} | {f"new{n}": 30 for n in range(PLACES)}
    assert groups(report).keys() == spent.keys()
    assert {one["group"]["tenant"]: one["spent"] for one in report["spend"][0]["groups"]} == spent
    assert {one["name"]: one["usd"] for one in report["cost"]["by_tenant"]} == spent
    assert not [alert for alert in agent.alerts() if alert["group"] == {"tenant": "other"}]


def test_a_report_names_those_who_took_turns_in_one_file(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(LIMITS + BY_TENANT)
    (tmp_path / "log").write_text("".join(tenants(f"g{n}t", PLACES, NOON + n * 9 * DAY) for n in range(3)))
    assert len(groups(cli("report", "log", "--config", "c.yaml", "--format", "json").json())) == 3 * PLACES


def test_other_is_no_tenant_to_a_spend_budget_but_a_big_spender_in_it_is(stepped, cli):
    agent = stepped(LIMITS + SPEND)
    for _ in range(10):
        push(agent, tenants("t", 100, agent.now, cost_usd=0.2), 60)
    (budget,) = agent.report()["spend"]
    other = budget["groups"][-1]
    assert (other["group"], other["spent"], other["state"]) == ({"tenant": "other"}, 190, "unmeasurable")
    assert (budget["spent"], other["budget_remaining"], other["exhausted_at"]) == (200, None, None)
    assert not [alert for alert in agent.alerts() if alert["group"] == {"tenant": "other"}]
    assert "many groups, not judged" in agent.get("/").text

    push(agent, line(agent.now, tenant="t99", cost_usd=150), 10)
    assert {"tenant": "t99"} in [alert["group"] for alert in agent.alerts(trigger="100%")]


def test_histograms_go_to_the_busiest_routes(stepped):
    agent = stepped(LIMITS)
    push(agent, line(NOON, route="/a") + line(NOON, route="/b") * 2)
    push(agent, lines(100, NOON, route="/busy"))
    counts = agent.metrics().find("inferslo_latency_seconds_count")
    assert {one.labels["route"]: one.value for one in counts} == {"/b": 2, "/busy": 100}


@pytest.mark.parametrize("reuse_from", [series._REUSE_FROM, 1500], ids=["", "numbers used again"])
def test_endless_change_keeps_totals_exact_and_everything_bounded(stepped, monkeypatch, reuse_from):
    monkeypatch.setattr(series, "_REUSE_FROM", reuse_from)
    agent, counters = stepped(LIMITS + BY_TENANT + SPEND), {}
    for turn in range(30):
        fields = ({"tenant": f"t{turn}x{n}", "route": f"/r{turn}x{n}"} for n in range(PLACES))
        push(agent, "".join(line(agent.now, cost_usd=0.5, **one) for one in fields), 8 * DAY)
        if turn == 20:
            agent.restart()
        if turn % 5 == 0:
            found = agent.metrics().find("inferslo_requests_total", outcome="ok")
            before, counters = counters, {one.labels["route"]: one.value for one in found}
            assert len(counters) <= 2 * PLACES and all(counters[r] >= before.get(r, 0) for r in counters)

    report, most = agent.get("/v1/report?from=2026-03-01").json(), (FORMER_PER_PLACE + 2) * PLACES + 1
    named = groups(report)
    assert sum(named.values()) == 150 and len(named) <= most and named["t29x0"] == 1
    assert sum(route["requests"] for route in report["routes"]) == 150 and len(report["routes"]) <= most
    for shares in (report["cost"]["by_tenant"], report["cost"]["by_route"]):
        assert sum(one["usd"] for one in shares) == report["cost"]["usd"] == 75
    agent.restart()
    grouped = {one.labels["group"] for one in agent.metrics().samples if "group" in one.labels}
    assert "tenant=t29x0" in grouped and len(grouped) <= 2 * PLACES + 1
