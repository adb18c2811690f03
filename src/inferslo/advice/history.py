"""What the advisor remembers: the last minutes' requests and telemetry, and a baseline from calm ones."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from inferslo.advice.evidence import RECENT_SECONDS, Observation
from inferslo.advice.sample import Sampled
from inferslo.records import Ints, Sample
from inferslo.slo.alerts import AlertKey
from inferslo.slo.grouping import sum_by
from inferslo.slo.objective import Objective
from inferslo.slo.windows import minute_of
from inferslo.units import HOUR, MINUTE

USEFUL_SECONDS = RECENT_SECONDS + HOUR
"""Older requests in a backlog are not sampled."""

_AROUND_MINUTES = 2  # On each side of a calm minute, so that an incident's ramps stay out of the baseline.
_ROWS_PER_MINUTE = 50
_BASELINE_MINUTES = 60
_MIN_ROWS = 300  # Sparse traffic keeps more minutes, to have this many.
_MAX_GAP_MINUTES = 10
_MAX_UNMERGED_PARTS = 32


@dataclass(slots=True)
class Baseline:
    requests: Sampled = field(default_factory=lambda: Sampled.joined([]))
    next_minute: int = 0
    """Earlier minutes have been taken in or passed over."""

    @property
    def seconds(self) -> float:
        """The time covered. A short gap between minutes is sparse traffic; a long one was left out."""
        gaps = np.diff(_minutes_of(self.requests), prepend=-np.inf)
        return float(np.where(gaps <= _MAX_GAP_MINUTES, gaps, 1).sum()) * MINUTE


class History:
    def __init__(self, objectives: Sequence[Objective], baseline: Baseline | None = None) -> None:
        self.objectives = [objective for objective in objectives if not objective.synthetic]
        self.baseline = baseline or Baseline()
        self._calm_share = min(max((0.01, *(float(o.allowance) for o in self.objectives))) * 2, 0.2)
        self._parts: list[Sampled] = []
        self._telemetry: dict[str, deque[Sample]] = {}

    def add(self, requests: Sampled) -> None:
        self._parts.append(requests)
        if len(self._parts) > _MAX_UNMERGED_PARTS:
            self._merged()

    def add_telemetry(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            kept = self._telemetry.setdefault(sample.name, deque())
            kept.append(sample)
            while abs(sample.ts - kept[0].ts) > RECENT_SECONDS:
                kept.popleft()

    def observe(
        self, now: float, alerts: Collection[AlertKey] = (), *, degraded: bool = False
    ) -> Observation:
        """Return what is known at `now`. Minutes under a degraded mode are kept out of the baseline."""
        requests = self._merged()
        if degraded:
            self.baseline.next_minute = minute_of(now) + 1
        else:
            self._learn(requests, minute_of(now) - _AROUND_MINUTES)
        self._parts = [requests.between(now - RECENT_SECONDS, now + RECENT_SECONDS)]
        telemetry = {
            name: [sample for sample in kept if now - RECENT_SECONDS < sample.ts <= now]
            for name, kept in self._telemetry.items()
        }
        recent, baseline = self._parts[0].between(-np.inf, now), self.baseline
        telemetry = {name: samples for name, samples in telemetry.items() if samples}
        return Observation(
            now, self.objectives, recent, baseline.requests, baseline.seconds, telemetry, alerts
        )

    def _merged(self) -> Sampled:
        if len(self._parts) != 1 or not _in_order(self._parts[0]):
            # In two steps, so that the parts are gone before the next copy is made.
            self._parts = [Sampled.joined(self._parts)]
            self._parts = [self._parts[0].thinned()]
        return self._parts[0]

    def _learn(self, requests: Sampled, before_minute: int) -> None:
        minute = (requests.batch.ts // MINUTE).astype(np.int64)
        # A clock that was set back would otherwise stop the learning until it caught up.
        first = min(self.baseline.next_minute, before_minute + _AROUND_MINUTES + 1)
        self.baseline.next_minute = first
        due = (minute >= first) & (minute < before_minute)
        if not due.any():
            return
        start, stop = np.searchsorted(minute, [minute - _AROUND_MINUTES, minute + _AROUND_MINUTES + 1])
        columns = (requests.weight, requests.weight * requests.bad, requests.batch.flag("degraded"))
        total, bad, degraded = (
            (running := np.concatenate([[0], np.cumsum(column)]))[stop] - running[start] for column in columns
        )
        calm = requests.where(due & (bad <= self._calm_share * total) & (degraded == 0))
        calm = calm.thinned(MINUTE, _ROWS_PER_MINUTE)  # After a backlog it is too large to copy lightly.
        kept = Sampled.joined([self.baseline.requests, calm]).thinned(MINUTE, _ROWS_PER_MINUTE)
        if len(kept) > _MIN_ROWS:
            minutes = kept.batch.ts // MINUTE
            kept = kept.where(minutes >= min(_minutes_of(kept)[-_BASELINE_MINUTES:][0], minutes[-_MIN_ROWS]))
        self.baseline = Baseline(kept, int(minute[due][-1]) + 1)


def _minutes_of(requests: Sampled) -> Ints:
    return sum_by((requests.batch.ts // MINUTE).astype(np.int64))[0]


def _in_order(requests: Sampled) -> bool:
    return bool(np.all(np.diff(requests.batch.ts) >= 0))
