"""Fits the server's model to a log that has latencies alone, or those and token counts."""

import numpy as np

from inferslo.advice.remedies.fitting import MIN_ROWS, nonnegative_fit, token_counts
from inferslo.advice.remedies.occupancy import Occupancy
from inferslo.advice.remedies.server import Server
from inferslo.advice.rows import arrivals
from inferslo.advice.sample import Sampled
from inferslo.records import Floats

_THROUGHPUT_SECONDS = 30


def fit_by_throughput(rows: Sampled, calm: Sampled, since: float, *, stalls: bool) -> Server | None:
    """Take a request's cost from the quickest ones, and the batch size from the busiest stretch.

    Latencies cannot show whether a prompt `stalls` the other requests, so the diagnosis has to say.
    """
    rows, calm = (each.where(each.batch.ok & (each.batch.latency_seconds > 0)) for each in (rows, calm))
    if len(rows) < MIN_ROWS:
        return None
    ended = rows.batch.ts
    span = min(_THROUGHPUT_SECONDS * max(1, 60 / max((ended > since).sum(), 20)), ended[-1] - ended[0])
    if span <= 0:
        return None
    step, per_token = _unloaded_costs(calm, 95) if len(calm) >= 3 * MIN_ROWS else _unloaded_costs(rows, 20)

    def busiest(seconds: Floats) -> float:
        done = np.cumsum(rows.weight * seconds)
        busy = (done - np.interp(ended - span, ended, done)) / span
        return float(np.percentile(busy[ended >= min(since + span, ended[-1])], 75))

    inputs, outputs = token_counts(rows)
    stall = per_token if stalls else 0.0
    unstalled = max(1 - busiest(stall * inputs), 0.1)
    slots = max(busiest(step * outputs + (per_token - stall) * inputs) / unstalled, 1e-3)
    if stalls and (ended < since).any():
        # Stalls make requests late without filling the server, which held this many at ease before.
        in_flight = Occupancy(arrivals(rows.batch), ended, rows.weight).at(ended[ended < since] - 1e-6)
        slots = max(slots, float(np.percentile(in_flight, 95)))
    return Server(
        slots=slots,
        step_seconds=step,
        prefill_seconds=step,
        prefill_seconds_per_token=per_token,
        stall_seconds_per_token=stall,
        rough=bool(np.isnan(rows.batch.output_tokens).all()),
    )


def _unloaded_costs(rows: Sampled, quickest_percent: float) -> list[float]:
    inputs, outputs = token_counts(rows)
    seconds = rows.batch.latency_seconds
    quick = seconds / outputs <= np.percentile(seconds / outputs, quickest_percent)
    terms = np.column_stack([outputs, inputs])[quick] / seconds[quick, None]
    return nonnegative_fit(terms, np.ones(len(terms)))
