"""genai-prices' usage extractors as plain data, since `instrument` cannot depend on that library."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from genai_prices.data_snapshot import get_snapshot

_WHOLES = ("input_tokens", "output_tokens")
_PARTS = {
    "cache_read_tokens": "cached_input_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "cache_write_1h_tokens": "cache_write_1h_tokens",
    "output_reasoning_tokens": "reasoning_tokens",
}
_ROOTS = ("usage", "usageMetadata")

_TEMPLATE = '''\
"""Where APIs state token counts. Generated from genai-prices' extractors by `make generate`: do not edit."""

PATHS = {{
{paths}}}
"""The field that each path in a usage object belongs to."""

LISTS = {{
{lists}}}
"""Counts that are in a list of objects: the field, the key and value that pick one, and its count's key."""

ON_TOP: dict[tuple[str, str], tuple[str, ...]] = {{
{on_top}}}
"""A count, one that it leaves out, and the providers for which that holds. With none, it always does."""
'''


def files() -> dict[str, str]:
    paths: dict[str, str] = {}
    lists: dict[str, tuple[str, ...]] = {}
    adds: defaultdict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    for provider, mapped in _extractors():
        counted = {path: found for path, found in mapped.items() if not found.isdisjoint((*_WHOLES, *_PARTS))}
        for path, found in counted.items():
            field = next((_PARTS[name] for name in _PARTS if name in found), None)
            if all(isinstance(step, str) for step in path):
                paths.setdefault(".".join(path), field or (min(found) if len(found) == 1 else "extra_tokens"))
            elif field and len(path) == 3:
                lists[path[0]] = (field, *path[1], path[2])
        for whole in _WHOLES:
            for head in (path for path, found in counted.items() if found == {whole}):
                for path in counted.keys() - {head}:
                    if all(isinstance(step, str) for step in path):
                        adds[".".join(head), ".".join(path)][provider] = whole in counted[path]
    on_top = {
        pair: () if all(by.values()) else tuple(name for name, added in by.items() if added)
        for pair, by in sorted(adds.items())
        if any(by.values())
    }
    text = _TEMPLATE.format(paths=_entries(paths), lists=_entries(lists), on_top=_entries(on_top))
    return {"src/inferslo/instrument/usage_paths.py": text}


def _extractors() -> Iterator[tuple[str, dict[tuple[Any, ...], set[str]]]]:
    """Yield each extractor's provider, and what it adds each path to."""
    for provider in get_snapshot().providers:
        for extractor in provider.extractors or ():
            root = _steps(extractor.root)
            if start := next((root.index(name) + 1 for name in _ROOTS if name in root), None):
                mapped = defaultdict(set)
                for mapping in extractor.mappings:
                    mapped[(*root[start:], *_steps(mapping.path))].add(mapping.dest)
                yield provider.id, mapped


def _steps(path: Any) -> tuple[Any, ...]:
    steps = [path] if isinstance(path, str) else path
    return tuple(s if isinstance(s, str) else (s.field, getattr(s.match, "equals", "")) for s in steps)


def _entries(table: dict[Any, Any]) -> str:
    return "".join(f"    {_spell(key)}: {_spell(value)},\n" for key, value in table.items())


def _spell(value: str | tuple[str, ...]) -> str:
    if isinstance(value, str):
        return json.dumps(value)
    return f"({', '.join(map(_spell, value))}{',' * (len(value) == 1)})"
