"""What the rules count and raise as pods come and go, under real promtool."""

import json

import pytest
import yaml

from inferslo.catalogue.objectives import FIRING, MAINTENANCE, PERIOD_END
from inferslo.catalogue.self_health import STARTED
from inferslo.exporters import recorded
from inferslo.fleet.rules.build import rule_groups
from tests.support.needs import ROOT
from tests.support.prometheus import promtool
from tests.support.rules import Bench

ONE = "objectives: [{name: availability, kind: availability, target: 99%%, %s}]"
LONG_AGO = -10_000


def expect_budget(bench, minute, bad, total, group=""):
    series = f'{{objective="availability", group="{group}"}}'
    bench.expect(minute, recorded.BUDGET_BAD + series, bad)
    bench.expect(minute, recorded.BUDGET_JUDGED + series, total)
    bench.expect(minute, recorded.REMAINING + series, 1 - bad / (0.01 * total))


def test_counts_are_exact_whatever_happens_to_the_pods(tmp_path):
    bench = Bench(tmp_path, ONE % "group_by: route")

    def group(name):
        return {"group": f"route={name}"}

    bench.agent("busy", 21).count(0, 1000, **group("uneven"))
    bench.agent("quiet", 21).count(1, 2, **group("uneven"))
    # Restarted without its state, and already past its old count when it is next scraped.
    bench.agent("reset", 5).count(1, 10, **group("reset"))
    bench.agent("reset", 15, 6, state="fresh").count(0, 10, first=(7, 90), **group("reset"))
    # Back under another name with its old counters, having counted more meanwhile.
    bench.agent("before", 5, state="disk").count(1, 10, **group("moved"))
    bench.agent("after", 8, 13, state="disk", born=0).count(0, 10, first=(6, 100), **group("moved"))
    for instance in ("by-pod", "by-service"):
        bench.agent(instance, 21, state="one").count(1, 10, **group("twice"))
    bench.agent("gap", 21, away=range(3, 6)).count(1, 10, **group("gap"))
    old = bench.agent("old", 21, born=LONG_AGO).count(0, 10, first=(500, 9000), **group("history"))
    old.count(0, 10, first=(3, 5), after=10, **group("new"))
    bench.agent("labelled", 21).count(1, 10, group="canary", exported_group="route=a|b")
    bench.agent("reader", 15, 6).count(0, 0, first=(40, 50), late="true", **group("backlog"))

    expected = {
        "uneven": (20, 20_040),
        "reset": (4 + 7, 40 + 90 + 140),
        "moved": (6, 170),
        "twice": (20, 200),
        "gap": (20, 200),
        "history": (0, 200),
        "new": (3, 105),
        "a|b": (20, 200),
        "backlog": (40, 50),
    }
    for name, counts in expected.items():
        expect_budget(bench, 20, *counts, f"route={name}")
    expect_budget(bench, 20, *map(sum, zip(*expected.values(), strict=True)))
    # Burn windows have what was seen promptly: not a backlog, nor what piled up in a long gap.
    for name, bad in {"reset": 11, "gap": 20, "new": 3, "moved": 4, "backlog": None}.items():
        bench.expect(20, f'{recorded.BAD}{{group="route={name}", window="1h"}}', bad)
    bench.run()


def test_a_departing_pods_last_scrape_is_counted(tmp_path):
    """Each pod is scraped for the last time, and then removed, between two evaluations."""
    bench = Bench(tmp_path, ONE % "", lambda config: rule_groups(config)[:2])
    bench.agent("scaled-down", 4).count([1, 1, 2], [1500, 1590, 41])
    bench.agent("short-lived", 1, 5, born=0).count([], [], first=(1, 9))
    bench.test["interval"] = "25s"
    expect_budget(bench, 10, 5, 3131 + 9)
    bench.run()


