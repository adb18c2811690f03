"""The generated rules raise the agent's alerts, minute for minute, when real promtool evaluates them.

Every situation is one group of an objective, so that they share one run.
"""

import numpy as np

from tests.support.rules import Bench
from tests.support.scenarios import ONSET, SCENARIOS, Traffic, traffic

HISTORY = 360
"""Clean minutes enough to fill the windows that the table's figures depend on. A day takes too long."""
AFTER_ONSET = 325
SLOW = "kind: latency, target: 95%, limits: {latency: 3s}"
CUSTOM = "[{long: 45m, short: 5m, burn: 10, min_bad: 4}, {severity: ticket, long: 90m, short: 20m, burn: 2}]"


def configuration(*policies):
    return "objectives:\n" + "".join(
        f"- {{name: {name}-{number}, {kind}, group_by: route, alerts: {policy}}}\n"
        for name, kind in (("availability", "kind: availability, target: 99.9%"), ("latency", SLOW))
        for number, policy in enumerate(policies)
    )


def excerpt(whole, minutes, first=0):
    rows = slice(first, first + minutes)
    bad, total = (np.pad(each[rows], (0, minutes - len(each[rows]))) for each in (whole.bad, whole.total))
    return Traffic(whole.minute[0] + np.arange(minutes), bad, total)


def situations(scenario, minutes):
    """A month is too long for promtool, so a random one gives the stretch around its worst hour."""
    whole = scenario.traffic(history=HISTORY)
    if not scenario.random:
        return excerpt(whole, minutes)
    worst = int(np.convolve(whole.bad, np.ones(60), "valid").argmax())
    return excerpt(whole, minutes, max(0, worst - HISTORY))


def compare(bench, agent, objective, route, incident):
    """Feed the incident to the rules, beside what the agent raises for it. Return the latter."""
    agent.count(incident.bad, incident.total, objective.name, group=f"route={route}")
    onset = ONSET - int(incident.minute[0])
    since_onset = np.arange(agent.minutes) - onset
    for severity in ("page", "ticket"):
        if episodes := incident.episodes(objective, severity):
            values = [1 if any(a <= m < b for a, b in episodes) else None for m in since_onset]
            bench.series("agent_alert", values, objective=objective.name, route=route, severity=severity)
    return incident.episodes(objective)


def deciding(rules):
    """Keep what decides whether an alert fires. The rest has tests of its own, and is slow to evaluate."""
    alerts = [{**rule, "annotations": {}} for rule in rules if "alert" in rule]
    for alert in alerts:
        alert["labels"] = {"severity": alert["labels"]["severity"]}
    read = " ".join(rule["expr"] for rule in rules if not rule.get("record", "").startswith("slo"))
    return [rule for rule in rules if "record" in rule and rule["record"] + "{" in read] + alerts


def run_in_step(bench, minutes):
    bench.groups = [{"name": "burn", "rules": deciding(bench.groups[0]["rules"])}]
    ours, theirs, on = 'ALERTS{alertname="InfersloBurn"}', "agent_alert", "(objective, route, severity)"
    differing = f"group by {on} (({ours} unless on {on} {theirs}) or ({theirs} unless on {on} {ours}))"
    bench.groups.append({"name": "comparison", "rules": [{"record": "differing", "expr": differing}]})
    check = {"expr": f"count_over_time(differing[{minutes}m])", "eval_time": f"{minutes}m", "exp_samples": []}
    bench.test["promql_expr_test"].append(check)
    bench.run()


def test_every_situation_of_the_policies_table(tmp_path):
    minutes = HISTORY + AFTER_ONSET
    bench = Bench(tmp_path, configuration("auto", "workbook"))
    agent = bench.agent("a", minutes + 1)
    objectives = {objective.name: objective for objective in bench.config.objectives}
    for scenario in SCENARIOS:
        kind, incident = scenario.objective().name, situations(scenario, minutes)
        auto, workbook = (objectives[f"{kind}-{number}"] for number in range(2))
        for objective in (auto, workbook):
            compare(bench, agent, objective, scenario.name, incident)

        def pages(objective, minute, count, route=scenario.name):
            labels = {"objective": objective.name, "route": route, "severity": "page"}
            bench.expect_alerts(HISTORY + minute, count, **labels)

        def never_pages(objective, route=scenario.name):
            alerts = f'ALERTS{{objective="{objective.name}", route="{route}", severity="page"}}'
            bench.expect(minutes, f"count_over_time({alerts}[{minutes}m])", None)

        if scenario.pages_by is None:
            never_pages(auto)
        else:
            pages(auto, scenario.pages_by, 1)
        if scenario.clears_within:
            pages(auto, scenario.minutes + scenario.clears_within, 0)
        if scenario.workbook:
            start, end = scenario.workbook
            for minute, count in ((start - 1, 0), (start, 1), (end - 1, 1), (end, 0)):
                pages(workbook, minute, count)
        elif scenario.random and kind == "availability":
            assert incident.episodes(workbook), "the stretch should hold one of the workbook's chance pages"
        else:
            never_pages(workbook)
    run_in_step(bench, minutes)


def test_the_charts_rules_follow_the_agent_through_random_incidents_under_every_policy(tmp_path):
    minutes, random = 110, np.random.default_rng(1)
    bench = Bench(tmp_path, configuration("auto", "workbook", CUSTOM), chart=True)
    agent = bench.agent("a", minutes + 1).export_policy()
    paged = set()
    for objective in bench.config.objectives:
        for seed in range(6 if objective.alerts == "auto" else 2):
            rate, share = random.choice([0.2, 2, 30, 300]), random.choice([0.01, 0.2, 0.5, 1])
            rate, share = (30, 1) if seed == 0 else (rate, share)
            ordinary, afterwards = float(objective.allowance) / 2, rate * (seed % 3 > 0)
            phases = (
                (30, rate, ordinary),
                (random.integers(3, 40), rate, share),
                (minutes, afterwards, ordinary),
            )
            incident = excerpt(traffic(*phases, seed=seed, before=1), minutes)
            paged |= {objective.name for _ in compare(bench, agent, objective, str(seed), incident)}
    assert len(paged) >= 4
    run_in_step(bench, minutes)
