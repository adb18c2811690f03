"""Made-up agents for promtool, and the Helm chart's recipe in Python."""

import json
import os

import numpy as np
import yaml

from inferslo.catalogue.objectives import BAD, COUNTING_SINCE, JUDGED, POLICY
from inferslo.catalogue.self_health import INFO
from inferslo.config.load import load
from inferslo.exporters.metrics.budgets import policy_settings
from inferslo.exporters.promql import select
from inferslo.exporters.rules import chart
from inferslo.exporters.rules.build import rule_groups
from inferslo.exporters.rules.document import rule_file
from inferslo.units import format_window
from tests.support.prometheus import promtool


class Bench:
    """One promtool test, with a scrape and an evaluation each minute from time 0."""

    def __init__(self, folder, config="", groups=rule_groups):
        self.folder = folder
        (folder / "inferslo.yaml").write_text(config)
        self.config = load(folder / "inferslo.yaml")
        self.groups = groups(self.config)
        self.test = {"interval": "1m", "input_series": [], "promql_expr_test": [], "alert_rule_test": []}

    def series(self, name, values, start=0, /, **labels):
        """A value of None is a failed scrape. Like Prometheus, this marks the series stale when it ends."""
        words = ["_"] * start + ["stale" if value is None else str(value) for value in [*values, None]]
        self.test["input_series"].append({"series": select(name, **labels), "values": " ".join(words)})

    def agent(self, instance, minutes, start=0, state=None, born=None, away=()):
        return Agent(self, instance, minutes, start, state or instance, start if born is None else born, away)

    def expect(self, minute, expression, value):
        """Expect one value, to six places, or with None no series."""
        samples = [] if value is None else [{"labels": "{}", "value": round(value, 6)}]
        check = {"expr": f"round(sum({expression}), 0.000001)", "exp_samples": samples}
        self.test["promql_expr_test"].append({**check, "eval_time": f"{minute}m"})

    def expect_alerts(self, minute, count, **labels):
        self.expect(minute, select("ALERTS", alertstate="firing", **labels), count or None)

    def run(self):
        (self.folder / "rules.yml").write_text(rule_file(self.groups))
        order = [group["name"] for group in self.groups]
        suite = {"rule_files": ["rules.yml"], "group_eval_order": order, "tests": [self.test]}
        (self.folder / "suite.yml").write_text(yaml.safe_dump(suite))
        # Collecting garbage less often saves a third of the time.
        promtool("test", "rules", self.folder / "suite.yml", env=os.environ | {"GOGC": "800"})


class Agent:
    """Scraped for `minutes` from `start`, except in the minutes `away`."""

    def __init__(self, bench, instance, minutes, start, state, born, away):
        self.bench, self.minutes, self.start, self.state, self.away = bench, minutes, start, state, away
        self.target = {"job": "inferslo", "instance": instance, "namespace": "prod"}
        bench.series("up", [int(start + m not in away) for m in range(minutes)], start, **self.target)
        self.gauge(INFO, 1)
        for objective in bench.config.objectives:
            self.gauge(COUNTING_SINCE, born * 60, **self._counter(objective.name))

    def gauge(self, spec, values, **labels):
        values = values if isinstance(values, list) else [values] * self.minutes
        scraped = [None if self.start + m in self.away else value for m, value in enumerate(values)]
        service = {"slo_service": self.bench.config.service} if "slo_service" in spec.labels else {}
        self.bench.series(spec.name, scraped, self.start, **(self.target | service | labels))
        return self

    def export_policy(self):
        for objective in self.bench.config.objectives:
            for labels, value in policy_settings(self.bench.config.service, objective):
                self.gauge(POLICY, value, **dict(labels))
        return self

    def count(self, bad, total, objective="availability", first=(0, 0), after=0, late="false", **labels):
        """Show counters `after` some minutes, at `first`, rising by these amounts each minute."""
        steps = self.minutes - after - 1
        for spec, rises, base in zip((BAD, JUDGED), (bad, total), first, strict=True):
            values = base + np.cumsum([0, *np.broadcast_to(rises, steps)])
            self.gauge(
                spec, [None] * after + values.tolist(), late=late, **self._counter(objective), **labels
            )
        return self

    def _counter(self, objective):
        return {"objective": objective, "counter_id": f"{self.state}-{objective}"}


def from_recipe(config, namespace="prod"):
    """Build the groups as the chart does, knowing only the windows of the objectives and custom tiers."""
    once = json.dumps(config.service)
    text = json.dumps(chart.recipe()).replace("__NAMESPACE__", namespace)
    text = text.replace('\\"__SERVICE__\\"', json.dumps(once)[1:-1]).replace('"__SERVICE__"', once)
    pieces = json.loads(text)

    def fill(name, seconds=1, **words):
        text = json.dumps(pieces[name])
        spelled = {"WINDOW": format_window(seconds), "RANGE": f"{seconds - 1}s", "SECONDS": str(seconds)}
        for key, word in (spelled | words).items():
            text = text.replace(f"__{key}__", word)
        return json.loads(text)

    custom = (each.alerts for each in config.objectives if not isinstance(each.alerts, str))
    tiers = {
        (str(number), tier.severity, tier.long_seconds, tier.short_seconds)
        for listed in custom
        for number, tier in enumerate(listed, 1)
    }
    burn, budgets = pieces["first"], []
    usual = (int(word[:-1]) * {"m": 60, "h": 3600, "d": 86400}[word[-1]] for word in pieces["windows"])
    for seconds in {*usual, *(seconds for tier in tiers for seconds in tier[2:])}:
        burn += fill("each_window", seconds)
    for number, severity, long, short in tiers:
        burn += fill("each_tier", long, TIER=number, SEVERITY=severity, SHORT=format_window(short))
    for name, seconds in {(str(each.window), each.window.seconds) for each in config.objectives}:
        budgets += pieces["calendar"].get(name) or fill("each_budget", seconds)
    return [
        {"name": "burn", "rules": burn + pieces["last"]},
        {"name": "budgets", "rules": budgets + pieces["budget_last"]},
        {"name": "agents", "rules": fill("agents", GONE_SEVERITY="ticket")},
    ]
