"""Numbering rows by a key."""

import numpy as np

from inferslo.records import Ints


def dense(keys: Ints) -> tuple[Ints, Ints]:
    """Return each row's index among the distinct keys, and those in order. No key may be negative."""
    if keys.max() > 8 * len(keys):
        distinct, codes = np.unique(keys, return_inverse=True)
        return codes, distinct
    # Small keys index an array directly, which saves the sort.
    used = np.bincount(keys) > 0
    return (used.cumsum() - 1)[keys], np.flatnonzero(used)
