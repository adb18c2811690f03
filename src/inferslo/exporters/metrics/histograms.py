"""Prometheus histograms, filled a batch at a time."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Exemplar, Sample
from prometheus_client.utils import floatToGoString

from inferslo.catalogue.requests import HISTOGRAMS
from inferslo.exporters.metrics.exposition import family
from inferslo.records import Batch, Ints, Labels
from inferslo.slo.judge import ROUNDING_SECONDS
from inferslo.slo.objective import Objective

MAX_BOUNDS = 31  # And +Inf.
LONGEST_SECONDS = 600.0

_LONG = (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 60, 120, 300)
_USUAL_BOUNDS = {
    "latency": (0.005, 0.01, 0.025, 0.05, *_LONG, 45, 90),
    "ttft": (0.01, 0.025, 0.05, 0.075, 0.15, 0.35, *_LONG),
    "queue_wait": (0.001, 0.005, 0.01, 0.025, 0.05, *_LONG),
    "tpot": (
        0.002,
        0.005,
        0.01,
        0.015,
        0.02,
        0.025,
        0.03,
        0.04,
        0.05,
        0.075,
        0.1,
        0.15,
        0.25,
        0.5,
        1,
        2.5,
        10,
        60,
    ),
}


def bounds_for(measure: str, objectives: Iterable[Objective]) -> list[float]:
    """Return the usual bounds and the objectives' fixed limits, which push out their nearest neighbours."""
    limits = [x.seconds for o in objectives for x in o.limits if x.measure == measure and not x.grows]
    fixed = list(dict.fromkeys([LONGEST_SECONDS, *limits]))[:MAX_BOUNDS]
    usual = [float(bound) for bound in _USUAL_BOUNDS[measure] if bound not in fixed]
    usual.sort(key=lambda bound: -min(abs(math.log(bound / other)) for other in fixed))
    return sorted([*fixed, *usual][:MAX_BOUNDS])


class Histogram:
    """One measure's buckets, for a fixed number of slots that each stand for a route and model."""

    def __init__(self, measure: str, objectives: Iterable[Objective], slots: int) -> None:
        self._measure = measure
        self.bounds = bounds_for(measure, objectives)
        self._edges = [bound + ROUNDING_SECONDS for bound in self.bounds]
        self._counts = np.zeros((slots, len(self.bounds) + 1), dtype=np.int64)
        self._sums = np.zeros(slots)
        self._exemplars: defaultdict[int, dict[int, tuple[float, Exemplar]]] = defaultdict(dict)

    def observe(self, batch: Batch, slot: Ints) -> None:
        seconds = batch.measure(self._measure)
        rows = batch.ok & ~np.isnan(seconds)
        seconds, slot = seconds[rows], slot[rows]
        # Comparing with every edge is several times as quick as a search, whose branches cannot be foreseen.
        buckets = (seconds > np.array(self._edges)[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        cells = slot * self._counts.shape[1] + buckets
        self._counts += np.bincount(cells, minlength=self._counts.size).reshape(self._counts.shape)
        self._sums += np.bincount(slot, weights=seconds, minlength=len(self._sums))

    def clear(self, slot: int) -> None:
        self._counts[slot], self._sums[slot] = 0, 0
        self._exemplars.pop(slot, None)

    def exemplify(self, slot: int, seconds: float, ended_at: float, labels: dict[str, str]) -> None:
        """Each bucket shows its newest request, since Prometheus refuses an exemplar older than the last."""
        newest, bucket = self._exemplars[slot], bisect_left(self._edges, seconds)
        if bucket not in newest or ended_at >= newest[bucket][0]:
            newest[bucket] = ended_at, Exemplar(labels, seconds, round(ended_at, 3))

    def collect(self, slots: Mapping[int, Labels]) -> Metric:
        metric = family(HISTOGRAMS[self._measure])
        name, bounds = f"{metric.name}_bucket", [*map(floatToGoString, self.bounds), "+Inf"]
        for slot, scope in slots.items():
            running = self._counts[slot].cumsum().tolist()
            if running[-1]:
                labels = dict(scope)
                linked = {bucket: exemplar for bucket, (_, exemplar) in self._exemplars[slot].items()}
                metric.samples += [
                    Sample(name, {**labels, "le": bound}, running[bucket], None, linked.get(bucket))
                    for bucket, bound in enumerate(bounds)
                ]
                metric.add_sample(f"{metric.name}_count", labels, running[-1])
                metric.add_sample(f"{metric.name}_sum", labels, float(self._sums[slot]))
        return metric
