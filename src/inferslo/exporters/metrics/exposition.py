"""From the catalogue's definitions to the text that Prometheus scrapes."""

from collections.abc import Iterable, Mapping

from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Sample

from inferslo.catalogue import Spec
from inferslo.records import Labels

Series = tuple[Labels | Mapping[str, str], float | None]


def family(spec: Spec, series: Iterable[Series] = ()) -> Metric:
    """Return a metric with these series. An unknown value is left out, never shown as zero."""
    metric = Metric(spec.name.removesuffix("_total"), spec.help, spec.type)
    metric.samples = [Sample(spec.name, dict(labels), value) for labels, value in series if value is not None]
    return metric


def single(spec: Spec, value: float | None) -> Metric:
    return family(spec, [((), value)])


def render(metrics: Iterable[Metric], accept: str = "") -> tuple[bytes, str]:
    """Return the body and content type that the scraper asked for."""
    encode, content_type = choose_encoder(accept)
    return encode(_Page(metrics)), content_type


class _Page:
    """A collector of gathered metrics. Parts may share a metric, which Prometheus wants in one piece."""

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._by_name: dict[str, Metric] = {}
        for metric in metrics:
            if metric.name in self._by_name:
                self._by_name[metric.name].samples += metric.samples
            elif metric.samples:
                self._by_name[metric.name] = metric

    def collect(self) -> Iterable[Metric]:
        return self._by_name.values()
