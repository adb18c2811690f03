"""Small sums over a weighted sample, and the label that sets some of its rows apart."""

from collections.abc import Sequence
from math import nan

import numpy as np

from inferslo.advice.rows import inside
from inferslo.advice.sample import Sampled, percentile
from inferslo.records import Floats, Labels, Mask

_MIN_MAJORITY = 0.8
_MIN_OTHERS = 8
MIN_TO_BLAME = 3
"""One or two bad requests share a label by chance."""
_MAX_UNKNOWN_SHARE = 0.7


def mean(values: Floats, weight: Floats) -> float:
    """Return the mean of the known values. Without any it is NaN, which fails every comparison."""
    known = ~np.isnan(values)
    total = weight[known].sum()
    return float(values[known] @ weight[known] / total) if total else nan


def quantile(values: Floats, weight: Floats, percent: float = 50) -> float:
    value = percentile(values, weight, percent)
    return nan if value is None else value


def share(sampled: Sampled, rows: Mask) -> float:
    return float(sampled.weight[rows].sum() / sampled.requests) if len(sampled) else nan


def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else nan


def logged(values: Floats) -> bool:
    """Whether enough rows have this field to reason from it."""
    return bool(len(values)) and bool(np.isnan(values).mean() <= _MAX_UNKNOWN_SHARE)


def totals(sampled: Sampled, name: str, amounts: Floats) -> dict[str, float]:
    """Add up an amount per row by the values of one label."""
    column, sums = sampled.batch.label(name), dict[str, float]()
    for code, amount in enumerate(np.bincount(column.codes, amounts).tolist()):
        if amount:
            sums[column.values[code]] = sums.get(column.values[code], 0) + amount
    return sums


def commonest(sampled: Sampled, name: str, rows: Mask) -> str:
    """Return the label's value on most of these rows, or "" if none has most."""
    sums = totals(sampled, name, sampled.weight * rows)
    value = max(sums, key=sums.__getitem__, default="")
    return value if value and sums[value] >= _MIN_MAJORITY * sum(sums.values()) else ""


def label_to_blame(sampled: Sampled, rows: Mask, names: Sequence[str]) -> Labels:
    """Return the label value that has most of these rows while other traffic has few. Earlier names win."""
    best: Labels = ()
    best_share = 0.0
    for name in names:
        if value := commonest(sampled, name, rows):
            theirs = inside(sampled.batch, ((name, value),))
            own, others = (mean(rows[part].astype(float), sampled.weight[part]) for part in (theirs, ~theirs))
            enough = np.count_nonzero(~theirs) * own >= _MIN_OTHERS / 2
            enough &= np.count_nonzero(rows & theirs) >= MIN_TO_BLAME
            if enough and others <= own / 8 and own > 1.5 * best_share:
                best, best_share = ((name, value),), own
    return best
