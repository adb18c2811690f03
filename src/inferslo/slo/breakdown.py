"""Traffic by route and model, as one sparse vector that adds up across batches and hours.

A key is a scope's number and a cell. The cells are a sketch per measure, then outcomes, then sums.
Numbers beyond those of scopes are minutes, which hold the whole service's sketches for charts.
The ledger stores keys, so cells may be added and never moved.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from inferslo.records import MEASURES, Batch, Floats, Ints, Outcome
from inferslo.slo import sketch
from inferslo.slo.grouping import sum_by, sum_known
from inferslo.slo.windows import Span

SUMS = ("input_tokens", "output_tokens", "cached_input_tokens", "cost_usd")
"""The columns that are added up over every outcome."""

CHARTED = ("latency", "ttft")
"""The measures that are kept by time as well as by scope."""

_CELLS = 2**14
_SCOPES = 2**22
_FIRST_TIMED = _SCOPES * _CELLS
_FIRST_OUTCOME = len(MEASURES) * sketch.BINS
_FIRST_SUM = _FIRST_OUTCOME + 64


@dataclass(frozen=True, slots=True)
class Breakdown:
    keys: Ints
    """Distinct and in order."""
    values: Floats

    @classmethod
    def of(cls, batch: Batch, scope: Ints) -> "Breakdown":
        """Sum up a batch whose row i belongs to scope number `scope[i]`."""
        base = scope * _CELLS
        counted = [base + _FIRST_OUTCOME + batch.outcome]
        for index, measure in enumerate(MEASURES):
            seconds = batch.measure(measure)
            rows = batch.ok & ~np.isnan(seconds)
            counted.append(base[rows] + index * sketch.BINS + sketch.bins_of(seconds[rows]))
        cells, counts, _ = sum_by(np.concatenate(counted))
        keys, values = [cells], [counts.astype(np.float64)]
        for index, name in enumerate(SUMS):
            scopes, _, sums = sum_known(scope, getattr(batch, name))
            keys.append(scopes * _CELLS + _FIRST_SUM + index)
            values.append(sums)
        order = np.argsort(joined := np.concatenate(keys), kind="stable")
        return cls(joined[order], np.concatenate(values)[order])

    @classmethod
    def by_period(cls, batch: Batch, scope: Ints, period: Ints) -> Iterator[tuple[int, "Breakdown"]]:
        """Sum up a batch apart for each distinct `period[i]`, such as the hour of row i."""
        whole = cls.of(batch, period * _SCOPES + scope)
        for number, keys, values in whole._split(_SCOPES * _CELLS):
            yield number, cls(keys, values)

    @classmethod
    def by_minute(cls, batch: Batch, minute: Ints) -> "Breakdown":
        """Sketch the CHARTED measures of each minute."""
        counted = []
        for measure in CHARTED:
            seconds = batch.measure(measure)
            rows = batch.ok & ~np.isnan(seconds)
            first = _FIRST_TIMED + MEASURES.index(measure) * sketch.BINS
            counted.append(minute[rows] * _CELLS + first + sketch.bins_of(seconds[rows]))
        keys, counts, _ = sum_by(np.concatenate(counted))
        return cls(keys, counts.astype(np.float64))

    @classmethod
    def total(cls, parts: Sequence["Breakdown"]) -> "Breakdown":
        if not parts:
            return cls(np.zeros(0, dtype=np.int64), np.zeros(0))
        keys = np.concatenate([part.keys for part in parts])
        distinct, _, (values,) = sum_by(keys, np.concatenate([part.values for part in parts]))
        return cls(distinct, values)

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

    def overall(self) -> "Cells":
        cells, _, (values,) = sum_by(self.keys % _CELLS, self.values)
        return Cells(cells, values)

    def scopes(self) -> Iterator[tuple[int, "Cells"]]:
        for scope, cells, values in self._split(_CELLS):
            yield scope, Cells(cells, values)

    def _within(self, first: int, stop: int) -> "Breakdown":
        part = slice(*np.searchsorted(self.keys, (first, stop)))
        return Breakdown(self.keys[part], self.values[part])

    def _split(self, size: int) -> Iterator[tuple[int, Ints, Floats]]:
        """Cut at the multiples of `size`, yielding each part's number, and its keys counted from 0."""
        numbers, keys = np.divmod(self.keys, size)
        edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(keys)]
        for start, stop in pairwise(edges):
            yield int(numbers[start]), keys[start:stop], self.values[start:stop]


@dataclass(frozen=True, slots=True)
class Cells:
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
        start, stop = np.searchsorted(self.cells, (first, first + sketch.BINS))
        return sketch.percentiles(self.cells[start:stop] - first, self.values[start:stop])

    def _value(self, cell: int) -> float | None:
        at = int(np.searchsorted(self.cells, cell))
        return float(self.values[at]) if at < len(self.cells) and self.cells[at] == cell else None
