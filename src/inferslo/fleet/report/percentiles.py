"""Percentiles estimated from the agents' histograms."""

from collections import defaultdict

import numpy as np

from inferslo.catalogue import Spec
from inferslo.exporters.promql import select
from inferslo.fleet.report.growth import Fleet, Key
from inferslo.slo.sketch import PERCENTILES


def estimate(fleet: Fleet, histogram: Spec, start: float) -> dict[Key, list[float]]:
    """Return percentiles for each route and model, and under `()` for the whole service."""
    series = select(f"{histogram.name}_bucket", *fleet.matchers)
    span = f"{max(1, round(fleet.at - start))}s"
    # Histograms start again with each process, and increase() would miss a new one's first scrape.
    # So one that began in the span gives its highest value: its busiest process, as a sample of the rest.
    new = f"(max_over_time({series}[{span}]) unless last_over_time({series}[1h] offset {span}))"
    buckets = fleet.among_agents(f"{new} or increase({series}[{span}])", start)
    found: dict[Key, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for point in fleet.server.query(f"sum by (le, {', '.join(histogram.labels)}) ({buckets})", fleet.at):
        for scope in ((), tuple(point.labels.get(name, "") for name in histogram.labels)):
            found[scope][float(point.labels["le"])] += point.value
    return {scope: _interpolate(counts) for scope, counts in found.items() if max(counts.values())}


def _interpolate(counts: dict[float, float]) -> list[float]:
    """Do as histogram_quantile() does, which would read the whole span again for each percentile."""
    bounds = np.array([0, *sorted(counts)])
    below = np.maximum.accumulate([0, *(counts[bound] for bound in bounds[1:])])
    bounds[-1] = bounds[-2] if np.isinf(bounds[-1]) else bounds[-1]
    ranks = np.array(PERCENTILES) / 100 * below[-1]
    ends = np.searchsorted(below, ranks)
    parts = (ranks - below[ends - 1]) / (below[ends] - below[ends - 1])
    return [float(each) for each in bounds[ends - 1] + parts * (bounds[ends] - bounds[ends - 1])]
