"""Exact percentiles, for as long as there are few enough values to keep."""

import numpy as np

from inferslo.ledger.sums import ALL_TIME
from inferslo.records import MEASURES, Batch, Floats, Ints
from inferslo.slo.sketch import PERCENTILES
from inferslo.slo.windows import Span

MAX_VALUES = 100_000


class ExactPercentiles:
    def __init__(self, span: Span = ALL_TIME) -> None:
        self._span = span
        self._values: dict[str, Floats] = {measure: np.zeros(0) for measure in MEASURES}

    def add(self, batch: Batch, minute: Ints) -> None:
        if not self._values:
            return
        wanted = batch.ok & (minute >= self._span.start) & (minute < self._span.stop)
        for measure, kept in list(self._values.items()):
            seconds = batch.measure(measure)
            self._values[measure] = np.concatenate([kept, seconds[wanted & ~np.isnan(seconds)]])
            if len(self._values[measure]) > MAX_VALUES:
                del self._values[measure]

    def known(self) -> dict[str, list[float]]:
        """Return sketch.PERCENTILES for each measure that has values, and not too many."""
        return {
            m: np.percentile(values, PERCENTILES).tolist()
            for m, values in self._values.items()
            if len(values)
        }
