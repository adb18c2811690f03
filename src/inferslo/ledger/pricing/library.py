"""Reads the price list that comes with genai-prices, without importing the library if it can.

The import takes 32 MiB for good, a quarter of what the agent may use. The list is one generated Python
expression, so its entries are evaluated one at a time, as plain records, and only for vendors in use.
Should a release lay the file out otherwise, the library is imported after all.
"""

import datetime
import importlib.util
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_PROVIDER, _MODEL = b"\n    Provider(", b"\n            ModelInfo("
_MODELS_START, _MODELS_END = b"\n        models=[", b"\n        ],\n    ),"
_ARGUMENT = rb"\n%b(?:%b)=.*+(?:\n%b[ \])].*+)*+"
_OF_PROVIDERS, _OF_MODELS = (
    re.compile(_ARGUMENT % (b" " * indent, names, b" " * indent))
    for indent, names in (
        (8, b"id|provider_match|model_match|fallback_model_providers"),
        (16, b"id|match|prices"),
    )
)
"""The arguments that are needed, each with the lines that it runs on to."""


class _Names(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return SimpleNamespace


def providers(convert: Callable[[Any], _T]) -> list[_T]:
    """Convert each of the library's `Provider`s, or a record with its id and its rules for names."""
    try:
        return [convert(_evaluate(head, _OF_PROVIDERS)) for head, _ in _sections()]
    except Exception as error:  # Whatever is wrong with the file, the library knows how to read it.
        return [convert(provider) for provider in _imported(error)]


def models(provider_id: str, convert: Callable[[Any], _T]) -> list[_T]:
    """Convert each of a provider's `ModelInfo`s, or a record with id, match and prices, in order."""
    try:
        start = b"Provider(\n        id=%b," % repr(provider_id).encode()
        (listed,) = (listed for head, listed in _sections() if head.startswith(start))
        return [convert(_evaluate(model, _OF_MODELS)) for model in _every(_MODEL, listed)]
    except Exception as error:
        return [
            convert(m) for provider in _imported(error) if provider.id == provider_id for m in provider.models
        ]


def _sections() -> Iterator[tuple[bytes, bytes]]:
    spec = importlib.util.find_spec("genai_prices")
    source = Path(spec.origin if spec and spec.origin else "").with_name("data.py").read_bytes()
    for provider in _every(_PROVIDER, source):
        start, end = provider.index(_MODELS_START), provider.rindex(_MODELS_END)
        yield provider[:start], provider[start + len(_MODELS_START) : end]


def _every(start: bytes, source: bytes) -> list[bytes]:
    """Cut before each line that starts so. A regular expression takes ten times as long."""
    found, count = source.split(start)[1:], source.count(b" " + start.strip())
    if not found or len(found) != count:
        raise ValueError(f"found {len(found)} of {count} entries")
    return [start.strip() + entry for entry in found]


def _evaluate(entry: bytes, wanted: re.Pattern[bytes]) -> Any:
    arguments = b"".join(wanted.findall(entry))
    source = (
        b"Entry(%b)" % arguments if arguments else entry.removesuffix(b",")
    )  # A short one is on one line.
    # This is the installed library's own code, which importing it would run too.
    return eval(source, {"__builtins__": {}}, _Names(datetime=datetime, Decimal=Decimal))


def _imported(error: Exception) -> Iterable[Any]:
    log.debug("Importing genai-prices, since its price list cannot be read in parts: %s", error)
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers
