"""Records with any keys, nested or not, as columns under dotted names."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from inferslo.collector.columns.names import Names

Columns = dict[str, Sequence[Any]]

_MOST_KEYS = 200
_EMPTY: dict[str, Any] = {}


def gather(records: Sequence[dict[str, Any]], names: Names, seen: set[str], prefix: str = "") -> Columns:
    """Return the columns that may hold a field, and add some of the other keys to `seen`."""
    columns: Columns = {}
    for key in set().union(*records):
        if names.wants(prefix + key) or names.enters(prefix + key):
            columns[prefix + key] = list(map(dict.get, records, repeat(key)))
        elif len(seen) < _MOST_KEYS and len(key) < _MOST_KEYS:
            seen.add(prefix + key)
    return unnest(columns, names, seen)


def unnest(columns: Columns, names: Names, seen: set[str]) -> Columns:
    """Add the columns of nested objects. Where a row also has the dotted name itself, that wins."""
    for key in sorted(filter(names.enters, columns), reverse=True):
        values = columns[key]
        kinds = set(map(type, values))
        if dict not in kinds:
            continue
        objects = (
            values if len(kinds) == 1 else [value if type(value) is dict else _EMPTY for value in values]
        )
        for path, nested in gather(objects, names, seen, f"{key}.").items():
            if (literal := columns.get(path)) is not None:
                nested = [
                    second if first is None else first for first, second in zip(literal, nested, strict=True)
                ]
            columns[path] = nested
    return columns
