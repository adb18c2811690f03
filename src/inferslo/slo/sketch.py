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


def bins_of(seconds: Floats) -> Ints:
    steps = np.log(np.maximum(seconds / _SMALLEST_SECONDS, 1.0))
    steps /= math.log(_GROWTH)
    return np.minimum(np.ceil(steps, out=steps), BINS - 1, out=steps).astype(np.int64)


def percentiles(bins: Ints, counts: Floats, wanted: Sequence[float] = PERCENTILES) -> list[float] | None:
    """Interpolate between ranks as an exact percentile does. `bins` must be in order."""
    if not len(bins):
        return None
    ends = np.cumsum(counts)
    ranks = np.array(wanted) / 100 * (ends[-1] - 1)
    middles = np.where(bins > 0, _SMALLEST_SECONDS * _GROWTH ** (bins - 0.5), 0.0)
    below = middles[np.searchsorted(ends, np.floor(ranks), side="right")]
    above = middles[np.searchsorted(ends, np.ceil(ranks), side="right")]
    return [float(value) for value in below + (above - below) * (ranks % 1)]
