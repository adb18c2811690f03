"""Picks out of a sample the requests that a remedy is about."""

import numpy as np

from inferslo.advice.sample import Sampled
from inferslo.records import Batch, Floats, Labels, Mask, Outcome

SERVER_LABELS = ("model", "provider")


def having(batch: Batch, label: str, values: list[str]) -> Mask:
    column = batch.label(label)
    return np.array([value in values for value in column.values], dtype=np.bool_)[column.codes]


def inside(batch: Batch, scope: Labels) -> Mask:
    rows = np.ones(len(batch), dtype=np.bool_)
    for label, value in scope:
        rows &= having(batch, label, [value])
    return rows


def meant_for(batch: Batch, scope: Labels) -> Mask:
    """Like `inside`, but counting what a degraded mode may have sent to another model or provider."""
    kept = tuple(pair for pair in scope if pair[0] not in SERVER_LABELS)
    return inside(batch, scope) | (batch.flag("degraded") & inside(batch, kept))


def refused(batch: Batch) -> Mask:
    """Return the requests that a concurrency limit turned away."""
    return np.asarray(batch.flag("degraded") & (batch.outcome == Outcome.OVERLOADED.value))


def arrivals(batch: Batch) -> Floats:
    return batch.ts - np.nan_to_num(batch.latency_seconds)


def latest(rows: Sampled, now: float, seconds: float, least: int) -> Sampled:
    """Return the requests of the last `seconds`, or the last `least` if those are more."""
    first = int(np.searchsorted(rows.batch.ts, now - seconds, side="right"))
    return rows.take(np.arange(max(min(first, len(rows) - least), 0), len(rows)))


def share(weight: Floats, rows: Mask) -> float:
    total = weight.sum()
    return float(weight[rows].sum() / total) if total else 0.0


class Occupancy:
    """How many requests were between two moments of their lives, at any time."""

    def __init__(self, start: Floats, stop: Floats, weight: Floats) -> None:
        known = stop >= start
        times = np.concatenate([[0.0], start[known], stop[known]])
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        self._count = np.cumsum(np.concatenate([[0.0], weight[known], -weight[known]])[order])
        self._area = np.concatenate([[0.0], np.cumsum(self._count[:-1] * np.diff(self._times))])

    def at(self, times: Floats) -> Floats:
        return self._count[np.searchsorted(self._times, times, side="right") - 1]

    def mean(self, start: Floats, stop: Floats) -> Floats:
        area = np.interp(stop, self._times, self._area) - np.interp(start, self._times, self._area)
        return np.asarray(area / (stop - start))
