"""Adding up columns by key."""

import numpy as np
from numpy.typing import NDArray

from inferslo.records import Floats, Ints


def sum_by(keys: Ints, *weights: NDArray[np.generic]) -> tuple[Ints, Ints, list[Floats]]:
    """Return the distinct keys in order, how many rows each has, and each weight's sums."""
    if not len(keys):
        return keys, keys, [np.zeros(0) for _ in weights]
    low, high = int(keys.min()), int(keys.max())
    if low == high:
        return (
            keys[:1],
            np.array([len(keys)]),
            [weight.sum(dtype=np.float64, keepdims=True) for weight in weights],
        )
    if high - low <= 8 * len(keys):
        # Close keys index an array directly, which saves the sort.
        slots = keys - low
        rows = np.bincount(slots)
        used = rows.nonzero()[0]
        return used + low, rows[used], [_sums(slots, weight)[used] for weight in weights]
    if not weights:
        distinct, rows = np.unique(keys, return_counts=True)
        return distinct, rows, []
    distinct, slots, rows = np.unique(keys, return_inverse=True, return_counts=True)
    return distinct, rows, [_sums(slots, weight) for weight in weights]


def sum_known(keys: Ints, values: Floats) -> tuple[Ints, Ints, Floats]:
    """Like `sum_by`, for one column whose unknown values are left out."""
    unknown = np.isnan(values)
    if unknown.any():
        keys, values = keys[~unknown], values[~unknown]
    distinct, rows, (sums,) = sum_by(keys, values)
    return distinct, rows, sums


def _sums(slots: Ints, weight: NDArray[np.generic]) -> Floats:
    return np.asarray(np.bincount(slots, weights=weight.astype(np.float64, copy=False)), dtype=np.float64)
