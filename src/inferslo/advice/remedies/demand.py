"""What callers ask of the server, as it would be with no degraded mode.

A log shows only the requests that have ended, so under a backlog it shows the server's capacity. The
offered load is read from when they arrived, up to the moment before which all arrivals have ended.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inferslo.advice.remedies.fitting import token_counts
from inferslo.advice.remedies.rows import latest, refused, share
from inferslo.advice.remedies.server import Server
from inferslo.advice.rows import arrivals
from inferslo.advice.sample import Sampled, percentile
from inferslo.records import Floats

_QUANTILES = 50
_MIN_ROWS = 15
_MAX_SURGE_SECONDS = 300
_DEVIATIONS = 2.5
_MIN_LOG_LIKELIHOOD = 3
"""The log-likelihood ratio from which a rise is believed."""
_GOLDEN: float = (5**0.5 - 1) / 2
"""Its multiples spread evenly, so that a few stand-ins for unknown lengths are a fair sample."""


@dataclass(frozen=True, slots=True)
class Demand:
    """Requests, the last to arrive first, with the token counts that they would have had."""

    rows: Sampled
    inputs: Floats
    outputs: Floats
    ages: Floats
    """How long before the horizon each arrived."""
    horizon: float
    per_second: float = 0.0

    def load(self, server: Server) -> float:
        """Return the share of the server's capacity that is asked for."""
        work = server.work(self.inputs, self.outputs)
        return self.per_second * float(np.average(work, weights=self.rows.weight))

    def error_factor(self, server: Server) -> float:
        """Return the error margin as a factor: how much higher the load could be, given so few requests."""
        work = server.work(self.inputs, self.outputs) * self.rows.weight
        return 1 + float(_DEVIATIONS * np.sqrt(work @ work) / work.sum()) + 3 / len(work)

    def times(self, factor: float) -> "Demand":
        return replace(self, per_second=self.per_second * factor)

    def during(self, seconds: float) -> "Demand | None":
        """Return the demand of the last `seconds` before the horizon, or None if nothing arrived."""
        count = int(np.searchsorted(self.ages, seconds, side="right"))
        if not count or seconds <= 0:
            return None
        rows = self.rows.take(np.arange(count))
        parts = (self.inputs[:count], self.outputs[:count], self.ages[:count])
        return Demand(rows, *parts, self.horizon, rows.requests / seconds)

    def surge(self, server: Server) -> "Demand | None":
        """Return the demand since it last rose: the likeliest such moment, if one is likely at all."""
        rows = max(int(np.searchsorted(self.ages, _MAX_SURGE_SECONDS)), _MIN_ROWS)
        ages = np.maximum(self.ages[:rows], 1)
        work = (server.work(self.inputs, self.outputs) * self.rows.weight)[:rows]
        # In these units, the work that arrives varies as much as a Poisson count does.
        after = np.cumsum(work) * work.sum() / (work @ work)
        before, earlier = np.maximum(after[-1] - after, 1e-9), np.maximum(ages[-1] - ages, 1)
        fit = after * np.log(after / ages) + before * np.log(before / earlier)
        gain = np.where(after / ages > before / earlier, fit - after[-1] * np.log(after[-1] / ages[-1]), 0)
        gain[: _MIN_ROWS - 1] = 0
        rise = int(np.argmax(gain)) if gain.max() > _MIN_LOG_LIKELIHOOD else len(ages) - 1
        surge = self.during(float(ages[rise]))
        # The arrival that opens the surge was not counted by chance.
        return surge.times(rise / (rise + 1)) if surge and rise else surge


def reply_lengths(rows: Sampled) -> list[float]:
    """Return quantiles of the lengths of whole replies, or none if the log has none."""
    known = rows.batch.ok & (rows.batch.output_tokens > 0)
    if not known.any():
        return []
    points = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    tokens, weight = rows.batch.output_tokens[known], rows.weight[known]
    return [float(each) for each in np.quantile(tokens, points, weights=weight, method="inverted_cdf")]


def offered(rows: Sampled, now: float, cap: int | None, lengths: Sequence[Sequence[float]]) -> Demand | None:
    """Return the offered load.

    `lengths` are `reply_lengths` before the `cap`: the incident's, then calm ones.
    """
    last = latest(rows.where(~refused(rows.batch)), now, 15, _MIN_ROWS)
    horizon = now - (percentile(last.batch.latency_seconds, last.weight, 90) or 0)
    ages = horizon - arrivals(rows.batch)
    order = np.argsort(ages)[np.count_nonzero(ages < 0) :]
    if not len(order):
        return None
    rows = rows.take(order)
    inputs, outputs = token_counts(rows)
    spread: Floats = np.arange(len(rows), dtype=np.float64) * _GOLDEN % 1
    pools = [np.array(pool) for pool in lengths if pool]
    if pools:
        whole = rows.batch.ok & (rows.batch.output_tokens > 0)
        cut = whole & rows.batch.flag("degraded") & (outputs >= (cap or np.inf))
        pool = pools[0]
        if cap is not None:
            # Calm replies reach the cap less often than the incident's, if their length was its cause.
            lately = whole & (ages[order] < 120)
            reaching = share(rows.weight[lately], outputs[lately] >= cap)
            pool = min(pools, key=lambda each: round(abs(float(np.mean(each >= cap)) - reaching) * 4))
            if len(longer := pool[pool >= cap]):
                outputs = np.where(cut, np.maximum(_drawn(longer, spread), outputs), outputs)
        outputs = np.where(whole, outputs, _drawn(pool, spread))
    return Demand(rows, inputs, outputs, ages[order], horizon)


def _drawn(pool: Floats, spread: Floats) -> Floats:
    return pool[(spread * len(pool)).astype(np.int64)]
