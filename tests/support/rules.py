"""Made-up agents for promtool."""

import os

import numpy as np
import yaml

from inferslo.catalogue.objectives import BAD, COUNTING_SINCE, JUDGED, POLICY
from inferslo.catalogue.self_health import INFO
from inferslo.config.load import load
from inferslo.exporters.metrics.budgets import policy_settings
from inferslo.exporters.promql import select
from inferslo.fleet.rules.build import rule_groups
from inferslo.fleet.rules.document import rule_file
from tests.support.kubernetes import render
from tests.support.prometheus import promtool


class Bench:
    """One promtool test, with a scrape and an evaluation each minute from time 0.

    With `chart`, the rules are those that Helm renders for the same configuration.
    """

    def __init__(self, folder, config="", groups=rule_groups, *, chart=False):
        self.folder = folder
        (folder / "inferslo.yaml").write_text(config or "service: inference")
        self.config = load(folder / "inferslo.yaml")
        if chart:
            paging = {"alertsFrom": "rules", "prometheusRule": {"enabled": True}}
            rendered = render(folder, yaml.safe_dump({"config": yaml.safe_load(config), **paging}))
            self.groups = rendered["PrometheusRule"]["spec"]["groups"]
        else:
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
