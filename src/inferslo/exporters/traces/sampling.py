"""Chooses the requests that get a span: failed ones first, then slow ones, then a few of the rest."""

import random
from collections import Counter
from itertools import islice

import numpy as np
from msgspec import Struct

from inferslo.config.traces import Traces
from inferslo.ledger.recorder import Entry
from inferslo.records import MEASURES, Batch, Ints, Labels, Outcome, Request
from inferslo.slo.objective import FAILURES
from inferslo.units import MINUTE

CLASSES = ("failed", "slow", "healthy")
"""The most wanted first."""

_IS_FAILURE = np.array([outcome in FAILURES for outcome in Outcome])
_LARGEST_BURST = 1000
_SPARE_CANDIDATES = 100
"""How many more healthy requests are looked at than are wanted, since their parents may be unsampled."""


class Kept(Struct, frozen=True):
    """A request that gets a span. It holds on to nothing of its batch."""

    kind: str
    """One of CLASSES."""
    request: Request
    ended_at: float
    scope: Labels
    seconds: dict[str, float]
    """By measure, as the histograms saw them: NaN where unknown."""
    missed: dict[str, Labels]
    """The objectives that judged it bad, each with its group."""


class _TokenBucket:
    """A token bucket that holds a minute's worth, and can be in debt."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._most = min(max(per_second * MINUTE, 1), _LARGEST_BURST) if per_second else 0.0
        self.left = self._most

    def refill(self, seconds: float) -> None:
        self.left = min(self._most, self.left + seconds * self._per_second)


class Sampler:
    """Each class has the whole cap, less what it and the more wanted classes have used.

    So a class never takes room from one above it, and together they average no more than the cap.
    """

    def __init__(self, settings: Traces, now: float) -> None:
        self.passed_over: Counter[str] = Counter()
        self._rooms = [_TokenBucket(settings.max_per_second) for _ in CLASSES]
        self._for_healthy = _TokenBucket(settings.healthy_per_second)
        self._refilled_at = now

    def choose(self, entry: Entry, now: float) -> list[Kept]:
        for allowance in (*self._rooms, self._for_healthy):
            allowance.refill(max(0.0, now - self._refilled_at))
        self._refilled_at = now
        failed = _IS_FAILURE.take(entry.batch.outcome)
        bad = failed.copy()
        for verdicts in entry.verdicts.values():
            bad |= verdicts.bad
        kept: list[Kept] = []
        for rank, (kind, members) in enumerate(zip(CLASSES, (failed, bad & ~failed, ~bad), strict=True)):
            rows, room = np.flatnonzero(members), int(self._rooms[rank].left)
            if kind == "healthy":
                chosen = _draw_healthy(entry.batch, rows, min(room, int(self._for_healthy.left)))
                self._for_healthy.left -= len(chosen)
            else:
                chosen = _draw(rows, room)
            for allowance in self._rooms[rank:]:
                allowance.left -= len(chosen)
            self.passed_over[kind] += len(rows) - len(chosen)
            kept += (_keep(kind, entry, row) for row in chosen)
        return kept


def _draw(rows: Ints, room: int) -> list[int]:
    """Python's sampling costs by the rows drawn, as NumPy's does, and loads no further library."""
    return [int(rows[index]) for index in random.sample(range(len(rows)), max(0, min(room, len(rows))))]


def _draw_healthy(batch: Batch, rows: Ints, room: int) -> list[int]:
    """Leave out those whose trace the application chose not to record."""
    if (parents := batch.traceparents) is None or room <= 0:
        return _draw(rows, room)
    candidates = _draw(rows, room + _SPARE_CANDIDATES)
    recorded = (row for row in candidates if (parent := parents[row]) is None or is_sampled(parent))
    return list(islice(recorded, room))


def is_sampled(traceparent: str) -> bool:
    return traceparent[-1] in "13579bdf"


def _keep(kind: str, entry: Entry, row: int) -> Kept:
    batch = entry.batch
    return Kept(
        kind,
        batch.request(row),
        float(batch.ts[row]),
        entry.scopes[entry.scope[row]],
        {measure: float(batch.measure(measure)[row]) for measure in MEASURES},
        {name: each.groups[each.group[row]] for name, each in entry.verdicts.items() if each.bad[row]},
    )
