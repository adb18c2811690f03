"""The page of metrics is what prometheus-client would have written."""

import math
from types import SimpleNamespace

import pytest
from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Exemplar

from inferslo import catalogue
from inferslo.exporters.metrics.exposition import family, render
from tests.support.traffic import NOON, lines

ACCEPTS = [
    "",
    "text/plain;version=1.0.0;escaping=allow-utf-8",
    "application/openmetrics-text",
    "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,text/plain;version=0.0.4;q=0.3",
]


def assert_as_the_library_writes(metrics, accept):
    page, content_type = render(metrics, accept)
    shown = {metric.name: metric for metric in reversed(metrics) if metric.samples}
    in_order = [shown[name] for name in dict.fromkeys(one.name for one in metrics if one.samples)]
    encode, expected_type = choose_encoder(accept)
    assert page.decode() == encode(SimpleNamespace(collect=lambda: in_order)).decode()
    assert content_type == expected_type


@pytest.mark.parametrize("accept", ACCEPTS)
def test_a_whole_scrape(stepped, accept):
    agent = stepped()
    agent.append(lines(30, NOON, route='/a"b\\c', model="módel", ttft_ms=20, input_tokens=10**6))
    agent.step()
    assert_as_the_library_writes(agent.parts.scrape.gather(), accept)


@pytest.mark.parametrize("accept", ACCEPTS)
def test_every_metric_and_label_of_the_catalogue(accept):
    specs = {spec.name: spec for specs in catalogue.topics().values() for spec in specs}.values()
    plain = [spec for spec in specs if spec.type != "histogram"]
    assert_as_the_library_writes([family(s, [(dict.fromkeys(s.labels, "x"), 1)]) for s in plain], accept)


@pytest.mark.parametrize("accept", ACCEPTS)
def test_odd_numbers_texts_and_exemplars(accept):
    gauge = Metric("odd", 'A "quoted" back\\slash\nand a line.', "gauge")
    for value in (0, -0.0, 1e-7, 999_999.5, 10**6, 1234567.5, 1e22, -1e7, math.inf, -math.inf, math.nan):
        gauge.add_sample("odd", {"z": 'a"\\\n', "a": ""}, value)
    histogram = Metric("took_seconds", "Time.", "histogram")
    exemplar = Exemplar({"trace_id": "ab", "span_id": "cd"}, 0.25, NOON + 0.125)
    histogram.add_sample("took_seconds_bucket", {"le": "+Inf"}, 3, None, exemplar)
    assert_as_the_library_writes([gauge, histogram], accept)
