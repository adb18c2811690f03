"""One block's raw columns, asked only what each row has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from inferslo.collector.columns.names import Origin
from inferslo.collector.columns.texts import encode
from inferslo.collector.framing.cells import Scalars, Spliced, Texts, pick
from inferslo.records import Mask

INFERENCE = ("input_tokens", "output_tokens", "ttft")
"""The fields that only a call to a model has."""


class Block:
    def __init__(
        self, columns: Mapping[str, Sequence[Any]], origins: Mapping[str, list[Origin]], rows: int
    ) -> None:
        self.columns, self.origins, self.rows = columns, origins, rows
        self.timed = self.none()
        """Once the values have been read, the rows whose latency is a duration."""
        self._filled: dict[str, Mask] = {}

    def none(self) -> Mask:
        return np.zeros(self.rows, dtype=np.bool_)

    def keys(self, *fields: str) -> list[str]:
        return [origin.key for field in fields for origin in self.origins.get(field, ())]

    def has(self, *fields: str) -> Mask:
        """Return the rows with a value for any of these fields."""
        return self.filled(self.keys(*fields))

    def filled(self, keys: Iterable[str]) -> Mask:
        found = self.none()
        for key in keys:
            if key not in self._filled:
                self._filled[key] = _filled(self.columns[key])
            found |= self._filled[key]
        return found

    def says(self, keys: Iterable[str], test: Callable[[str], object], among: Mask) -> Mask:
        """Return those of these rows whose text under any of the keys passes. Each text is tested once."""
        found, rows = self.none(), np.flatnonzero(among)
        for key in keys if len(rows) else ():
            values = self.columns[key]
            whole = isinstance(values, Spliced)
            column = encode(values if whole else pick(values, rows))
            passed = np.array([bool(test(text)) for text in column.values])
            found[rows] |= passed[column.codes[rows] if whole else column.codes]
        return found


def _filled(values: Sequence[Any]) -> Mask:
    if isinstance(values, Spliced):
        return values.convert(_filled, False)
    if isinstance(values, Texts):
        return values.lengths > 0
    # `all` is the quickest way to ask, and only a zero or false sends a full column the slow way.
    if isinstance(values, Scalars) or all(values):
        return np.ones(len(values), dtype=np.bool_)
    return np.array([value is not None and value != "" for value in values])
