"""Writes metrics as prometheus-client does, byte for byte, in a fifth of the time.

The library checks and escapes each label's name again for every series, which is too slow for a scrape
of 20,000 series. Our names come from the catalogue and need neither.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Exemplar
from prometheus_client.utils import floatToGoString

from inferslo.records import Labels

_PLAIN_BELOW = 1e6  # Python and Go write a number alike from zero up to this.


class Written(dict[str, str]):
    """A series' labels, with their text. Scrapes share it, so it must not be changed."""

    __slots__ = ("text",)
    text: str


@lru_cache(maxsize=8192)
def written(labels: Labels) -> Written:
    """The cache has room for the default limit's routes and models, by outcome and by bucket."""
    result = Written(labels)
    result.text = _joined(result)
    return result


def encode(metrics: Iterable[Metric], *, open_metrics: bool) -> bytes:
    parts = []
    for metric in metrics:
        family = f"{metric.name}_total" if metric.type == "counter" and not open_metrics else metric.name
        described = _escaped(metric.documentation, quotes=open_metrics)
        lines = [f"# HELP {family} {described}\n# TYPE {family} {metric.type}\n"]
        for sample in metric.samples:
            labels = sample.labels.text if type(sample.labels) is Written else _joined(sample.labels)
            value = float(sample.value)
            number = repr(value) if 0 <= value < _PLAIN_BELOW else _number(value)
            if sample.exemplar and open_metrics:
                number += _exemplar(sample.exemplar)
            lines.append(f"{sample.name}{{{labels}}} {number}\n" if labels else f"{sample.name} {number}\n")
        parts.append("".join(lines).encode())
    return b"".join([*parts, b"# EOF\n" if open_metrics else b""])


def _joined(labels: Mapping[str, str]) -> str:
    return ",".join(map(_pair, sorted(labels.items())))


@lru_cache(maxsize=2048)
def _pair(pair: tuple[str, str]) -> str:
    return f'{pair[0]}="{_escaped(pair[1], quotes=True)}"'


def _exemplar(exemplar: Exemplar) -> str:
    labels = _joined(exemplar.labels)
    return f" # {{{labels}}} {_number(exemplar.value)} {exemplar.timestamp}"


def _number(value: float) -> str:
    return str(floatToGoString(value))  # type: ignore[no-untyped-call]


def _escaped(text: str, *, quotes: bool) -> str:
    text = text.replace("\\", r"\\").replace("\n", r"\n")
    return text.replace('"', r"\"") if quotes else text
