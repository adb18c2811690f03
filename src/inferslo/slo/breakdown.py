"""Traffic by route and model, as one sparse vector that adds up across batches and hours.

A key is a scope's number and a cell. The cells are a sketch per measure, then outcomes, then sums.
Numbers beyond those of scopes are minutes, which hold the whole service's sketches for charts.
The ledger stores keys, so cells may be added and never moved.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from inferslo.records import MEASURES, Batch, Floats, Ints, Mask, Outcome
from inferslo.slo import sketch
from inferslo.slo.grouping import Grouping, count_by, sum_by
from inferslo.slo.windows import Span

SUMS = ("input_tokens", "output_tokens", "cached_input_tokens", "cost_usd")
"""The columns that are added up over every outcome."""

CHARTED = ("latency", "ttft")
"""The measures that are kept by time as well as by scope."""

_CELLS = 2**14
_SCOPES = 2**22
_FIRST_TIMED = _SCOPES * _CELLS
_FIRST_OUTCOME = len(MEASURES) * sketch.BINS
_OUTCOMES = 64
_FIRST_SUM = _FIRST_OUTCOME + _OUTCOMES

_Part = tuple[Ints, Ints | Floats]
"""Some keys in order, with their values."""


class Binned:
    """A batch, with the rows that each measure's sketch takes and their bins."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.measures: dict[str, tuple[Mask, Ints]] = {}
        for measure in MEASURES:
            seconds = batch.measure(measure)
            rows = batch.ok & ~np.isnan(seconds)
            self.measures[measure] = rows, sketch.bins_of(seconds[rows])


