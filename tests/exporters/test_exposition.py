"""The page of metrics, in each format that a scraper may ask for."""

import pytest
from prometheus_client import parser
from prometheus_client.openmetrics import parser as open_metrics_parser

from inferslo import catalogue
from inferslo.agent.http import scrape
from inferslo.exporters.metrics.exposition import family, render
from tests.support.traffic import NOON, lines

ACCEPTS = {
    "": "text/plain",
    "text/plain;version=1.0.0;escaping=allow-utf-8": "text/plain",
    "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,text/plain;version=0.0.4;q=0.3": (
        "application/openmetrics-text"
    ),
}


def parsed(page, content_type):
    reader = open_metrics_parser if "openmetrics" in content_type else parser
    return list(reader.text_string_to_metric_families(page))


@pytest.mark.parametrize("accept", ACCEPTS)
def test_a_scrape_names_each_metric_once_and_keeps_odd_labels(stepped, accept):
    agent = stepped()
    agent.append(lines(30, NOON, route='/a"b\\c', model="módel", ttft_ms=20, input_tokens=10**6))
    agent.step()
    reply = agent.http.get("/metrics", headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(ACCEPTS[accept])
    metrics = parsed(reply.text, reply.headers["content-type"])
    by_name = {metric.name: metric.samples for metric in metrics}
    assert len(by_name) == len(metrics)
    (tokens,) = by_name["inferslo_input_tokens"]
    assert (tokens.labels, tokens.value) == ({"route": '/a"b\\c', "model": "módel"}, 30 * 10**6)


@pytest.mark.parametrize("accept", ACCEPTS)
def test_every_metric_and_label_of_the_catalogue_keeps_its_name(accept):
    specs = {spec.name: spec for specs in catalogue.topics().values() for spec in specs}.values()
    plain = {spec: dict.fromkeys(spec.labels, "x") for spec in specs if spec.type != "histogram"}
    page, content_type = render([family(spec, [(labels, 1)]) for spec, labels in plain.items()], accept)
    shown = {one.name: one.labels for metric in parsed(page.decode(), content_type) for one in metric.samples}
    assert shown == {spec.name: labels for spec, labels in plain.items()}


def test_the_page_is_written_without_the_lock(stepped, monkeypatch):
    agent = stepped()
    monkeypatch.setattr(scrape, "render", lambda *_: (str(agent.engine.lock._is_owned()), "text/plain"))
    assert agent.get("/metrics").text == "False"
