"""Counters that live in the ledger, so that they commit with the read positions and outlast a restart."""

import hashlib
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from inferslo.catalogue import Spec, cost
from inferslo.catalogue.advice import DEGRADED
from inferslo.catalogue.objectives import UNMEASURED
from inferslo.catalogue.requests import REQUESTS, TOKENS
from inferslo.ledger import families
from inferslo.ledger.recorder import Entry
from inferslo.ledger.series import part_of
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Sum
from inferslo.records import Batch, Labels, Mask, Outcome
from inferslo.slo.counts import Counts
from inferslo.slo.grouping import Grouping, count_by, sum_by
from inferslo.slo.objective import Objective
from inferslo.slo.places import other_for
from inferslo.slo.windows import in_maintenance, minute_of
from inferslo.units import MINUTE

LATE_SECONDS = 5 * MINUTE

OUTCOME_LABELS = [("outcome", outcome.word) for outcome in Outcome]
LATE_LABELS = [("late", "false"), ("late", "true")]
_START_TIMES = "counter:births"
COSTS = (cost.METERED, cost.FAILED, cost.UNPRICED)
_BY_SCOPE = (REQUESTS, *TOKENS.values(), DEGRADED, *COSTS)


def definition_mark(objective: Objective) -> str:
    """Return how the `counter_id` of this objective ends on every agent that defines it the same way."""
    return hashlib.sha256(_verdicts(objective).encode()).hexdigest()[:8]


