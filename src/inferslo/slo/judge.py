"""Judges each request against an objective's own limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inferslo.records import Batch, BlindSpot, Floats, Ints, Labels, Mask, Outcome
from inferslo.slo.blind_spots import by_speed_alone, in_doubt, unjudgeable
from inferslo.slo.counts import Counts
from inferslo.slo.grouping import sum_by
from inferslo.slo.matching import matching
from inferslo.slo.objective import Limit, Objective

ROUNDING_SECONDS = 1e-9
"""Limits are inclusive, and in floats (1.3 s − 0.3 s) ÷ 20 is a hair over 50 ms."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    """What one objective made of each row of a batch."""

    judged: Mask
    bad: Mask
    unmeasured: Mapping[str, Mask]
    """By measure, the successful requests on which a limit had to be skipped."""
    group: Ints
    groups: Sequence[Labels]
    blind: Mapping[BlindSpot, Mask]
    """By cause, the requests that are not judged because they could only have been good, or are in doubt."""

    def counts(self, minute: Ints, only: Mask | None = None) -> Counts:
        """Add up the judged rows, or `only` some of them, by group and minute."""
        rows = self.judged if only is None else self.judged & only
        width = max(len(self.groups), 1)
        # Counting the rows that are left out as well costs less than picking the others.
        keys, _, (bad, total) = sum_by(
            minute * width + self.group if width > 1 else minute, self.bad & rows, rows
        )
        some = total > 0
        minutes, groups = np.divmod(keys[some], width)
        return Counts(self.groups, groups, minutes, bad[some].astype(np.int64), total[some].astype(np.int64))


def judge(objective: Objective, batch: Batch) -> Verdicts:
    matched = _matching(objective, batch)
    measured = np.zeros(len(batch), dtype=np.bool_)
    slow = measured.copy()
    unmeasured = {}
    for limit in objective.limits:
        excess = _excess_seconds(limit, batch)
        known = ~np.isnan(excess)
        measured |= known
        slow |= excess > ROUNDING_SECONDS
        unmeasured[limit.measure] = matched & batch.ok & ~known
    # A failure that was already too slow is a user who gave up waiting; a fast one says nothing of speed.
    slow &= batch.outcome != Outcome.INVALID.value
    if objective.kind == "latency":
        judged, bad = (batch.ok & measured) | slow, slow
    else:
        bad = np.array([each in objective.bad_outcomes for each in Outcome]).take(batch.outcome) | slow
        judged = batch.ok | bad
    blind = unjudgeable(objective, batch, matched & ~measured)
    for rows in blind.values():
        matched = matched & ~rows
    if objective.kind == "goodput":
        blind |= by_speed_alone(batch, judged & matched)
    blind |= in_doubt(batch, judged & matched)
    group, groups = batch.combinations(objective.group_by)
    return Verdicts(judged & matched, bad & matched, unmeasured, group, groups, blind)


def _matching(objective: Objective, batch: Batch) -> Mask:
    return matching(objective.match, batch) & (batch.synthetic == objective.synthetic)


def _excess_seconds(limit: Limit, batch: Batch) -> Floats:
    """Return how far each request is over the limit: NaN where that cannot be known."""
    seconds = batch.measure(limit.measure)
    tokenless = ~batch.ok & np.isnan(batch.ttft_seconds) & ~(batch.output_tokens > 0)
    if limit.measure == "ttft":
        seconds = np.where(tokenless, batch.latency_seconds, seconds)
    elif limit.measure == "tpot":
        seconds = np.where(batch.output_tokens == 1, 0.0, seconds)
    excess = seconds - limit.seconds
    if limit.seconds_per_input_token:
        excess -= limit.seconds_per_input_token * batch.input_tokens
    if limit.seconds_per_output_token:
        excess -= limit.seconds_per_output_token * np.where(tokenless, 0.0, batch.output_tokens)
    return excess
