"""Where the extra time went: waiting, prefill or decode, allowing for each request's token counts."""

from math import nan

import numpy as np
from msgspec import Struct

from inferslo.advice.diagnosis.case import MIN_HEALTHY, Case
from inferslo.advice.diagnosis.rows import logged, mean, ratio
from inferslo.advice.rows import arrivals
from inferslo.advice.sample import Sampled
from inferslo.records import Batch, Floats, Mask

_MAX_BACKENDS = 8
_MIN_SLOWDOWN = 1.15
_FAR_SLOWER = 1.5
_MIN_SLOPE_ROWS = 8


class Phase(Struct, frozen=True):
    """Mean seconds in the bad requests, and what requests of their size usually take. NaN if unknown."""

    seconds: float = nan
    usual_seconds: float = nan

    @property
    def extra(self) -> float:
        """The seconds above the usual: 0 if unknown or slight, so that the phases can be ranked."""
        return self.seconds - self.usual_seconds if self.seconds > _MIN_SLOWDOWN * self.usual_seconds else 0.0

    @property
    def factor(self) -> float:
        return ratio(self.seconds, self.usual_seconds)

    @property
    def known(self) -> bool:
        return bool(np.isfinite(self.seconds + self.usual_seconds))


class Phases(Struct, frozen=True):
    total: Phase
    wait: Phase
    """Queue wait, or without it the time to first token."""
    prefill: Phase
    """Known only with both."""
    decode: Phase
    """After the first token, or without that after the queue."""
    wait_logged: bool
    slowed: Mask
    """The current requests that took far longer than is usual for their size."""


def phases(case: Case) -> Phases:
    now, usual = case.current.batch, case.usual.batch
    has_wait, has_ttft = (
        logged(now.measure(name)[now.ok | ~np.isnan(now.measure(name))]) and logged(usual.measure(name))
        for name in ("queue_wait", "ttft")
    )
    backends = _backends(now, usual)

    def expect(usual_seconds: Floats, *fields: str) -> Floats:
        expected = _fit(usual_seconds, usual, np.ones(len(usual), dtype=np.bool_), now, fields)
        for rows, usual_rows in backends:
            expected[rows] = _fit(usual_seconds, usual, usual_rows, now, fields)[rows]
        return expected

    def phase(seconds: Floats, expected: Floats) -> Phase:
        weight = case.current.weight * (case.current.bad & ~np.isnan(seconds + expected))
        return Phase(mean(seconds, weight), mean(expected, weight))

    def span(end: str, start: str | None, *fields: str) -> Phase:
        seconds, usual_seconds = (b.measure(end) - (b.measure(start) if start else 0) for b in (now, usual))
        return phase(seconds, expect(usual_seconds, *fields))

    wait = prefill = decode = Phase()
    if has_wait:
        wait = span("queue_wait", None)
    elif has_ttft:
        wait = span("ttft", None, "input_tokens")
    if has_wait and has_ttft:
        prefill = span("ttft", "queue_wait", "input_tokens")
    if has_ttft and logged(usual.tpot_seconds):
        tokens = now.output_tokens - 1
        decode = phase(now.tpot_seconds * tokens, expect(usual.tpot_seconds) * tokens)
    elif has_ttft:
        decode = span("latency", "ttft")
    elif has_wait:
        decode = span("latency", "queue_wait", "input_tokens", "output_tokens")
    expected = expect(usual.latency_seconds, "input_tokens", "output_tokens")
    slowed = now.latency_seconds > _FAR_SLOWER * expected
    return Phases(phase(now.latency_seconds, expected), wait, prefill, decode, has_wait, slowed)


def seconds_per_token(sampled: Sampled) -> tuple[float, float]:
    """Return how latency grows with each output token, and that slope's standard error, or NaNs.

    Waiting adds the same to every request that arrives at one time, and slow decode adds more to long
    replies. So this tells them apart in a log that has latency and tokens only.
    """
    batch = sampled.batch
    rows = np.flatnonzero(batch.ok & ~np.isnan(batch.latency_seconds + batch.output_tokens))
    # Neighbours in arrival waited about as long, so their differences leave the wait out.
    rows = rows[np.argsort(arrivals(sampled.batch)[rows], kind="stable")]
    tokens, seconds = np.diff(batch.output_tokens[rows]), np.diff(batch.latency_seconds[rows])
    if len(tokens) < _MIN_SLOPE_ROWS or not (spread := float(tokens @ tokens)):
        return nan, nan
    slope = float(tokens @ seconds) / spread
    return slope, float(np.sqrt(1.5 * np.mean((seconds - slope * tokens) ** 2) / spread))


def _backends(now: Batch, usual: Batch) -> list[tuple[Mask, Mask]]:
    """Return the rows, now and when healthy, of each model and provider that has enough of a past."""
    (codes, names), (usual_codes, usual_names) = (b.combinations(("model", "provider")) for b in (now, usual))
    if len(usual_names) < 2:
        return []
    pairs = [
        (codes == code, usual_codes == usual_names.index(names[code]))
        for code in np.argsort(-np.bincount(codes))[:_MAX_BACKENDS]
        if names[code] in usual_names
    ]
    return [pair for pair in pairs if np.count_nonzero(pair[1]) >= MIN_HEALTHY]


def _fit(seconds: Floats, usual: Batch, rows: Mask, now: Batch, fields: tuple[str, ...]) -> Floats:
    """Fit a line to the healthy rows' token counts, and return what it gives for each current request."""
    rows = rows & ~np.isnan(seconds)
    if not rows.any():
        return np.full(len(now), nan)
    level = seconds[rows].mean()
    expected = np.full(len(now), level)
    if fields := tuple(field for field in fields if logged(getattr(usual, field)[rows])):
        sizes = np.array([getattr(usual, field)[rows] for field in fields])
        centre = np.nanmean(sizes, axis=1, keepdims=True)
        sizes = np.nan_to_num(sizes - centre)
        slopes = np.linalg.solve(sizes @ sizes.T + np.eye(len(fields)), sizes @ (seconds[rows] - level))
        expected += slopes.clip(0) @ np.nan_to_num(
            np.array([getattr(now, field) for field in fields]) - centre
        )
    return np.asarray(np.maximum(expected, level / 20))