class Counters:
    """Call the methods that write inside a transaction. Exporters only read."""

    def __init__(self, ledger: Ledger, service: str, objectives: Sequence[Objective]) -> None:
        self._ledger, self._sums = ledger, ledger.sums
        self._service = service
        self._objectives = objectives
        with ledger.transaction():
            known = self._sums.running(_START_TIMES)
            # Prometheus tells by these ids a counter that began again from one that moved to another pod.
            state_id = min((key[0][1] for key in known), default=secrets.token_hex(6))
            self.ids = {"": state_id} | {o.name: f"{state_id}-{definition_mark(o)}" for o in objectives}
            """Each objective's `counter_id` by its name, and under "" that of the other counters."""
            keys = ((("counter_id", each),) for each in self.ids.values())
            self._sums.add_running(_START_TIMES, [(key, time.time(), 0) for key in keys if key not in known])

    def add(self, spec: Spec, amounts: Mapping[tuple[str, ...], float]) -> None:
        """Raise any counter of the catalogue; the keys are its label values."""
        series = [(tuple(zip(spec.labels, key, strict=True)), n, 0) for key, n in amounts.items() if n]
        self._sums.add_running(_family(spec), series)

    def totals(self, spec: Spec) -> dict[Labels, float]:
        return {key: sums.value for key, sums in self._sums.running(_family(spec)).items()}

    def verdicts(self, objective: Objective) -> Mapping[Labels, Sum]:
        """Return bad requests as `value` and judged ones as `requests`, by group and then `late`."""
        return self._sums.running(_verdicts(objective))

    def start_times(self) -> dict[str, float]:
        """Return when the counters with each of `ids` began at zero, under the same keys."""
        stored = self._sums.running(_START_TIMES)
        return {name: stored[(("counter_id", each),)].value for name, each in self.ids.items()}

    def observe(self, entry: Entry, now: float) -> None:
        if not entry.batch.synthetic:
            self._observe_traffic(entry)
            self.drop_unlisted(families.SCOPES, _BY_SCOPE)
        late = entry.batch.ts < now - LATE_SECONDS
        parts = [(label, rows) for label, rows in zip(LATE_LABELS, (~late, late), strict=True) if rows.any()]
        for objective in self._objectives:
            verdicts = entry.verdicts[objective.name]
            for label, rows in parts:
                counts = verdicts.counts(entry.minute, rows) if parts[1:] else entry.counts[objective.name]
                self._observe_verdicts(objective, counts, label)
            if released := entry.released.get(objective.name):
                self._observe_released(objective, released, now)
            self._drop_unlisted(families.verdicts(objective), [_verdicts(objective)])
            skipped = verdicts.unmeasured.items()
            self.add(UNMEASURED, {(self._service, objective.name, name): _count(m) for name, m in skipped})

    def observe_usage(self, batch: Batch, scopes: Sequence[Labels]) -> None:
        """Add tokens and cost that come with no request. Row i has the route and model `scopes[i]`."""
        for column, spec in (TOKENS | {"cost_usd": cost.METERED}).items():
            pairs = zip(scopes, getattr(batch, column).tolist(), strict=True)
            self._sums.add_running(
                _family(spec), [(scope, amount, 0) for scope, amount in pairs if amount > 0]
            )

    def drop_unlisted(self, places: str, specs: Iterable[Spec]) -> None:
        """Delete the series of labels that have long counted as `other`. Any that return start at zero."""
        self._drop_unlisted(places, map(_family, specs))

    def _drop_unlisted(self, places: str, counters: Iterable[str]) -> None:
        if listed := self._ledger.places.still_listed(places):
            names = {label for label, _ in next(iter(listed))}
            listed.add(other_for(next(iter(listed))))
            for name in counters:
                keys = self._ledger.series.family(name).ids
                self._sums.drop_running(name, [key for key in keys if part_of(key, names) not in listed])

    def _observe_verdicts(self, objective: Objective, counts: Counts, late: tuple[str, str]) -> None:
        rows = ~in_maintenance(objective.maintenance, counts.minute)
        groups, _, (bad, total) = sum_by(counts.group[rows], counts.bad[rows], counts.total[rows])
        keys = [(*counts.groups[group], late) for group in groups.tolist()]
        self._sums.add_running(
            _verdicts(objective), list(zip(keys, bad.tolist(), map(int, total), strict=True))
        )

    def _observe_released(self, objective: Objective, counts: Counts, now: float) -> None:
        """Weeks of good requests at once would hide the present burn rate, unless they count as late."""
        late = counts.minute < minute_of(now - LATE_SECONDS)
        for label, rows in zip(LATE_LABELS, (~late, late), strict=True):
            self._observe_verdicts(objective, replace(counts, total=counts.total * rows), label)

    def _observe_traffic(self, entry: Entry) -> None:
        kinds = len(Outcome)
        cells, counts = count_by(entry.scope * kinds + entry.batch.outcome)
        keys = [(*entry.scopes[cell // kinds], OUTCOME_LABELS[cell % kinds]) for cell in cells.tolist()]
        self._sums.add_running(
            _family(REQUESTS), [(key, n, 0) for key, n in zip(keys, counts.tolist(), strict=True)]
        )
        columns = {spec: getattr(entry.batch, column) for column, spec in TOKENS.items()}
        usd = entry.batch.cost_usd
        # Zeros too, so that Prometheus sees the first degraded, failed or unpriced request as a step.
        columns |= {
            DEGRADED: entry.batch.flag("degraded"),
            cost.METERED: usd,
            cost.FAILED: usd * ~(entry.batch.ok | (entry.batch.outcome == Outcome.CANCELLED.value)),
            cost.UNPRICED: entry.unpriced,
        }
        self.add(cost.HARDWARE_BUSY, {(name,): seconds for name, seconds in entry.busy_seconds.items()})
        grouping = Grouping(entry.scope)
        for spec, amounts in columns.items():
            scopes, _, sums = grouping.known(amounts)
            pairs = zip(scopes.tolist(), sums.tolist(), strict=True)
            self._sums.add_running(
                _family(spec), [(entry.scopes[scope], amount, 0) for scope, amount in pairs]
            )


def _count(rows: Mask) -> int:
    return int(np.count_nonzero(rows))


def _family(spec: Spec) -> str:
    return f"counter:{spec.name}"


def _verdicts(objective: Objective) -> str:
    """By name as well as definition, since objectives that share one may differ in maintenance."""
    return f"counter:verdicts:{objective.name}:{objective.definition}"
