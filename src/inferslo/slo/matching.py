"""Picks out the requests that a `match:` names."""

import numpy as np

from inferslo.records import Batch, Mask

Match = tuple[tuple[str, tuple[str, ...]], ...]
"""Labels, each with the patterns of which its value must fit one."""


def matching(match: Match, batch: Batch) -> Mask:
    matched = np.ones(len(batch), dtype=np.bool_)
    for label, patterns in match:
        column = batch.label(label)
        wanted = [any(fits(value, pattern) for pattern in patterns) for value in column.values]
        matched &= np.array(wanted, dtype=np.bool_)[column.codes]
    return matched


def covers(wide: Match, narrow: Match) -> bool:
    """Say whether every request that `narrow` names is one that `wide` names too."""
    values = dict(narrow)
    return all(
        any(fits(value, pattern) for pattern in patterns)
        for label, patterns in wide
        for value in values.get(label, ("*",))
    )


def fits(value: str, pattern: str) -> bool:
    # Not fnmatch: model names such as `sonnet[1m]` must match themselves.
    if "*" not in pattern:
        return value == pattern
    first, *middle, last = pattern.split("*")
    position = len(first)
    for part in middle:
        position = value.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return value.startswith(first) and len(value) - position >= len(last) and value.endswith(last)
