"""Which objectives are burning now, and since when."""

import numpy as np
from msgspec import Struct

from inferslo.advice.evidence import Observation
from inferslo.advice.onset import MIN_BAD, Stream, log_likelihood_ratio, streams
from inferslo.records import Floats, Ints, Mask
from inferslo.slo.objective import Objective
from inferslo.slo.windows import in_maintenance, minute_of
from inferslo.units import MINUTE

_MIN_LOG_LIKELIHOOD = 8
"""Lower than the onset's, so that a burn which has begun keeps its cause."""
_MIN_SECONDS = 15
_RECOVERY_SECONDS = 30
_RECOVERY_LOG_LIKELIHOOD = 8
_SILENCE_SECONDS = 2 * MINUTE
_MIN_BURN_RATE = 1.5


class Burn(Struct, frozen=True):
    objective: Objective
    since: float
    bad_rows: Ints
    """Rows of the recent sample, from `since` on."""


def burns(observation: Observation) -> list[Burn]:
    found = []
    for objective in observation.objectives:
        if in_maintenance(objective.maintenance, np.array([minute_of(observation.now)]))[0]:
            continue
        alerted = {k.group for k in observation.alerts if (k.kind, k.objective) == ("burn", objective.name)}
        for stream in streams(objective, observation.recent, 1 if alerted else MIN_BAD):
            if burn := _burn(observation, stream, alerted=stream.group in alerted):
                found.append(burn)
    return found


def _burn(observation: Observation, stream: Stream, *, alerted: bool) -> Burn | None:
    """Find the likeliest start of a burn. If that one has ended, look again in what came after it."""
    rows, bad, allowance = stream.rows, stream.bad, float(stream.objective.allowance)
    ts, weight = observation.recent.batch.ts[rows], observation.recent.weight[rows]
    if not alerted and observation.now - ts[-1] > max(_SILENCE_SECONDS, 10 * (ts[-1] - ts[0]) / len(ts)):
        return None
    share = _suffix_sums(weight * bad) / _suffix_sums(weight)
    # The count of rows, not of requests: a thinned sample holds no more evidence than it has rows.
    odds = log_likelihood_ratio(share, np.arange(len(rows), 0.0, -1), allowance)
    first = 0
    while bad[first:].any():
        start = first + int(np.argmax(odds[first:]))
        lasting = observation.now - ts[start] >= _MIN_SECONDS and bad[start:].sum() >= MIN_BAD
        sharp = odds[start] >= _MIN_LOG_LIKELIHOOD and share[start] >= _MIN_BURN_RATE * allowance
        if not (lasting and sharp):
            # An open alert has already shown a burn, however slow. It only has to be going on still.
            if not alerted or first or share[0] <= allowance:
                return None
            start = start if sharp and bad[start:].sum() >= MIN_BAD else 0
        recovered = _recovery(ts[start:], bad[start:], observation.now, allowance)
        if recovered is None:
            return Burn(stream.objective, float(ts[start]), rows[start:][bad[start:]])
        first = start + recovered
    return None


def _recovery(ts: Floats, bad: Mask, now: float, allowance: float) -> int | None:
    """Return the row from which requests look far more like the allowance than like the burn before it."""
    count = np.arange(1.0, len(ts))
    bad_before, bad_after = np.cumsum(bad)[:-1], _suffix_sums(bad.astype(np.float64))[1:]
    healthy = max(allowance, 1e-9)
    burning = np.clip(bad_before / (count + 1), healthy, 1 - 1e-9)
    odds = bad_after * np.log(healthy / burning) + (count[::-1] - bad_after) * np.log(
        (1 - healthy) / (1 - burning)
    )
    calm = bad_after <= np.maximum(2 * allowance, burning / 8) * count[::-1]
    odds = np.where(calm & (ts[1:] <= now - _RECOVERY_SECONDS) & (bad_before >= 3), odds, 0)
    return int(np.argmax(odds)) + 1 if len(odds) and odds.max() >= _RECOVERY_LOG_LIKELIHOOD else None


def _suffix_sums(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]