def test_idleness_leaves_no_nan_and_keeps_the_budget_under_sloths_names_too(tmp_path):
    bench = Bench(tmp_path, "service: chat\n" + ONE % "alerts: workbook")
    bench.agent("a", 15).count([1] + [0] * 13, [400] + [0] * 13)
    expect_budget(bench, 14, 1, 400)
    bench.expect(14, f'{recorded.BURN_RATE}{{window="5m"}}', None)
    everything = 'label_replace({__name__=~".*:.*"}, "name", "$1", "__name__", "(.*)")'
    bench.expect(14, f"count({everything} unless abs({everything}) < Inf)", None)
    sloth = '{sloth_id="chat-availability", sloth_service="chat", sloth_slo="availability"%s}'
    for name, labels, value in (
        ("slo:sli_error:ratio_rate5m", "", None),
        ("slo:sli_error:ratio_rate1h", ', sloth_window="1h"', 0.0025),
        ("slo:sli_error:ratio_rate30d", ', sloth_window="30d"', 0.0025),
        ("slo:objective:ratio", "", 0.99),
        ("slo:error_budget:ratio", "", 0.01),
        ("slo:time_period:days", "", 30),
        ("slo:period_burn_rate:ratio", "", 0.25),
        ("slo:period_error_budget_remaining:ratio", "", 0.75),
        ("sloth_slo_info", ', sloth_objective="99"', 1),
    ):
        bench.expect(14, name + sloth % labels, value)
    bench.expect(3, "slo:current_burn_rate:ratio" + sloth % "", 0.25)
    bench.run()


@pytest.mark.parametrize("chart", [False, True])
def test_a_calendar_budget_starts_afresh_when_the_agents_say_and_outlives_them(tmp_path, chart):
    bench = Bench(tmp_path, ONE % "window: month", chart=chart)
    agent = bench.agent("a", 9).export_policy().count([5] * 4 + [1] * 4, 100)
    agent.gauge(PERIOD_END, [270] * 5, objective="availability", period="first")
    agent.gauge(PERIOD_END, [None] * 5 + [10**6] * 4, objective="availability", period="second")
    expect_budget(bench, 4, 20, 400)
    expect_budget(bench, 16, 4, 400)
    bench.run()


def test_no_alert_starts_in_maintenance(tmp_path):
    bench = Bench(tmp_path, ONE % "")
    bench.agent("a", 5).count(100, 100).gauge(MAINTENANCE, [1, 1, 1, 0, 0], objective="availability")
    bench.expect_alerts(2, 0)
    bench.expect_alerts(3, 1)
    bench.run()


def test_an_unreachable_agent_is_a_ticket_but_a_scale_down_is_not(tmp_path):
    bench = Bench(tmp_path)
    bench.agent("stays", 15)
    bench.agent("scaled-down", 3)
    bench.agent("restarts", 15, away=range(3, 6))
    bench.agent("crashed", 15, away=range(4, 15))
    bench.expect_alerts(8, 0)
    bench.expect_alerts(14, 1)
    bench.expect_alerts(14, 1, alertname="InfersloAgentGone", instance="crashed", severity="ticket")
    bench.expect_alerts(21, 1)
    bench.expect_alerts(21, 1, alertname="InfersloAgentGone", extent="all", severity="ticket")
    bench.run()


def test_a_fleet_that_is_gone_is_forgotten_after_a_day(tmp_path):
    bench = Bench(tmp_path, "alerting: {no_data: {severity: page}}", lambda config: rule_groups(config)[-1:])
    bench.groups[0]["rules"] = [r for r in bench.groups[0]["rules"] if r.get("alert") == "InfersloAgentGone"]
    bench.agent("a", 3)
    bench.expect_alerts(1440, 1, severity="page")
    bench.expect_alerts(1444, 0)
    bench.run()


def test_the_agents_own_alerts_are_relayed_and_no_data_needs_them_all(tmp_path):
    bench = Bench(tmp_path, "", lambda config: rule_groups(config)[-1:])
    a, b = bench.agent("a", 14, away=[3]), bench.agent("b", 14)
    bench.agent("joins", 2, 12).gauge(STARTED, 12 * 60)

    def raises(agent, kind, first, last=13, severity="ticket", **labels):
        agent.gauge(FIRING, [None] * first + [1] * (last + 1 - first), kind=kind, severity=severity, **labels)

    raises(a, "ledger_unwritable", 1, 4, "page")
    raises(a, "from_the_future", 1, 1)
    raises(a, "burn", 1, objective="availability")
    for agent in (a, b):
        raises(agent, "rejected_lines", 6, 6)
    raises(a, "no_data", 7)
    raises(b, "no_data", 9, 10, objective="latency")
    raises(b, "no_data", 11)
    for minute in (1, 3, 4):
        bench.expect_alerts(minute, 1, alertname="InfersloLedgerUnwritable", instance="a", severity="page")
    bench.expect_alerts(1, 1, alertname="InfersloAgentAlert", agent_kind="from_the_future")
    bench.expect_alerts(6, 1, alertname="InfersloRejectedLines")
    for minute, count in {5: 0, 6: 1, 8: 0, 9: 1, 11: 1, 13: 1}.items():
        bench.expect_alerts(minute, count)
    bench.expect_alerts(9, 1, alertname="InfersloNoData", objective="latency")
    bench.expect_alerts(13, 1, alertname="InfersloNoData", objective="")
    bench.run()


