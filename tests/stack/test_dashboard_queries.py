"""Every query of every dashboard, on real Prometheus scraping the demo as installed from a wheel."""

import re
import signal
import time
from dataclasses import dataclass
from itertools import groupby

import httpx
import pytest

from inferslo.catalogue.objectives import FIRING
from inferslo.catalogue.self_health import INFO
from tests.support.agent import running_agent
from tests.support.dashboards import BOARDS, column, expressions, filled, panel, panels, states
from tests.support.installed import check_story, installed
from tests.support.otlp import backend
from tests.support.processes import NO_AUTHORITIES, eventually, free_port
from tests.support.prometheus import Prometheus, prometheus, webhook

# The demo's clock runs 40 times as fast as Prometheus's, and is scraped every second.
TIMES = {"__rate_interval": "6s", "__interval": "4s", "__range": "10m"}
CONFIG = """
objectives:
  - {name: availability, kind: availability, target: 99.9%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 3s}}
  - name: first-token
    kind: latency
    target: 90%
    limits: {ttft: 1s}
    group_by: [model]
    alerts: [{severity: ticket, long: 5m, short: 1m, burn: 2}]
cost:
  hardware: [{name: l4, usd_per_hour: 0.9, match: {route: /chat}}]
  prices: [{match: {route: /summarize}, provider: openai, model: gpt-4o}]
spend: [{name: monthly, limit: $1M, period: month}]
"""


