"""Real agents under real Prometheus and VictoriaMetrics: the fleet's budget, its page and its report."""

import json
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx
import pytest
import yaml

from inferslo.catalogue.objectives import BAD, COUNTING_SINCE, JUDGED
from inferslo.catalogue.self_health import INFO
from inferslo.config.load import load
from inferslo.exporters import recorded
from inferslo.exporters.promql import select
from inferslo.ledger.counters import definition_mark
from tests.support.agent import INFERSLO, running_agent
from tests.support.needs import debian_program, python_program, reference_data
from tests.support.processes import eventually, free_port, running
from tests.support.prometheus import Prometheus, prometheus, promtool
from tests.support.traffic import lines

CONFIG = """
service: chat
objectives:
  - {name: availability, kind: availability, target: 99%}
  - {name: speed, kind: latency, target: 95%, limits: {latency: 3s}, group_by: model, window: quarter}
"""
OVERALL = '{objective="availability"}'


@dataclass
class Fleet:
    folder: object
    store: Prometheus | None = None
    rules_url: str = ""
    bad: int = 0
    total: int = 0

    def write(self, replica, good, bad, age=0, **fields):
        (self.folder / replica).mkdir(exist_ok=True)
        at, fields = time.time() - age, {"output_tokens": 10, **fields}
        with (self.folder / replica / "requests.log").open("a") as log:
            log.write(lines(good, at, **fields) + lines(bad, at, status="timeout", **fields))
        self.bad, self.total = self.bad + bad, self.total + good + bad

    def start(self, replica, port, *more):
        folder = self.folder / replica
        config = ("--config", self.folder / "inferslo.yaml")
        return running_agent(folder, folder / "requests.log", *config, *more, port=port)

    def wait(self, check, what):
        def flushed_and_true():
            # VictoriaMetrics hides a new series for up to 10 seconds, longer than this test's interval.
            if self.rules_url != self.store.url:
                httpx.get(f"{self.store.url}/internal/force_flush", timeout=60)
            return check()

        eventually(flushed_and_true, what, 90)

    def wait_until_counted(self):
        steps = select(recorded.COUNTING, part="step", objective="availability", count="judged")
        counted = f"sum(sum_over_time({steps}[1h]))"
        self.wait(lambda: self.store.value(counted) == self.total, "the counts")


@contextmanager
def with_prometheus(folder, urls):
    """Yield the store, and the URL of what evaluates the rules."""
    with prometheus(folder, urls, rule_files=["rules.yml"]) as server:
        yield server, server.url


@contextmanager
def with_victoria_metrics(folder, urls):
    targets = [url.removeprefix("http://") for url in urls]
    scrapes = [{"job_name": "inferslo", "static_configs": [{"targets": targets}]}]
    (folder / "vm.yml").write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes})
    )
    url, alerter = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    server = [
        debian_program("victoria-metrics", "victoria-metrics"),
        f"-httpListenAddr={url.removeprefix('http://')}",
        f"-storageDataPath={folder}/vm",
        f"-promscrape.config={folder}/vm.yml",
        "-search.latencyOffset=1ms",
    ]
    groups = yaml.safe_load((folder / "rules.yml").read_text())["groups"]
    # What vmalert writes takes a few seconds to become visible, and must be by the next evaluation.
    (folder / "vm-rules.yml").write_text(yaml.safe_dump({"groups": [g | {"interval": "5s"} for g in groups]}))
    vmalert = [
        debian_program("vmalert", "victoria-metrics"),
        f"-httpListenAddr={alerter.removeprefix('http://')}",
        f"-rule={folder}/vm-rules.yml",
        f"-datasource.url={url}",
        f"-remoteWrite.url={url}",
        "-remoteWrite.flushInterval=100ms",
        "-notifier.config=" + str(folder / "notifiers.yml"),
    ]
    (folder / "notifiers.yml").write_text("static_configs: []")
    with (
        running(server, folder / "vm.log", f"{url}/health"),
        running(vmalert, folder / "vmalert.log", f"{alerter}/health"),
    ):
        yield Prometheus(url), alerter