def test_agents_that_page_for_a_silence_that_the_fleet_finds_usual_make_a_ticket(tmp_path):
    bench = Bench(tmp_path, "", lambda config: rule_groups(config)[-1:])
    bench.agent("a", 12).gauge(FIRING, [None] + [1] * 11, kind="traffic_stopped", severity="page")
    bench.expect_alerts(7, 0)
    bench.expect_alerts(8, 1, alertname="InfersloNoData", severity="ticket")
    bench.run()


@pytest.mark.parametrize("chart", [False, True])
def test_users_text_stays_text_in_queries_labels_and_summaries(tmp_path, chart):
    service, name, model = 'ché "$1" {{ .Value }} \\', "it's: `%d` {{ 1 }} #😀", 'a"b,c=\\{{ 2 }}'
    objective = {"name": name, "kind": "availability", "target": "99.9%", "group_by": ["model", "route"]}
    alerting = {"labels": {"team": "{{ oops", "kind": "theirs"}}
    config = {"service": service, "objectives": [objective], "alerting": alerting}
    bench = Bench(tmp_path, json.dumps(config, ensure_ascii=False), chart=chart)
    group = f"model={model},route=/chat"
    bench.agent("a:9821", 3).export_policy().count(15, 100, name, group=group)
    [description] = {r["annotations"]["description"] for r in bench.groups[0]["rules"] if "alert" in r}
    labels = {
        **dict.fromkeys(("service", "slo_service", "sloth_service"), service),
        **dict.fromkeys(("objective", "sloth_slo"), name),
        **dict.fromkeys(("severity", "sloth_severity"), "page"),
        "sloth_id": f"{service}-{name}",
        "kind": "burn",
        "group": group,
        "model": model,
        "route": "/chat",
        "team": "{{ oops",
        **({"namespace": "prod"} if chart else {}),
    }
    annotations = {
        "summary": f"{name} ({group}) is burning its budget 150.0 times too fast: "
        "30 of 200 requests across the fleet were bad in the last 10m",
        "runbook_url": "http://a:9821/runbooks/burn",
        "description": description,
    }
    alert = {"exp_labels": labels, "exp_annotations": annotations}
    bench.test["alert_rule_test"] = [{"eval_time": "2m", "alertname": "InfersloBurn", "exp_alerts": [alert]}]
    bench.run()


@pytest.mark.parametrize("chart", [False, True])
def test_a_runbook_address_is_not_read_as_a_template(tmp_path, chart):
    bench = Bench(tmp_path, "alerting: {runbook_url: 'https://wiki.example/{{team/{kind}'}", chart=chart)
    bench.agent("a", 1)
    bench.expect_alerts(7, 1, alertname="InfersloAgentGone")
    bench.run()


def test_a_selector_keeps_two_fleets_of_one_service_apart(tmp_path):
    def both(config):
        return [g for name in ("prod", "test") for g in rule_groups(config, [("namespace", "=", name)])]

    bench = Bench(tmp_path, ONE % "", both)
    bench.agent("a", 3).count(0, 100)
    other = bench.agent("b", 3)
    other.count(50, 50)
    for series in bench.test["input_series"]:
        if 'instance="b"' in series["series"]:
            series["series"] = series["series"].replace('"prod"', '"test"')
    bench.expect(2, f'{recorded.BUDGET_JUDGED}{{namespace="prod"}}', 200)
    bench.expect_alerts(2, 1)
    bench.expect_alerts(2, 1, namespace="test")
    bench.run()


def test_the_examples_pass_their_own_tests():
    promtool("check", "rules", "--lint-fatal", ROOT / "slo/rules.yaml")
    promtool("test", "rules", ROOT / "slo/rules.test.yaml")
    resource = yaml.safe_load((ROOT / "slo/prometheusrule.yaml").read_text())
    assert resource["spec"] == yaml.safe_load((ROOT / "slo/rules.yaml").read_text())
