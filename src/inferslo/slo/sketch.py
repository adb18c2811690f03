"""Percentiles within 1% from counts in logarithmic bins, which add up across time and routes.

The ledger stores bin numbers, so these constants are part of its format.
"""

import math
from collections.abc import Sequence

import numpy as np

from inferslo.records import Floats, Ints

BINS = 2048
PERCENTILES = (50, 95, 99)

_GROWTH = 1.018  # A bin's middle is within 0.9% of everything in it.
_SMALLEST_SECONDS = 1e-7  # Anything up to this is bin 0 and reads as zero.
_MIDDLES = np.append(0.0, _SMALLEST_SECONDS * _GROWTH ** (np.arange(1, BINS) - 0.5))


def bins_of(seconds: Floats) -> Ints:
    steps = np.log(np.maximum(seconds / _SMALLEST_SECONDS, 1.0))
    steps /= math.log(_GROWTH)
    return np.minimum(np.ceil(steps, out=steps), BINS - 1, out=steps).astype(np.int64)


def percentiles(bins: Ints, counts: Floats, wanted: Sequence[float] = PERCENTILES) -> list[float] | None:
    """Interpolate between ranks as an exact percentile does. `bins` must be in order."""
    if not len(bins):
        return None
    ends = counts.cumsum()
    ranks = [percent / 100 * (float(ends[-1]) - 1) for percent in wanted]
    around = ends.searchsorted([whole(rank) for rank in ranks for whole in (math.floor, math.ceil)], "right")
    pairs = _MIDDLES[bins[around]].reshape(-1, 2).tolist()
    return [below + (above - below) * (rank % 1) for (below, above), rank in zip(pairs, ranks, strict=True)]
