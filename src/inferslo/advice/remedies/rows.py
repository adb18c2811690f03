"""Picks out of a sample the requests that a remedy is about."""

import numpy as np

from inferslo.advice.rows import inside
from inferslo.advice.sample import Sampled
from inferslo.records import Batch, Floats, Labels, Mask, Outcome

SERVER_LABELS = ("model", "provider")


def meant_for(batch: Batch, scope: Labels) -> Mask:
    """Like `inside`, but counting what a degraded mode may have sent to another model or provider."""
    kept = tuple(pair for pair in scope if pair[0] not in SERVER_LABELS)
    return inside(batch, scope) | (batch.flag("degraded") & inside(batch, kept))


def refused(batch: Batch) -> Mask:
    """Return the requests that a concurrency limit turned away."""
    return np.asarray(batch.flag("degraded") & (batch.outcome == Outcome.OVERLOADED.value))


def latest(rows: Sampled, now: float, seconds: float, least: int) -> Sampled:
    """Return the requests of the last `seconds`, or the last `least` if those are more."""
    first = int(np.searchsorted(rows.batch.ts, now - seconds, side="right"))
    return rows.take(np.arange(max(min(first, len(rows) - least), 0), len(rows)))


def share(weight: Floats, rows: Mask) -> float:
    total = weight.sum()
    return float(weight[rows].sum() / total) if total else 0.0
