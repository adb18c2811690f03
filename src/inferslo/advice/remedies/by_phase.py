"""Fits the server's model to a log that tells prefill from decode."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from inferslo.advice.remedies.fitting import MIN_ROWS, nonnegative_fit, token_counts
from inferslo.advice.remedies.occupancy import Occupancy
from inferslo.advice.remedies.server import Server
from inferslo.advice.rows import arrivals
from inferslo.advice.sample import Sampled
from inferslo.records import Floats, Mask

_PACE_ROWS = 40
_PACE_SECONDS = 30
_USUAL_STALL_SHARE = 0.6
"""Of a TTFT with no queue, the rest is the network and the wait for the step in hand."""
_PRIOR_WEIGHT = 10
_MIN_BATCH_VARIATION = 0.15
"""The batch size's standard deviation over its mean, below which its cost cannot be fitted."""


class _Decoding(Struct, frozen=True):
    """The replies whose neighbours in the batch have all been logged by now."""

    ended: Floats
    tokens: Floats
    seconds_per_token: Floats
    terms: Floats
    """For each: 1, how many were decoding with it, and prompt tokens read for others per token of its own."""


def fit_by_phase(rows: Sampled, now: float, changed_at: float | None, known: Server | None) -> Server | None:
    """`changed_at` is when the server's speed changed, if it did."""
    batch = rows.batch
    first = arrivals(batch) + batch.ttft_seconds
    timed = batch.ok & (batch.tpot_seconds > 0)
    if timed.sum() < MIN_ROWS:
        return None
    settled = now - float(np.percentile((batch.ts - first)[timed][-_PACE_ROWS:], 90))
    decoding, waiting = (
        Occupancy(first, batch.ts, rows.weight),
        Occupancy(arrivals(batch), first, rows.weight),
    )
    whole = timed & (batch.ts <= settled)
    replies = _decoding(rows, first, decoding, whole if whole.sum() >= MIN_ROWS else timed)
    slots = _slots(rows, first, decoding, waiting, first <= settled, known)
    if known is None or changed_at is None:
        shaping = _of_one_speed(replies, changed_at or np.inf)
        just_before = arrivals(batch) - 1e-6
        unhindered = (waiting.at(just_before) < 0.5 + slots / 20) & (decoding.at(just_before) < slots - 0.5)
        prefill = _prefill(rows, unhindered)
        # A prompt cannot hold up others for longer than it takes itself.
        most = prefill[0] / max(token_counts(rows)[0].mean(), 1) + prefill[1] if prefill else np.inf
        step, each, stall = _costs(replies, shaping, most)
        fixed, per_token = prefill or (0.0, stall)
        known = Server(
            slots=slots,
            step_seconds=step,
            step_seconds_per_request=each,
            prefill_seconds=fixed,
            prefill_seconds_per_token=per_token,
            stall_seconds_per_token=stall,
        )
    return replace(known, slots=slots, pace=_pace(known, replies, changed_at))


def _decoding(rows: Sampled, first: Floats, decoding: Occupancy, usable: Mask) -> _Decoding:
    start, stop, tokens = first[usable], rows.batch.ts[usable], rows.batch.output_tokens[usable] - 1
    order = np.argsort(first)[: np.count_nonzero(~np.isnan(first))]
    read = np.concatenate([[0], np.cumsum((rows.weight * token_counts(rows)[0])[order])])
    read_by = [read[np.searchsorted(first[order], at, side="right")] for at in (start, stop)]
    together = decoding.mean(start, np.maximum(stop, start + 1e-3)) - rows.weight[usable] + 1
    terms = np.column_stack([np.ones(len(start)), together, (read_by[1] - read_by[0]) / tokens])
    return _Decoding(stop, tokens, rows.batch.tpot_seconds[usable], terms)


