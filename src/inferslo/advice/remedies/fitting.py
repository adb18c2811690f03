"""What both ways of fitting the server's model need."""

import numpy as np

from inferslo.advice.sample import Sampled, percentile
from inferslo.records import Floats

MIN_ROWS = 10


def token_counts(rows: Sampled) -> tuple[Floats, Floats]:
    """Return input and output tokens, with the usual count for those that are unknown."""
    inputs, outputs = (
        np.where(np.isnan(tokens), percentile(tokens, rows.weight, 50) or 0, tokens)
        for tokens in (rows.batch.input_tokens, rows.batch.output_tokens)
    )
    return inputs, np.maximum(outputs, 1)


def nonnegative_fit(terms: Floats, observed: Floats) -> list[float]:
    """Least squares with no negative cost, and a first one above zero."""
    used = np.abs(terms).sum(axis=0) > 0
    costs = np.zeros(len(used))
    while used.any():
        costs[:] = 0
        costs[used] = np.linalg.lstsq(terms[:, used], observed, rcond=None)[0]
        if (costs >= 0).all():
            break
        used &= costs >= 0
    return [max(float(costs[0]), 1e-9), *np.maximum(costs[1:], 0).tolist()]
