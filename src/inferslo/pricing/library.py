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

_PROVIDER = re.compile(rb"\n {4}(Provider\(\n.*?)\n {8}models=\[(\n.*?)\n {8}\],\n {4}\),", re.DOTALL)
_MODEL = re.compile(rb"\n {12}(ModelInfo\(.*?\)),?(?=\n {12}ModelInfo\(|\Z)", re.DOTALL)


class _Names(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return SimpleNamespace


def providers(convert: Callable[[Any], _T]) -> list[_T]:
    """Convert each of the library's `Provider`s, or its likeness without the models."""
    try:
        return [convert(_evaluate(head + b")")) for head, _ in _sections()]
    except Exception as error:  # Whatever is wrong with the file, the library knows how to read it.
        return [convert(provider) for provider in _imported(error)]


def models(provider_id: str, convert: Callable[[Any], _T]) -> list[_T]:
    """Convert each of a provider's `ModelInfo`s, or its likeness, in the order they are tried."""
    try:
        start = b"Provider(\n        id=%b," % repr(provider_id).encode()
        (listed,) = (listed for head, listed in _sections() if head.startswith(start))
        return [convert(_evaluate(model[1])) for model in _every(_MODEL, b"ModelInfo(", listed)]
    except Exception as error:
        return [
            convert(m) for provider in _imported(error) if provider.id == provider_id for m in provider.models
        ]


def _sections() -> Iterator[tuple[bytes, bytes]]:
    spec = importlib.util.find_spec("genai_prices")
    source = Path(spec.origin if spec and spec.origin else "").with_name("data.py").read_bytes()
    return ((found[1], found[2]) for found in _every(_PROVIDER, b" Provider(", source))


def _every(pattern: re.Pattern[bytes], mark: bytes, source: bytes) -> list[re.Match[bytes]]:
    found = list(pattern.finditer(source))
    if not found or len(found) != source.count(mark):
        raise ValueError(f"found {len(found)} of {source.count(mark)} entries")
    return found


def _evaluate(source: bytes) -> Any:
    # This is the installed library's own code, which importing it would run too.
    return eval(source, {"__builtins__": {}}, _Names(datetime=datetime, Decimal=Decimal))


def _imported(error: Exception) -> Iterable[Any]:
    log.debug("Importing genai-prices, since its price list cannot be read in parts: %s", error)
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers
