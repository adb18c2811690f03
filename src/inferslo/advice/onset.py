"""Whether an objective is clearly burning now: sooner than a page, and never by chance.

A healthy queue makes slow requests in clusters, so a count alone proves nothing. The burn has to last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct

from inferslo.advice.evidence import RECENT_SECONDS
from inferslo.advice.sample import Sampled
from inferslo.records import Floats, Ints, Labels, Mask
from inferslo.slo.judge import judge
from inferslo.slo.objective import Limit, Objective
from inferslo.slo.windows import in_maintenance
from inferslo.units import MINUTE

MIN_BAD = 6
_FAR_OVER_LIMIT = 3
"""A healthy queue does not put a request this many times over its limit."""
_MIN_LOG_LIKELIHOOD = 11
_LATEST_EDGES = np.array([0, 30, 60])
"""A burn is over once the last half minute or minute has far fewer bad requests than it would make."""
_MIN_INDEPENDENT = 5
"""With this many, a minute in which nearly every request is bad is still clear."""
_LEAD_IN_EDGES = np.arange(-RECENT_SECONDS, -5 * MINUTE + 1, 30)
"""It ends early, so that a burn is not taken for clustering before a longer test can see it."""


class Stream(Struct, frozen=True):
    """The rows that one objective, or one of its groups, judged, in order of time."""

    objective: Objective
    group: Labels
    rows: Ints
    bad: Mask


class _Test(Struct, frozen=True):
    """A burn passes if `burning` of the latest `slices` burn, and it is clear without the `spared` worst."""

    slice_seconds: float
    slices: int
    burning: int
    spared: int
    least_share: float
    independent_per_second: float
    """Requests close in time share their fate, so any beyond this rate add no evidence."""
    wary: bool = False
    """Whether to ask for more where bad requests have lately come in clusters, as in a busy queue."""


_FAILED = (_Test(10, 6, 3, 1, 0.02, 4),)
_FAR_TOO_SLOW = (_Test(10, 3, 3, 0, 0.8, 4),)
_BAD = (_Test(15, 6, 5, 2, 0.05, 1, wary=True), _Test(50, 6, 5, 2, 0.02, 0.5), _Test(140, 6, 5, 2, 0.01, 0.3))


def burning_at(objectives: Sequence[Objective], sampled: Sampled, moments: Floats) -> Mask:
    """Return the moments at which some objective or group is clearly burning. It looks 15 minutes back."""
    found = np.zeros(len(moments), dtype=np.bool_)
    for objective in objectives:
        working = ~in_maintenance(objective.maintenance, (moments // MINUTE).astype(np.int64))
        far = None
        for stream in streams(objective, sampled, MIN_BAD):
            if far is None:
                far = judge(
                    replace(objective, limits=tuple(map(_widened, objective.limits))), sampled.batch
                ).bad
            failed = np.isin(sampled.batch.outcome[stream.rows], objective.bad_outcomes)
            for tests, bad in ((_FAILED, failed), (_FAR_TOO_SLOW, far[stream.rows]), (_BAD, stream.bad)):
                if np.count_nonzero(bad) >= MIN_BAD:
                    tally = _Tally(sampled, stream.rows, bad & stream.bad)
                    for test in tests:
                        found |= working & _passes(test, tally, float(objective.allowance), moments)
    return found


def streams(objective: Objective, sampled: Sampled, least_bad: int) -> Iterator[Stream]:
    """Yield the objective as a whole and each group, if it has this many bad rows outside maintenance."""
    verdicts, ts = judge(objective, sampled.batch), sampled.batch.ts
    rows = np.flatnonzero(verdicts.judged & ~np.isnan(ts))
    rows = rows[~in_maintenance(objective.maintenance, (ts[rows] // MINUTE).astype(np.int64))]
    rows = rows[np.argsort(ts[rows], kind="stable")]
    bad, group = verdicts.bad[rows], verdicts.group[rows]
    if np.count_nonzero(bad) >= least_bad:
        yield Stream(objective, (), rows, bad)
    if objective.group_by:
        for index in np.flatnonzero(np.bincount(group[bad]) >= least_bad).tolist():
            yield Stream(objective, verdicts.groups[index], rows[group == index], bad[group == index])


def log_likelihood_ratio(share: Floats, requests: Floats, allowance: float) -> Floats:
    """Return the log-likelihood ratio of this bad share against the allowance. Larger is surer."""
    allowance = min(max(allowance, 1e-9), 1 - 1e-6)
    share = np.clip(share, allowance, 1 - 1e-9)
    return requests * (
        share * np.log(share / allowance) + (1 - share) * np.log((1 - share) / (1 - allowance))
    )


def _widened(limit: Limit) -> Limit:
    return Limit(
        limit.measure,
        limit.seconds * _FAR_OVER_LIMIT,
        limit.seconds_per_input_token * _FAR_OVER_LIMIT,
        limit.seconds_per_output_token * _FAR_OVER_LIMIT,
    )


class _Tally:
    def __init__(self, sampled: Sampled, rows: Ints, bad: Mask) -> None:
        self._ts, weight = sampled.batch.ts[rows], sampled.weight[rows]
        self._sums = np.zeros((3, len(rows) + 1))
        np.cumsum([weight, weight * bad, bad], axis=1, out=self._sums[:, 1:])

    def between(self, edges: Floats) -> Floats:
        """Return the requests, bad requests and bad rows between neighbouring edges."""
        return np.diff(self._sums[:, np.searchsorted(self._ts, edges, side="right")])


def _clustering(tally: _Tally, moments: Floats) -> Floats:
    """Return how many times more the lead-in's bad counts vary than independent requests' would."""
    total, bad, _ = tally.between(moments[:, None] + _LEAD_IN_EDGES)
    share = bad.sum(axis=1) / np.maximum(total.sum(axis=1), 1)
    spread = ((bad - share[:, None] * total) ** 2).sum(axis=1)
    return np.asarray(np.maximum(spread / np.maximum(bad.sum(axis=1) * (1 - share), 1), 1))


def _passes(test: _Test, tally: _Tally, allowance: float, moments: Floats) -> Mask:
    total, bad, bad_rows = tally.between(moments[:, None] + test.slice_seconds * np.arange(-test.slices, 1))
    shares = bad / np.maximum(total, 1e-9)
    least = min(max(3 * allowance, test.least_share), max((1 + allowance) / 2, test.least_share))
    burning = shares >= least * 0.75
    suspect = (burning.sum(axis=1) >= test.burning) & burning[:, -2:].any(axis=1)
    if not suspect.any():
        return np.asarray(suspect)
    kept = np.argsort(shares, axis=1)[:, : test.slices - test.spared]
    kept_total, kept_bad = (np.take_along_axis(part, kept, axis=1).sum(axis=1) for part in (total, bad))
    share = kept_bad / np.maximum(kept_total, 1e-9)
    independent = np.minimum(kept_total, test.independent_per_second * test.slice_seconds * kept.shape[1])
    if test.wary:
        independent = np.minimum(
            independent, np.maximum(kept_total / _clustering(tally, moments), _MIN_INDEPENDENT)
        )
    latest_total, latest_bad, _ = -tally.between(moments[:, None] - _LATEST_EDGES).cumsum(axis=2)
    expected = share[:, None] * latest_total
    over = ((expected >= 4) & (latest_bad < expected / 4)).any(axis=1)
    return np.asarray(
        suspect
        & (bad_rows.sum(axis=1) >= MIN_BAD)
        & (share >= least)
        & (log_likelihood_ratio(share, independent, allowance) >= _MIN_LOG_LIKELIHOOD)
        & ~over
    )
