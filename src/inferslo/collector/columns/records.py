"""Records with any keys, nested or not, as columns under dotted names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from inferslo.collector.columns.names import Names

Columns = dict[str, list[Any]]
NoteKeys = Callable[[Iterable[str]], None]
"""Is told the keys that hold no field."""

_MAX_COLUMNS = 128
_EMPTY: dict[str, Any] = {}


def gather(records: Sequence[dict[str, Any]], names: Names, note: NoteKeys, prefix: str = "") -> Columns:
    """Return the columns that may hold a field."""
    keys: set[str] = set().union(*records)
    needed = _some(key for key in keys if names.needs(prefix + key))
    note(prefix + key for key in keys - needed)
    return unnest({prefix + key: list(map(dict.get, records, repeat(key))) for key in needed}, names, note)


def chosen_columns(
    records: Sequence[dict[str, Any]], names: Names, note: NoteKeys, own: Collection[str]
) -> Columns:
    """Return the columns that the source names. Only `fields:` may replace one of a format's `own`."""
    found = gather(records, names, note)
    origins = [origin for field in names.mapped for origin in names.resolve(found).get(field, ())]
    mapped = {key for origin in origins for key in (origin.key, origin.minus)}
    return {key: found[key] for key in found if key in mapped or (names.is_chosen(key) and key not in own)}


def patch(
    columns: Columns, rows: int, strays: Mapping[int, dict[str, Any]], names: Names, note: NoteKeys
) -> None:
    """Fill in the rows that a format's fast path left blank."""
    keys: set[str] = set().union(*strays.values())
    needed = _some(filter(names.needs, keys))
    note(keys - needed)
    for key in needed:
        column = columns.setdefault(key, [None] * rows)
        for row, record in strays.items():
            column[row] = record.get(key)


def unnest(columns: Columns, names: Names, note: NoteKeys) -> Columns:
    """Add the columns of nested objects. Where a row also has the dotted name itself, that wins."""
    for key in sorted(filter(names.enters, columns), reverse=True):
        values = columns[key]
        if _all_text(values) or dict not in (kinds := set(map(type, values))):
            continue
        objects = (
            values if len(kinds) == 1 else [value if type(value) is dict else _EMPTY for value in values]
        )
        for path, nested in gather(objects, names, note, f"{key}.").items():
            if (literal := columns.get(path)) is not None:
                nested = [
                    second if first is None else first for first, second in zip(literal, nested, strict=True)
                ]
            columns[path] = nested
    return columns


def _some(keys: Iterable[str]) -> set[str]:
    """A name has endless spellings, and each would take a column."""
    return set(sorted(keys, key=lambda key: (len(key), key))[:_MAX_COLUMNS])


def _all_text(values: list[Any]) -> bool:
    """Joining is the quickest way to ask."""
    try:
        "".join(values)
    except TypeError:
        return False
    return True
