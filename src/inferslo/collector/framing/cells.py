"""Columns of raw values that are kept in arrays, so that no Python object is made for each.

Each reads as the list that it stands for. The converters know them, and take the arrays whole.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferslo.records import Ints, Mask

Words = NDArray[np.uint64]
WORD = np.dtype("<u8")
"""Eight bytes of text, the first of them lowest."""

Part = tuple[Ints, Sequence[Any]]
"""Some rows of a column, in rising order, and their values."""


@dataclass(frozen=True, eq=False)
class Scalars(Sequence[Any]):
    """Numbers or booleans."""

    array: NDArray[Any]

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, row: Any) -> Any:
        return self.array[row].tolist()

    def __iter__(self) -> Iterator[Any]:
        values: list[Any] = self.array.tolist()
        return iter(values)


@dataclass(frozen=True, eq=False)
class Texts(Sequence[str]):
    """Short texts with no line feed or NUL. Invalid UTF-8 reads as U+FFFD."""

    words: Words
    """Text i is `words[:, i]`, followed by at least one zero byte."""
    lengths: Ints
    """In bytes."""

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: Any) -> Any:
        return self.words[:, row].tobytes().rstrip(b"\0").decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return iter(self.joined(b"\n").decode(errors="replace").split("\n")[:-1])

    def joined(self, end: bytes) -> bytes:
        """Return the texts end to end, each followed by this one byte."""
        cells = self.words.T.copy().view(np.uint8)
        cells[:, -1] = ord(end)
        return cells.tobytes().translate(None, b"\0")

    def characters(self) -> NDArray[np.uint8]:
        """Return the bytes, with one text in each column."""
        cells = self.words.view(np.uint8).reshape(len(self.words), len(self), 8)
        return cells.transpose(0, 2, 1).reshape(8 * len(self.words), len(self))

    def take(self, rows: Ints) -> Texts:
        """The rows are given in rising order."""
        if len(rows) == len(self):
            return self
        return Texts(self.words.take(rows, axis=1), self.lengths[rows])


@dataclass(frozen=True, eq=False)
class Spliced(Sequence[Any]):
    """A column whose rows were read in different ways. A row that is in no part holds None."""

    parts: Sequence[Part]
    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: Any) -> Any:
        part, index = self._homes[:, row].tolist()
        return None if part < 0 else self.parts[part][1][index]

    def __iter__(self) -> Iterator[Any]:
        column = np.full(self.rows, None, dtype=object)
        for rows, values in self.parts:
            column[rows] = np.fromiter(values, object, len(values))
        return iter(column)

    def convert(self, convert: Callable[[Sequence[Any]], NDArray[Any]], missing: float) -> NDArray[Any]:
        """Convert each part by itself. `missing` is what None converts to."""
        column = np.full(self.rows, missing)
        for rows, values in self.parts:
            column[rows] = convert(values)
        return column

    @cached_property
    def _homes(self) -> NDArray[np.int32]:
        homes = np.full((2, self.rows), -1, dtype=np.int32)
        for part, (rows, _) in enumerate(self.parts):
            homes[0][rows], homes[1][rows] = part, np.arange(len(rows))
        return homes


def splice(parts: Sequence[Part], rows: int) -> Sequence[Any]:
    parts = [part for part in parts if len(part[0])]
    return parts[0][1] if parts and len(parts[0][0]) == rows else Spliced(parts, rows)


def part_of(values: Sequence[Any], among: Mask) -> Part:
    rows = np.arange(len(among)) if among.all() else np.flatnonzero(among)
    return rows, pick(values, rows)


def pick(values: Sequence[Any], rows: Ints) -> Sequence[Any]:
    """Return some rows of a column. They are given in rising order."""
    if len(rows) == len(values):
        return values
    if isinstance(values, Texts):
        return values.take(rows)
    if isinstance(values, Scalars):
        return Scalars(values.array[rows])
    if isinstance(values, range):
        return Scalars(values.start + values.step * rows)
    return [values[row] for row in rows.tolist()]