@dataclass
class Watched:
    prometheus: Prometheus
    start: float
    end: float
    story: str

    def ask(self, path, **parameters):
        span = {"start": self.start, "end": self.end}
        url = f"{self.prometheus.url}/api/v1/{path}"
        reply = httpx.get(url, params=span | parameters, timeout=60, verify=NO_AUTHORITIES)
        assert reply.is_success, f"{parameters}: {reply.text}"
        return reply.json()["data"]

    def values(self, expression, **variables):
        """Return each series' labels, and its values from the start to the end."""
        found = self.ask("query_range", query=filled(expression, **TIMES, **variables), step=1)["result"]
        return [(series["metric"], [float(value) for _, value in series["values"]]) for series in found]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Yield the demo from before its incident until after the recovery."""
    folder, port = tmp_path_factory.mktemp("dashboards"), free_port()
    options = {"command": "demo", "program": [installed(folder)], "cwd": folder}
    with prometheus(folder, [f"127.0.0.1:{port}"]) as server, backend() as traces, webhook() as (hook, _):
        (folder / "inferslo.yaml").write_text(f"{CONFIG}traces: {{endpoint: '{traces.url}'}}")
        eventually(lambda: server.query("up"), "Prometheus to start scraping")
        arguments = ["--speed", "40", "--config", folder / "inferslo.yaml", "--alertmanager", hook]
        with running_agent(folder, *arguments, port=port, **options) as agent:
            start = time.time()
            eventually(lambda: server.query(f'{FIRING.name}{{severity="page"}}'), "the page", seconds=120)
            agent.http.post("/v1/requests", content=b"{not a request\n")
            eventually(
                lambda: server.query(f"{INFO.name} unless on () {FIRING.name}"), "the recovery", seconds=120
            )
            end, output = time.time() + 1, folder / "agent.log"
            eventually(lambda: "served degraded" in output.read_text(), "the story's end")
            eventually(lambda: server.query(f"timestamp(up) > {end}"), "the last scrape")
            agent.process.send_signal(signal.SIGINT)
            assert agent.process.wait(60) == 0
        yield Watched(server, start, end, output.read_text())


def test_the_demo_tells_its_story(demo):
    check_story(demo.story)


@pytest.mark.parametrize("name", BOARDS)
def test_every_panel_has_data_and_can_name_its_series(demo, name):
    for each in panels(BOARDS[name]):
        for target in each.get("targets", ()):
            found = demo.values(target["expr"])
            assert found, f"{each['title']}, query {target['refId']}"
            assert all(abs(v) < float("inf") for _, values in found for v in values), each["title"]
            if each["type"] != "table":
                legends = {legend(target["legendFormat"], labels) for labels, _ in found}
                assert len(legends) == len(found), each["title"]
                assert all(words.strip(" ,") for words in legends), each["title"]


def legend(template, labels):
    return re.sub(r"{{(\w+)}}", lambda found: labels.get(found[1], ""), template)


@pytest.mark.parametrize("name", BOARDS)
def test_another_service_shows_none_of_this_one(demo, name):
    shown = [title for title, query in expressions(BOARDS[name]) if demo.values(query, service="other")]
    assert shown == []


def test_every_variable_offers_the_demo(demo):
    offered = {}
    for variable in BOARDS["slos"]["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        (offered[variable["name"]],) = demo.ask(f"label/{label}/values", **{"match[]": filled(selector)})
    assert offered["service"] == "simulated-demo"
    assert demo.values(panel("slos", "Verdict")["targets"][0]["expr"], **offered)


def test_the_verdict_follows_the_incident(demo):
    verdict = panel("slos", "Verdict")
    ((_, values),) = demo.values(verdict["targets"][0]["expr"])
    words = {number: words for words, number in states(verdict).items()}
    seen = [words[value] for value, _ in groupby(values)]
    assert seen.index("Paging") < seen.index("Advice stands", seen.index("Paging"))
    assert seen[-1] in ("Healthy", "Budget spent")


def test_advice_stands_is_applied_and_lifts(demo):
    verdict = panel("cost", "Advice")
    # Its five minutes of Prometheus's time would be the whole story.
    ((_, values),) = demo.values(verdict["targets"][0]["expr"].replace("[5m]", "[3s]"))
    words = {number: words for words, number in states(verdict).items()}
    seen = [words[value] for value, _ in groupby(values)]
    assert seen[-3:] == ["Not applied", "Applied", "None stands"]


def test_the_cause_and_the_recommendation_are_shown_with_their_figures(demo):
    causes = [labels["cause"] for labels, _ in demo.values(panel("slos", "Cause")["targets"][0]["expr"])]
    assert {"None found", "queueing"} <= set(causes)

    def of_the_cap(heading):
        found = demo.values(column(panel("cost", "Recommendations"), heading))
        return next(values for labels, values in found if labels["action"] == "cap_output_tokens")

    assert set(of_the_cap("Agents")) == {1}
    assert 0 < of_the_cap("Estimated p95")[-1] < 3
    assert 0 < of_the_cap("Affected")[-1] < 1
    shares = demo.values(panel("cost", "Share served degraded")["targets"][0]["expr"])
    assert 0.1 < max(next(values for labels, values in shares if labels["route"] == "/chat")) <= 1


@pytest.mark.parametrize("name", BOARDS)
def test_pages_tickets_and_advice_are_annotations_and_none_is_doubled(demo, name):
    *alerts, advice = (
        [labels for labels, _ in demo.values(note["expr"])] for note in BOARDS[name]["annotations"]["list"]
    )
    assert ("cap_output_tokens", "queueing") in [(labels["action"], labels["cause"]) for labels in advice]
    assert {labels["kind"] for found in alerts for labels in found} == {"burn"}
    pages, tickets = ({(labels["objective"], labels["group"]) for labels in found} for found in alerts)
    assert ("latency", "all") in pages
    assert ("first-token", "model=llama-3.1-8b") in tickets
    assert not pages & tickets


@pytest.mark.parametrize(
    ("title", "position", "words"),
    [
        ("Requests lost on the way", 1, "unreadable"),
        ("Notifications", 0, "sent"),
        ("Traces exported", 0, "exported"),
    ],
)
def test_what_happened_to_the_agent_is_more_than_a_zero(demo, title, position, words):
    found = demo.values(panel("agent", title)["targets"][position]["expr"])
    assert words in [labels["result"] for labels, values in found if max(values) > 0]


def test_the_queue_rises_and_drains(demo):
    ((_, depths),) = demo.values(panel("inference", "Queue depth")["targets"][0]["expr"])
    assert max(depths) > 10
    assert depths[-1] < 3


def test_latency_panels_lead_to_traces(demo):
    targets = [t for each in panels(BOARDS["inference"]) for t in each["targets"] if t["exemplar"]]
    assert len(targets) == 5
    for target in targets:
        found = demo.ask("query_exemplars", query=filled(target["expr"]), start=0)
        assert found
        assert all("trace_id" in exemplar["labels"] for series in found for exemplar in series["exemplars"])
