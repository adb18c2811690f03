"""Finding a value in a decoded JSON object by its path."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import msgspec

Record = dict[str, Any]
Getter = Callable[[Record], Any]

_ABSENT = (None, "", "-")
_MAX_INNER_JSON = 2**18


@cache
def at(paths: str) -> Getter:
    """Return what reads `a.b`, or the first of `a.b | c` that has a value.

    A key that holds the dots itself wins. `*` is any member or element, the last first. A text on the way is
    read as JSON, which is how a table's export and Azure hold an object.
    """
    choices = [(path, path.split(".")) for path in paths.split(" | ")]

    def get(record: Record) -> Any:
        for path, steps in choices:
            value = record.get(path)
            if value is None and len(steps) > 1:
                value = _follow(record.get(steps[0]), steps[1:])
            if value not in _ABSENT:
                return value
        return None

    return get


def column_at(paths: str, records: Sequence[Record], keys: Collection[str]) -> list[Any]:
    """Do for each record what `at` does. `keys` are all those that the records have."""
    choices = [path for path in paths.split(" | ") if path in keys or path.partition(".")[0] in keys]
    if len(choices) == 1 and ("." not in choices[0] or choices[0].partition(".")[0] not in keys):
        return list(map(dict.get, records, repeat(choices[0])))
    return list(map(at(" | ".join(choices)), records)) if choices else [None] * len(records)


def total(*paths: str) -> Getter:
    """Return what adds the counts that there are. The first must be there."""
    getters = list(map(at, paths))

    def get(record: Record) -> Any:
        first, *more = (getter(record) for getter in getters)
        return first + sum(count for count in more if type(count) is int) if type(first) is int else first

    return get


def when(path: str, words: Mapping[Any, Any], otherwise: Any = None) -> Getter:
    """Return what looks a value up in a table, by its text."""
    getter = at(path)
    return lambda record: words.get(str(getter(record))[:100], otherwise)


def _follow(value: Any, steps: Sequence[str]) -> Any:
    for depth, step in enumerate(steps):
        if type(value) is str and value[:1] in "{[" and len(value) < _MAX_INNER_JSON:
            try:
                value = msgspec.json.decode(value)
            except (ValueError, RecursionError):
                return None
        if step == "*":
            members: Any = value.values() if type(value) is dict else value if type(value) is list else ()
            found = (_follow(member, steps[depth + 1 :]) for member in reversed(members))
            return next((one for one in found if one not in _ABSENT), None)
        if type(value) is not dict:
            return None
        value = value.get(step)
    return value
