"""From the catalogue's definitions to the text that Prometheus scrapes."""

from collections.abc import Iterable, Mapping

from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Sample

from inferslo.catalogue import Spec
from inferslo.exporters.metrics.encoding import encode, written
from inferslo.records import Labels

Series = tuple[Labels | Mapping[str, str], float | None]


def family(spec: Spec, series: Iterable[Series] = ()) -> Metric:
    """Return a metric with these series. An unknown value is left out, never shown as zero."""
    metric = Metric(spec.name.removesuffix("_total"), spec.help, spec.type)
    metric.samples = [
        Sample(spec.name, written(labels) if isinstance(labels, tuple) else dict(labels), value)
        for labels, value in series
        if value is not None
    ]
    return metric


def single(spec: Spec, value: float | None) -> Metric:
    return family(spec, [((), value)])


def render(metrics: Iterable[Metric], accept: str = "") -> tuple[bytes, str]:
    """Return the body and content type that the scraper asked for. Parts may share a metric."""
    merged: dict[str, Metric] = {}
    for metric in metrics:
        if metric.name in merged:
            merged[metric.name].samples += metric.samples
        elif metric.samples:
            merged[metric.name] = metric
    content_type = choose_encoder(accept)[1]
    return encode(merged.values(), open_metrics="openmetrics" in content_type), content_type
