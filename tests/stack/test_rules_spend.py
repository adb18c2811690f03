"""The fleet's spend rules under real promtool, fed with the gauges that the agents' own code makes."""

from collections import defaultdict

import numpy as np

from inferslo.config.load import load
from inferslo.cost.spend.replay import Past
from inferslo.cost.spend.usage import Moments
from inferslo.exporters import recorded
from inferslo.exporters.metrics.spend import spend_metrics
from inferslo.fleet.rules.build import rule_groups
from tests.support.kubernetes import render
from tests.support.rules import Bench
from tests.support.spending import Spending

PAGE = {"trigger": "burn", "severity": "page"}


def spend_rules(config):
    group = rule_groups(config)[-1]
    return [
        {**group, "interval": "1m", "rules": [rule for rule in group["rules"] if "spend" in rule["expr"]]}
    ]


def replica(bench, instance, usd, start=0, state=None, group=(), requests=5, every=1):
    """Scrape an agent that spends these amounts a minute, and renews its gauges `every` so many."""
    (budget,), spent = bench.config.spend_budgets, np.array(usd, dtype=float)
    columns = {"amount": spent, "counted": (spent > 0) * requests, "uncounted": spent * 0}
    past = Past([group], start, (), start, {name: np.cumsum([0, *each]) for name, each in columns.items()})
    series = defaultdict(lambda: [None] * len(usd))
    for index in range(len(usd)):
        if index % every == 0:
            moments = Moments(budget, np.array([(start + index) * 60.0]), np.array([start + index]))
            metrics = list(spend_metrics(bench.config.service, state or instance, past, moments))
        for sample in (sample for metric in metrics for sample in metric.samples):
            series[sample.name, tuple(sample.labels.items())][index] = float(sample.value)
    bench.agent(instance, len(usd), start)
    for (name, labels), values in series.items():
        bench.series(name, values, start, job="inferslo", instance=instance, namespace="prod", **dict(labels))


def expect(bench, minute, count, **labels):
    bench.expect_alerts(minute, count, alertname="InfersloSpend", **labels)


def test_the_fleet_remembers_pods_that_have_gone_and_starts_afresh_at_its_own_midnight(tmp_path):
    # Midnight in Cape Verde was at 02:00 UTC in 1970.
    entry = "{name: b, limit: $100, period: day, timezone: Atlantic/Cape_Verde, burn: off, forecast: off}"
    bench = Bench(tmp_path, f"spend: [{entry}]", spend_rules)
    replica(bench, "gone", [2] * 11, 60)
    replica(bench, "stays", [1] * 70, 60)
    for instance in ("by-pod", "by-service"):
        replica(bench, instance, [1] * 31, 70, state="one")
    for minute, used, trigger in ((79, 48, None), (80, 50, "50%"), (95, 80, "80%"), (110, 100, "100%")):
        bench.expect(minute, recorded.SPEND_USED, used)
        expect(bench, minute, int(trigger is not None))
        if trigger:
            expect(bench, minute, 1, trigger=trigger, objective="b", severity="ticket", service="inference")
    bench.expect(123, recorded.SPEND_USED, 3)
    expect(bench, 123, 0)
    bench.run()


def test_a_runaway_that_no_replica_sees_alone_pages_once_and_one_dear_minute_does_not(tmp_path):
    """2% of the limit is $86, which the loop costs in 5 minutes. The chart's rules are these."""
    entry = "{name: b, limit: $4320, period: month, group_by: tenant, forecast: off}"
    bench = Bench(tmp_path, f"spend: [{entry}]", chart=True)
    for instance in ("a", "b", "c"):
        replica(bench, instance, [0.02] * 10 + [6] * 10 + [0.02] * 17, group=(("tenant", "loop"),))
    replica(bench, "d", [0.02] * 10 + [500] + [0.02] * 26, group=(("tenant", "dear"),))
    for minute in range(37):
        expect(bench, minute, int(15 <= minute <= 34))
    expect(bench, 16, 1, **PAGE, tenant="loop", group="tenant=loop", objective="b", slo_service="inference")
    bench.run()


def test_a_nightly_job_pages_only_the_first_time_and_a_passed_threshold_closes(tmp_path):
    bench = Bench(tmp_path, "spend: [{name: b, limit: $432, period: month, thresholds: 5%}]", spend_rules)
    day = [0.001] * 30 + [1] * 30 + [0.001] * 1380
    replica(bench, "a", day + day[:70], every=2)
    expect(bench, 48, 1, **PAGE)
    expect(bench, 1440 + 48, 0, **PAGE)
    for minute, count in ((50, 0), (54, 1), (50 + 720, 1), (54 + 720, 0), (1500, 0)):
        expect(bench, minute, count, trigger="5%")
    # Each day costs $31.41, and the month has 31.
    expect(bench, 1400, 0, trigger="forecast")
    expect(bench, 1500, 1, trigger="forecast", severity="ticket")
    bench.run()


def test_the_rules_page_when_the_replay_does_and_not_for_a_job_that_the_budget_can_bear(tmp_path):
    entry = "{name: b, limit: $1000, period: month, group_by: tenant, thresholds: off, forecast: off}"
    bench = Bench(tmp_path, f"spend: [{entry}]", spend_rules)
    bursts = {"job": [0.45] * 20, "fast": [3] * 20, "steady": [0.6] * 70, "lasting": [0.19] * 390}
    for tenant, burst in bursts.items():
        usd = ([0.012] * 130 + burst + [0.012] * 400)[:520]
        replica(bench, tenant, usd, group=(("tenant", tenant),))
        spending = Spending(0, np.full(len(usd), 5), np.array(usd))
        pages = spending.alerts(bench.config.spend_budgets[0], "burn")
        assert len(pages) == (tenant != "job")
        for minute in range(130, 520, 3):
            firing = any(page.started_at <= minute * 60 < (page.ended_at or np.inf) for page in pages)
            expect(bench, minute, int(firing), tenant=tenant)
    bench.run()


def test_the_chart_keeps_a_bare_off(tmp_path):
    entry = "{name: b, limit: $5, period: day, thresholds: off, forecast: off, burn: off, uncounted: off}"
    (text,) = render(tmp_path, f"config: {{spend: [{entry}]}}")["ConfigMap"]["data"].values()
    (tmp_path / "inferslo.yaml").write_text(text)
    (budget,) = load(tmp_path / "inferslo.yaml").spend_budgets
    assert not any(
        (budget.thresholds, budget.forecast_severity, budget.burn_severity, budget.uncounted_severity)
    )


def test_what_a_pod_spent_just_before_it_left_is_counted(tmp_path):
    """Its last scrape and its removal both fall between two evaluations."""
    bench = Bench(tmp_path, "spend: [{name: b, limit: $100, period: day}]", spend_rules)
    replica(bench, "gone", [1, 1, 6, 0])
    bench.test["interval"] = "25s"
    bench.expect(4, recorded.SPEND_USED, 8)
    bench.run()


def test_the_fleet_does_not_judge_other_as_one_tenant(tmp_path):
    bench = Bench(tmp_path, "spend: [{name: b, limit: $10, period: day, group_by: [tenant]}]", spend_rules)
    for tenant in ("other", "mother"):
        replica(bench, tenant, [2] * 15, group=(("tenant", tenant),))
    expect(bench, 14, 1, tenant="mother", trigger="100%")
    expect(bench, 14, 0, tenant="other")
    bench.run()