@pytest.fixture(
    scope="module", params=[with_prometheus, pytest.param(with_victoria_metrics, marks=pytest.mark.heavy)]
)
def fleet(request, tmp_path_factory):
    """Three replicas with uneven traffic. One moves with its state, and one restarts without."""
    fleet = Fleet(folder := tmp_path_factory.mktemp("fleet"))
    (folder / "inferslo.yaml").write_text(CONFIG)
    generate = [*INFERSLO, "rules", "--config", folder / "inferslo.yaml", "--interval", "1s"]
    (folder / "rules.yml").write_bytes(subprocess.run(generate, capture_output=True, check=True).stdout)
    ports = [free_port() for _ in range(4)]
    fleet.write("busy", 5000, 3, age=3600)
    fleet.write("moves", 300, 20, model="small")
    fleet.write("forgets", 20, 10, model="small", latency_ms=4000)
    urls = [f"http://127.0.0.1:{port}" for port in ports]
    with ExitStack() as stack:
        stack.enter_context(fleet.start("busy", ports[0]))
        with fleet.start("moves", ports[1]), fleet.start("forgets", ports[2]):
            fleet.store, fleet.rules_url = stack.enter_context(request.param(folder, urls))
            fleet.wait_until_counted()
        fleet.write("moves", 100, 15, model="small")
        fleet.write("fresh", 40, 1, model="small")
        stack.enter_context(fleet.start("moves", ports[3]))
        stack.enter_context(fleet.start("fresh", ports[2]))
        fleet.write("busy", 2000, 400)
        with (folder / "busy/requests.log").open("a") as log:
            log.write("{broken\n")
        fleet.wait_until_counted()
        yield fleet


def test_the_fleets_budget_equals_a_recount(fleet):
    server, remaining = fleet.store, 1 - fleet.bad / (0.01 * fleet.total)
    for series in (
        recorded.REMAINING + OVERALL,
        'slo:period_error_budget_remaining:ratio{sloth_slo="availability"}',
    ):
        fleet.wait(lambda s=series: server.value(s) == pytest.approx(remaining), series)
    assert server.value(recorded.BUDGET_JUDGED + OVERALL) == fleet.total
    assert server.value(f'{recorded.BUDGET_BAD}{{objective="speed", group="model=small"}}') == 30
    fleet.wait(lambda: server.value(recorded.AGENTS) == 3, "three agents")


def test_every_rule_evaluates_and_an_outage_pages_once_with_its_counts(fleet):
    def rules():
        return [
            rule
            for group in httpx.get(f"{fleet.rules_url}/api/v1/rules").json()["data"]["groups"]
            for rule in group["rules"]
        ]

    def alerts():
        every = (
            alert for rule in rules() for alert in rule.get("alerts") or () if alert["state"] == "firing"
        )
        return [alert for alert in every if alert["labels"].get("objective") == "availability"]

    # The hour-old backlog is in the budget, but not in the page.
    summary = f"{fleet.bad - 3} of {fleet.total - 5003} requests across the fleet were bad in the last 2h"
    fleet.wait(lambda: [summary in alert["annotations"]["summary"] for alert in alerts()] == [True], "a page")
    labels = alerts()[0]["labels"]
    assert (labels["severity"], labels.get("model")) == ("page", None)
    assert [(rule["name"], rule["lastError"]) for rule in rules() if rule.get("lastError")] == []