class Breakdown(Struct, frozen=True):
    keys: Ints
    """Distinct and in order."""
    values: Floats

    @classmethod
    def of(cls, binned: Binned, scope: Ints) -> "Breakdown":
        """Sum up a batch whose row i belongs to scope number `scope[i]`."""
        batch, scopes = binned.batch, Grouping(scope)
        # Scopes are numbered afresh, since close keys are counted without a sort.
        slot = scopes.codes()
        counted: list[_Part] = [_count(scopes.keys, slot, batch.outcome, _FIRST_OUTCOME, _OUTCOMES)]
        for index, (rows, bins) in enumerate(binned.measures.values()):
            counted.append(_count(scopes.keys, slot[rows], bins, index * sketch.BINS, sketch.BINS))
        for index, name in enumerate(SUMS):
            numbers, _, sums = scopes.known(getattr(batch, name))
            counted.append((numbers * _CELLS + (_FIRST_SUM + index), sums))
        return cls._in_order(counted)

    @classmethod
    def by_period(cls, binned: Binned, scope: Ints, period: Ints) -> Iterator[tuple[int, "Breakdown"]]:
        """Sum up a batch apart for each distinct `period[i]`, such as the hour of row i."""
        if (first := int(period.min(initial=_SCOPES**2))) == period.max(initial=0):
            yield first, cls.of(binned, scope)
            return
        for number, keys, values in cls.of(binned, period * _SCOPES + scope)._split(_SCOPES * _CELLS):
            yield number, cls(keys, values)

    @classmethod
    def by_minute(cls, binned: Binned, minute: Ints) -> "Breakdown":
        """Sketch the CHARTED measures of each minute."""
        counted = []
        for measure in CHARTED:
            rows, bins = binned.measures[measure]
            cells, counts = count_by(minute[rows] * sketch.BINS + bins)
            first = _FIRST_TIMED + MEASURES.index(measure) * sketch.BINS
            counted.append((cells + cells // sketch.BINS * (_CELLS - sketch.BINS) + first, counts))
        return cls._in_order(counted)

    @classmethod
    def total(cls, parts: Sequence["Breakdown"]) -> "Breakdown":
        parts = sorted((part for part in parts if len(part.keys)), key=lambda part: len(part.keys))
        if len(parts) < 2:
            return parts[0] if parts else cls(np.zeros(0, dtype=np.int64), np.zeros(0))
        *others, largest = parts
        if len(others) == 1:
            return largest._plus(others[0])
        rest = cls._in_order([(part.keys, part.values) for part in others])
        firsts = np.append(True, rest.keys[1:] != rest.keys[:-1]).nonzero()[0]
        rest = cls(rest.keys[firsts], np.add.reduceat(rest.values, firsts))
        return largest._plus(rest)

    @classmethod
    def _in_order(cls, parts: Sequence[_Part]) -> "Breakdown":
        keys = np.concatenate([keys for keys, _ in parts])
        order = keys.argsort(kind="stable")  # This kind merges parts that are in order already.
        return cls(keys[order], np.concatenate([values for _, values in parts], dtype=np.float64)[order])

    def scoped(self) -> "Breakdown":
        """Return the part that is by route and model."""
        return self._within(0, _FIRST_TIMED)

    def timed(self, span: Span) -> "Breakdown":
        """Return the part that is by minute, for these minutes."""
        return self._within(*(_FIRST_TIMED + minute * _CELLS for minute in span))

    def followed_by(self, later: "Breakdown") -> "Breakdown":
        """Join one whose keys all come after these, as minutes do after scopes."""
        return Breakdown(np.concatenate([self.keys, later.keys]), np.concatenate([self.values, later.values]))

    def moved_to(self, minute: int) -> "Breakdown":
        """Put all of a part that is by minute into one minute."""
        cells = self.overall()
        return Breakdown(_FIRST_TIMED + minute * _CELLS + cells.cells, cells.values)

    def renumbered(self, scopes: Mapping[int, int]) -> "Breakdown":
        """Add each of these scopes to the one that it is mapped to."""
        if not (scopes and len(self.keys)):
            return self
        old, rows = np.unique(self.keys // _CELLS, return_inverse=True)
        new = np.array([scopes.get(scope, scope) for scope in old.tolist()])
        keys, _, (values,) = sum_by(new[rows] * _CELLS + self.keys % _CELLS, self.values)
        return Breakdown(keys, values)

    def overall(self) -> "Cells":
        cells, _, (values,) = sum_by(self.keys % _CELLS, self.values)
        return Cells(cells, values)

    def scopes(self) -> Iterator[tuple[int, "Cells"]]:
        for scope, cells, values in self._split(_CELLS):
            yield scope, Cells(cells, values)

    def _plus(self, more: "Breakdown") -> "Breakdown":
        """Add without a sort, which would take five times the memory of a large total."""
        at = self.keys.searchsorted(more.keys)
        new = self.keys.take(at, mode="clip") != more.keys
        places = at[new]
        at += new.cumsum() - new
        values = np.insert(self.values, places, 0.0)
        values[at] += more.values
        return Breakdown(np.insert(self.keys, places, more.keys[new]), values)

    def _within(self, first: int, stop: int) -> "Breakdown":
        part = slice(*np.searchsorted(self.keys, (first, stop)))
        return Breakdown(self.keys[part], self.values[part])

    def _split(self, size: int) -> Iterator[tuple[int, Ints, Floats]]:
        """Cut at the multiples of `size`, yielding each part's number, and its keys counted from 0."""
        numbers, keys = np.divmod(self.keys, size)
        edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(keys)]
        for start, stop in pairwise(edges):
            yield int(numbers[start]), keys[start:stop], self.values[start:stop]


class Cells(Struct, frozen=True):
    """One scope's part of a breakdown, or all scopes together."""

    cells: Ints
    values: Floats

    def outcomes(self) -> dict[Outcome, int]:
        return {outcome: int(self._value(_FIRST_OUTCOME + outcome) or 0) for outcome in Outcome}

    def sum(self, name: str) -> float | None:
        """Return one of SUMS, or None if no request had it."""
        return self._value(_FIRST_SUM + SUMS.index(name))

    def percentiles(self, measure: str) -> list[float] | None:
        """Return sketch.PERCENTILES of the successful requests, in seconds."""
        first = MEASURES.index(measure) * sketch.BINS
        start, stop = self.cells.searchsorted((first, first + sketch.BINS))
        return sketch.percentiles(self.cells[start:stop] - first, self.values[start:stop])

    def _value(self, cell: int) -> float | None:
        at = int(np.searchsorted(self.cells, cell))
        return float(self.values[at]) if at < len(self.cells) and self.cells[at] == cell else None


def _count(scopes: Ints, slot: Ints, cell: NDArray[np.integer], first: int, width: int) -> tuple[Ints, Ints]:
    """Count rows by scope and by one of `width` cells, and return the keys with their counts."""
    found, counts = count_by(slot * width + cell)
    slots = found // width
    return scopes[slots] * _CELLS + (found - slots * width + first), counts
