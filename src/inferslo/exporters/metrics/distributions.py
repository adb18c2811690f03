"""Histograms and recent percentiles, for the busiest route and model combinations and then `other`."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from prometheus_client.metrics_core import Metric

from inferslo.catalogue.requests import RECENT, RECENT_BY_ROUTE
from inferslo.exporters.metrics.exposition import Series, family
from inferslo.exporters.metrics.histograms import Histogram
from inferslo.ledger.recorder import Entry
from inferslo.records import MEASURES, OTHER, Ints, Labels
from inferslo.slo.breakdown import Binned, Breakdown, Cells
from inferslo.slo.objective import Objective
from inferslo.slo.places import Places, Traffic
from inferslo.slo.sketch import PERCENTILES
from inferslo.slo.windows import trailing
from inferslo.units import MINUTE

RECENT_SECONDS = 5 * MINUTE

_OTHER: Labels = (("route", OTHER), ("model", OTHER))
_MERGE_AT_PARTS = 16


class Distributions:
    def __init__(self, objectives: Sequence[Objective], most: int) -> None:
        self._places = Places(most)
        self._slots = {_OTHER: 0}
        self._histograms = {measure: Histogram(measure, objectives, most + 1) for measure in MEASURES}
        self._recent: dict[int, list[Breakdown]] = {}

    def observe(self, entry: Entry, now: float) -> None:
        # Only a success takes up a slot, since nothing else is observed.
        self._places.admit(entry.scopes, Traffic(entry.scope[entry.batch.ok], entry.minute[entry.batch.ok]))
        if self._places.entered:
            self._change_slots()
        slot = np.array([self._slots.get(scope, 0) for scope in entry.scopes], dtype=np.int64)[entry.scope]
        for histogram in self._histograms.values():
            histogram.observe(entry.batch, slot)
        self._remember(entry, slot, self._forget_old(now))

    def exemplify(
        self, scope: Labels, seconds: Mapping[str, float], ended_at: float, ids: dict[str, str]
    ) -> None:
        """Link the buckets of a request that has been observed to its trace."""
        for measure, value in seconds.items():
            if not math.isnan(value):
                self._histograms[measure].exemplify(self._slots.get(scope, 0), value, ended_at, ids)

    def collect(self, now: float) -> Iterator[Metric]:
        self._forget_old(now)
        scopes = {slot: scope for scope, slot in self._slots.items()}
        self._recent = {minute: [Breakdown.total(parts)] for minute, parts in self._recent.items()}
        recent = Breakdown.total([whole for (whole,) in self._recent.values()])
        overall, by_slot = recent.overall(), list(recent.scopes())
        for measure, histogram in self._histograms.items():
            yield histogram.collect(scopes)
            yield family(RECENT[measure], _percentiles((), overall, measure))
            series = (one for slot, cells in by_slot for one in _percentiles(scopes[slot], cells, measure))
            yield family(RECENT_BY_ROUTE[measure], series)

    def _change_slots(self) -> None:
        """A histogram that loses its slot ends. Added to `other`, it would look like a burst of requests."""
        places = self._places
        freed = {self._slots.pop(scope): 0 for scope in places.left if scope in self._slots}
        for slot in freed:
            for histogram in self._histograms.values():
                histogram.clear(slot)
        for parts in self._recent.values():
            parts[:] = [part.renumbered(freed) for part in parts]
        free = sorted(set(range(places.most + 1)).difference(self._slots.values()))
        self._slots.update(zip((s for s in places.entered if s in places.holders), free, strict=False))

    def _forget_old(self, now: float) -> int:
        """Return the first minute that is still recent."""
        start, stop = trailing(RECENT_SECONDS, now)
        self._recent = {minute: parts for minute, parts in self._recent.items() if start <= minute <= stop}
        return start

    def _remember(self, entry: Entry, slot: Ints, first_minute: int) -> None:
        if entry.minute.max() < first_minute:
            return
        # Everything older shares one period, which is then left out.
        period = np.maximum(entry.minute, first_minute - 1)
        for minute, breakdown in Breakdown.by_period(Binned(entry.batch), slot, period):
            if minute >= first_minute:
                parts = self._recent.setdefault(minute, [])
                parts.append(breakdown)
                if len(parts) >= _MERGE_AT_PARTS:
                    parts[:] = [Breakdown.total(parts)]


def _percentiles(scope: Labels, cells: Cells, measure: str) -> Iterator[Series]:
    for percentile, seconds in zip(PERCENTILES, cells.percentiles(measure) or (), strict=False):
        yield (*scope, ("percentile", f"p{percentile}")), seconds