def test_the_report_on_the_fleet_agrees_with_one_on_its_logs(fleet, cli):
    config = ("--config", fleet.folder / "inferslo.yaml", "--format", "json")
    truth = cli("report", *fleet.folder.glob("*/requests.log"), *config).json()
    for flags in (config, config[2:]):
        report = cli("report", "--prometheus", fleet.store.url, *flags).json()
        assert report.keys() == truth.keys()
        for key in ("service", "requests", "outcomes", "tokens", "rejected_lines"):
            assert report[key] == truth[key], key
        assert [(r["model"], r["outcomes"]) for r in report["routes"]] == [
            (r["model"], r["outcomes"]) for r in truth["routes"]
        ]
        assert report["latency_seconds"]["p50"] == pytest.approx(0.5, rel=0.5)
        assert report["ttft_seconds"]["p50"] is None
        for ours, theirs in zip(report["objectives"], truth["objectives"], strict=True):
            for key in ("name", "promise", "window", "good", "total", "budget_remaining", "counted_since"):
                assert ours[key] == theirs[key], key
            assert [(g["group"], g["good"]) for g in ours["groups"]] == [
                (g["group"], g["good"]) for g in theirs["groups"]
            ]


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        ("service: other", (), "no service named other; give --config a file whose `service` is chat"),
        (CONFIG.replace("3s", "2s"), (), "no agent counts speed as it is defined here"),
        (CONFIG, ("--at", "2020-01-01"), "holds nothing from inferslo"),
    ],
)
def test_a_report_that_prometheus_cannot_fill_says_why(fleet, cli, tmp_path, config, flags, words):
    (tmp_path / "other.yaml").write_text(config)
    result = cli("report", "--prometheus", fleet.store.url, "--config", "other.yaml", *flags)
    assert (result.code, result.out) == (2, "")
    assert words in result.err


def test_a_report_counts_only_its_window_of_a_longer_history(cli, tmp_path):
    config = tmp_path / "inferslo.yaml"
    config.write_text(
        "objectives: [{name: up, kind: availability, target: 99%, window: 1h, group_by: model}]"
    )
    mark, end, samples = (
        definition_mark(load(config).objectives[0]),
        int(time.time()) // 7200 * 7200 - 7260,
        [],
    )

    def scraped(instance, state, model, minutes, first, born=-9000):
        """One more request, which fails, in each of these minutes before the end."""
        target = {"slo_service": "chat", "instance": instance}
        counter = {**target, "objective": "up", "counter_id": f"{state}-{mark}"}
        for count, minute in enumerate(minutes, first):
            values = [(INFO, target, 1), (COUNTING_SINCE, counter, end + 60 * born)]
            values += [(spec, {**counter, "model": model}, count) for spec in (BAD, JUDGED)]
            for spec, labels, value in values:
                samples.append((end + 60 * minute, select(spec.name, **labels).replace(", ", ","), value))

    scraped("old", "a", "steady", range(-100, 1), 5000)
    scraped("old", "a", "new", range(-9, 1), 7)
    scraped("before", "b", "moved", range(-100, -79), 100)
    scraped("after", "b", "moved", range(-10, 1), 130)
    scraped("found", "c", "older than its scrapes", range(-20, 1), 900)
    scraped("young", "d", "born", range(-20, 1), 50, born=-25)
    history = "".join(f"{series} {value} {at}\n" for at, series, value in sorted(set(samples)))
    (tmp_path / "history.om").write_text(history + "# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", tmp_path / "history.om", tmp_path / "prometheus")
    with prometheus(tmp_path, []) as server:
        report = cli(
            "report", "--prometheus", server.url, "-c", config, "--at", end, "--format", "json"
        ).json()
    totals = {group["group"]["model"]: group["total"] for group in report["objectives"][0]["groups"]}
    assert totals == {"steady": 60, "new": 16, "moved": 20, "older than its scrapes": 20, "born": 70}


@pytest.mark.heavy
def test_the_prometheusrule_fits_the_operators_schema(cli, tmp_path):
    crd = yaml.safe_load(reference_data("prometheus-operator-crds/prometheusrules.yaml").read_text())
    schema = json.dumps(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
    # Python, unlike Go, takes a pattern's flags only at its very start.
    (tmp_path / "schema.json").write_text(schema.replace("^(?i)", "(?i)^"))
    (tmp_path / "inferslo.yaml").write_text(CONFIG)
    flags = ("--format", "prometheusrule", "--namespace", "ai", "--label", "release=1")
    (tmp_path / "rule.yaml").write_text(cli("rules", "--config", "inferslo.yaml", *flags).out)
    checker = python_program("check-jsonschema", "check-jsonschema", "check-jsonschema")
    command = [checker, "--regex-variant", "python", "--schemafile", "schema.json", "rule.yaml"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
