"""A bounded, weighted sample of requests: what diagnosis and estimates work from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inferslo.records import Batch, Floats, Ints, Mask
from inferslo.slo.grouping import Grouping
from inferslo.slo.judge import Verdicts

SLICE_SECONDS = 10
MAX_PER_SLICE = 60
"""Of good requests, and as many of bad ones. Below 6 requests a second, nearly every request is kept."""


@dataclass(frozen=True, slots=True)
class Sampled:
    """Row i stands for `weight[i]` requests. Within a slice, the weights add up to the true counts."""

    batch: Batch
    weight: Floats
    bad: Mask
    """Whether some objective judged the request bad."""

    @classmethod
    def of(cls, batch: Batch, verdicts: Iterable[Verdicts]) -> "Sampled":
        bad = np.zeros(len(batch), dtype=np.bool_)
        for verdict in verdicts:
            bad |= verdict.bad
        return cls(batch, np.ones(len(batch)), bad)

    @classmethod
    def joined(cls, parts: Sequence["Sampled"]) -> "Sampled":
        return cls(
            Batch.joined([part.batch for part in parts]),
            np.concatenate([np.zeros(0), *(part.weight for part in parts)]),
            np.concatenate([np.zeros(0, dtype=np.bool_), *(part.bad for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def requests(self) -> float:
        """How many requests the rows stand for."""
        return float(self.weight.sum())

    def take(self, rows: Ints) -> "Sampled":
        return Sampled(self.batch.take(rows), self.weight[rows], self.bad[rows])

    def where(self, rows: Mask) -> "Sampled":
        return self.take(np.flatnonzero(rows))

    def between(self, start: float, stop: float) -> "Sampled":
        """Return the requests that ended after `start`, up to and including `stop`."""
        return self.where((self.batch.ts > start) & (self.batch.ts <= stop))

    def thinned(self, slice_seconds: float = SLICE_SECONDS, most: int = MAX_PER_SLICE) -> "Sampled":
        """Keep at most `most` good and `most` bad rows in each slice of time, in order of time.

        Rows are chosen by a hash of their content, so the same ones are kept however the log was batched.
        """
        stratum = np.ceil(self.batch.ts / slice_seconds).astype(np.int64) * 2 + self.bad
        strata = Grouping(stratum)
        stratum, sizes = strata.codes(), strata.rows
        order = np.argsort((stratum << 32) | self._content_hashes())
        rank = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        rows = order[rank < most]
        rows = rows[np.argsort(self.batch.ts[rows], kind="stable")]
        weight = np.bincount(stratum, self.weight) / np.minimum(sizes, most)
        # Reading an id is slow, and only bad requests are given as examples.
        bad, ids = self.bad[rows], self.batch.request_ids
        kept: list[str | None] = [None] * len(rows)
        if ids is not None:
            for place in np.flatnonzero(bad).tolist():
                kept[place] = ids[int(rows[place])]
        batch = replace(self.batch, request_ids=None, traceparents=None).take(rows)
        return Sampled(replace(batch, request_ids=kept), weight[stratum[rows]], bad)

    def _content_hashes(self) -> Ints:
        mixed = np.zeros(len(self), dtype=np.uint64)
        for column in (self.batch.ts, self.batch.latency_seconds, self.batch.input_tokens):
            mixed ^= np.where(np.isnan(column), 0.0, column).view(np.uint64)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        return (mixed >> np.uint64(32)).astype(np.int64)


def percentile(values: Floats, weight: Floats, percent: float) -> float | None:
    """Return a weighted percentile of the known values, or None if there are none."""
    known = ~np.isnan(values)
    if not known.any():
        return None
    return float(np.percentile(values[known], percent, weights=weight[known], method="inverted_cdf"))