def _slots(
    rows: Sampled, first: Floats, decoding: Occupancy, waiting: Occupancy, usable: Mask, known: Server | None
) -> float:
    """Estimate the batch size.

    The batch is full whenever a request joins it while others are left waiting.
    """
    if not usable.any():
        usable = ~np.isnan(first)
    moments, weight = first[usable] + 1e-6, rows.weight[usable]
    together = np.maximum(decoding.at(moments) - weight + 1, 1)
    full = waiting.at(moments) >= np.maximum(2, together / 2)
    sampled = weight > 1
    if sampled[full].sum() >= MIN_ROWS / 2:
        return float(np.average(together[full & sampled], weights=weight[full & sampled]))
    exact = np.sort(together if sampled.all() else together[~sampled])
    most = max(float(exact[-min(3, len(exact))]), known.slots if known else 1)
    usual = float(np.percentile(together[full], 75, method="higher")) if full.sum() >= MIN_ROWS / 2 else 0
    # Requests also wait behind a long prompt, with the batch far from full.
    return usual if usual >= 0.7 * most else most


def _of_one_speed(replies: _Decoding, changed_at: float) -> Mask:
    """Return replies from one side of a change of speed. A fit across it would blame the larger batch."""
    before = replies.ended < changed_at
    if before.mean() < 0.15 and _batch_varied(replies, ~before):
        return ~before
    return before if before.sum() >= 3 * MIN_ROWS else np.ones_like(before)


def _batch_varied(replies: _Decoding, rows: Mask) -> bool:
    together = replies.terms[rows, 1]
    return bool(together.std() >= _MIN_BATCH_VARIATION * together.mean())


def _costs(replies: _Decoding, rows: Mask, most_stall: float) -> list[float]:
    trust = np.sqrt(replies.tokens[rows])
    terms = replies.terms[rows] * trust[:, None]
    if not _batch_varied(replies, rows):
        # A server that was always full does not show whether a smaller batch is faster, so assume not.
        terms[:, 1] = 0
    observed = replies.seconds_per_token[rows] * trust
    if not np.isfinite(most_stall) or most_stall <= 0:
        return nonnegative_fit(terms, observed)
    # Short prompts hardly show in the data, so start from a guess that longer ones will outweigh.
    noise = float(np.std(observed - terms @ nonnegative_fit(terms, observed)))
    firmness = _PRIOR_WEIGHT * noise / most_stall
    guess = firmness * _USUAL_STALL_SHARE * most_stall
    costs = nonnegative_fit(np.vstack([terms, [0, 0, firmness]]), np.append(observed, guess))
    if costs[2] <= most_stall:
        return costs
    return [*nonnegative_fit(terms[:, :2], observed - most_stall * terms[:, 2]), float(most_stall)]


def _prefill(rows: Sampled, unhindered: Mask) -> tuple[float, float] | None:
    batch = rows.batch
    seconds = batch.ttft_seconds - batch.queue_wait_seconds
    if np.isnan(seconds).all():
        seconds = np.where(unhindered, batch.ttft_seconds, np.nan)
    usable = seconds > 0
    if usable.sum() < MIN_ROWS / 2:
        return None
    # Relative errors, so that the few that waited after all count for little.
    terms = np.column_stack([np.ones(len(rows)), token_counts(rows)[0]])[usable] / seconds[usable, None]
    fixed, per_token = nonnegative_fit(terms, np.ones(len(terms)))
    return fixed, per_token


def _pace(server: Server, replies: _Decoding, changed_at: float | None) -> float:
    count = max(int((replies.ended > replies.ended[-1] - _PACE_SECONDS).sum()), _PACE_ROWS)
    if changed_at is not None:
        count = min(count, max(int((replies.ended > changed_at).sum()), MIN_ROWS))
    costs = (server.step_seconds, server.step_seconds_per_request, server.stall_seconds_per_token)
    tokens = replies.tokens[-count:]
    return float(replies.seconds_per_token[-count:] @ tokens / (replies.terms[-count:] @ costs @ tokens))
