"""Every metric's name, type, labels and meaning, one module per topic.

/metrics, the reference in the docs, the rules and the dashboards all take their names from here.
"""

import importlib
import pkgutil
from typing import Literal

from msgspec import Struct


class Spec(Struct, frozen=True):
    name: str
    """As it is scraped: a counter's ends in `_total`."""
    type: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str


def topics() -> dict[str, list[Spec]]:
    """Return each module's docstring with the metrics that it defines, alone or in a dict."""
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        values = (item for value in vars(module).values() for item in _items(value))
        found[module.__doc__ or entry.name] = list(dict.fromkeys(v for v in values if isinstance(v, Spec)))
    return found


def _items(value: object) -> list[object]:
    return list(value.values()) if isinstance(value, dict) else [value]
