"""Runs the refusal rule as requests arrive."""

import math
from collections.abc import Sequence

from inferslo.records import Batch, Ints, Labels, Outcome
from inferslo.slo.alerts import Condition
from inferslo.slo.traffic.displacement import callers
from inferslo.slo.traffic.outcomes import SERVICE
from inferslo.slo.traffic.refused import HISTORY_MINUTES, RefusedRule
from inferslo.slo.windows import minute_of
from inferslo.units import DAY_MINUTES, MINUTE

ONE_TENANT_MINUTES = 5

_MAX_ROWS = 30_000
_MAX_LAG_MINUTES = 5


class RefusedWatch:
    def __init__(self, rule: RefusedRule) -> None:
        self.rule = rule
        self._found: list[Condition] = []
        self._judged = 0
        """The minutes before this one have been judged as they stand."""
        self._newest = self._last_refusal = 0
        self._arrived_at = 0.0

    def add(self, batch: Batch, minute: Ints, scope: Ints, scopes: Sequence[Labels], now: float) -> None:
        self.rule.counts.add(batch, minute, scope, scopes)
        self.rule.trim(minute_of(now), _MAX_ROWS, minute_of(now) - HISTORY_MINUTES)
        self._judged = min(self._judged or minute_of(now), int(minute.min()))
        self._newest, self._arrived_at = max(self._newest, int(minute.max())), now
        refused = batch.outcome == Outcome.INVALID.value
        self._last_refusal = int(minute.max(where=refused, initial=self._last_refusal))

    def one_tenants_refusals(self, now: float) -> int:
        """Return the refusals of the last few minutes, if one tenant accounts for their rise."""
        stop, counts = minute_of(now) + 1, self.rule.counts
        start = stop - ONE_TENANT_MINUTES - 1
        if self._last_refusal < start or callers(counts, stop, stop - start, math.inf) != "one":
            return 0
        return int(counts.sums(SERVICE, start, stop)[1])

    def shift(self, minutes: int) -> None:
        self.rule.shift(minutes)
        self._judged = self._judged and self._judged + minutes
        self._newest += minutes
        self._last_refusal += minutes
        self._arrived_at += minutes * MINUTE

    def conditions(self, now: float) -> list[Condition]:
        """A backlog is judged from its start, and pages only for refusals that are still going on."""
        present = minute_of(now)
        # A writer may lag, so a minute is whole once a later one has begun in the log, or the log rests.
        lagging = now - self._arrived_at < MINUTE and present - self._newest <= _MAX_LAG_MINUTES
        stop = min(self._newest, present) if lagging else present
        if self.rule.is_open:
            if stop != self._judged or not self._found:
                self._found = self.rule.judge(stop)
        elif stop > self._judged and self._last_refusal >= self._judged > 0:
            for _, found in self.rule.scan(max(self._judged, stop - DAY_MINUTES), stop):
                self._found = found
        self._judged = stop
        return self._found
