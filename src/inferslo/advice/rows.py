"""What diagnosis and remedies both ask of each request: its labels, and when it arrived."""

import numpy as np

from inferslo.records import Batch, Floats, Labels, Mask


def having(batch: Batch, label: str, values: list[str]) -> Mask:
    column = batch.label(label)
    return np.array([value in values for value in column.values], dtype=np.bool_)[column.codes]


def inside(batch: Batch, scope: Labels) -> Mask:
    rows = np.ones(len(batch), dtype=np.bool_)
    for label, value in scope:
        rows &= having(batch, label, [value])
    return rows


def arrivals(batch: Batch) -> Floats:
    return batch.ts - np.nan_to_num(batch.latency_seconds)
