"""Exact percentiles, for as long as there are few enough values to keep."""

import numpy as np

from inferslo.records import MEASURES, Batch, Floats
from inferslo.slo.sketch import PERCENTILES

MOST_VALUES = 100_000


class ExactPercentiles:
    def __init__(self) -> None:
        self._values: dict[str, Floats] = {measure: np.zeros(0) for measure in MEASURES}

    def add(self, batch: Batch) -> None:
        for measure, kept in list(self._values.items()):
            seconds = batch.measure(measure)
            self._values[measure] = np.concatenate([kept, seconds[batch.ok & ~np.isnan(seconds)]])
            if len(self._values[measure]) > MOST_VALUES:
                del self._values[measure]

    def known(self) -> dict[str, list[float]]:
        """Return sketch.PERCENTILES for each measure that has values, and not too many."""
        return {
            m: np.percentile(values, PERCENTILES).tolist()
            for m, values in self._values.items()
            if len(values)
        }
