"""Prices and judges a dated batch, and adds it to the sums. The ingest pipeline calls it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from inferslo.config.schema import Config
from inferslo.ledger import families
from inferslo.ledger.blind_spots import BlindSpotRecorder
from inferslo.ledger.costs.recorder import CostRecorder
from inferslo.ledger.costs.spend import record_spend
from inferslo.ledger.pricing.pricer import Bill, Pricer
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Rows
from inferslo.records import Batch, BlindSpot, Floats, Ints, Labels, Mask, Outcome
from inferslo.slo.breakdown import SUMS
from inferslo.slo.counts import Counts
from inferslo.slo.grouping import Grouping, sum_by
from inferslo.slo.judge import Verdicts, judge
from inferslo.slo.objective import Objective
from inferslo.slo.places import Traffic
from inferslo.units import MINUTE

_TOLERATED_BURN, _TOLERATED_FAILURES = 3, 0.05
"""Over this burn rate a group gets its own series before it pages. A route, over this failure share."""
_OUTCOME_KEYS: list[Labels] = [(("outcome", outcome.word),) for outcome in Outcome]


@dataclass(frozen=True, slots=True)
class Entry:
    """A batch as it was recorded."""

    batch: Batch
    minute: Ints
    scope: Ints
    scopes: Sequence[Labels]
    """Row i has the route and model `scopes[scope[i]]`, which are `other` beyond the limit."""
    verdicts: Mapping[str, Verdicts]
    """By objective name, as are `counts`."""
    counts: Mapping[str, Counts]
    folded: Mapping[str, int]
    """How many requests went to `other`, by the limit that sent them there."""
    spent: Mapping[str, Rows]
    """What it added to each spend budget, by name."""
    unpriced: Mask
    busy_seconds: Mapping[str, int]
    """What it added to the time when hardware had a request in flight, by name."""
    blind_spots: Mapping[BlindSpot, Mask]
    released: Mapping[str, Counts]
    """By objective name, earlier requests without a status that this batch has shown to be good."""


class Recorder:
    def __init__(self, ledger: Ledger, objectives: Sequence[Objective], config: Config) -> None:
        self._ledger = ledger
        self._max_combinations = config.limits.combinations
        self._timezone = config.timezone or "UTC"
        self.pricer = Pricer(config.cost, self._timezone)
        self._costs = CostRecorder(ledger, config.cost.machines, self._max_combinations, self._timezone)
        self._spend = config.spend_budgets
        self._blind_spots = BlindSpotRecorder(ledger, objectives)
        self._by_family: dict[str, list[Objective]] = {}
        for objective in objectives:
            self._by_family.setdefault(families.verdicts(objective), []).append(objective)

    def record(self, batch: Batch, in_budgets: Mask | None = None, source: str = "") -> Entry:
        """Write a batch whose every row has a time. Rows outside `in_budgets` count in totals only."""
        batch, released = self._blind_spots.apply_trust(batch, source)
        bill = self.pricer.bill(batch)
        batch = bill.batch
        minute = (batch.ts / MINUTE).astype(np.int64)
        scope, wanted = batch.combinations(("route", "model"))
        scopes, folded = wanted, {"combinations": 0, "groups": 0}
        if not batch.synthetic:
            valid = batch.outcome != Outcome.INVALID.value
            failed = valid & ~batch.ok & (batch.outcome != Outcome.CANCELLED.value)
            traffic = Traffic(scope, minute, None, valid, failed, _TOLERATED_FAILURES)
            scopes = self._ledger.places.admit(families.SCOPES, wanted, traffic, self._max_combinations)
            folded["combinations"] = _count_folded(wanted, scopes, scope)
            self._record_totals(bill, minute)
            numbers = self._ledger.series.numbers(families.SCOPES, scopes)
            self._ledger.breakdowns.record(batch, minute, numbers[scope], self._timezone)
        verdicts, counts = {}, {}
        for family, objectives in self._by_family.items():
            raw = judge(objectives[0], batch)
            judged, moved = self._within_limit(raw, objectives, minute)
            folded["groups"] += moved
            rows = judged.counts(minute, in_budgets)
            self._ledger.sums.add(family, Rows(rows.groups, rows.group, rows.minute, rows.bad, rows.total))
            skipped = {name: mask for name, mask in judged.unmeasured.items() if mask.any()}
            self._record_columns(families.unmeasured(objectives[0]), "measure", minute, _flagged(skipped))
            for objective in objectives:
                verdicts[objective.name], counts[objective.name] = judged, rows
        spent = record_spend(
            self._ledger, self._spend, batch, minute, in_budgets, self._max_combinations, bill.hosted
        )
        real = len(batch) > 0 and not batch.synthetic
        busy = self._costs.record(bill, minute, scope, scopes, verdicts.values()) if real else {}
        blind = self._blind_spots.record(batch, source, minute, verdicts, in_budgets) if real else {}
        return Entry(
            batch,
            minute,
            scope,
            scopes,
            verdicts,
            counts,
            folded,
            spent,
            bill.unpriced,
            busy,
            blind,
            released,
        )

    def record_usage(self, batch: Batch) -> tuple[Batch, list[Labels]]:
        """Add the tokens and cost of rows that belong to requests counted earlier.

        Return them priced, and each row's route and model.
        """
        bill = self.pricer.bill(batch)
        batch, minute = bill.batch, (batch.ts / MINUTE).astype(np.int64)
        scope, scopes = batch.combinations(("route", "model"))
        scopes = self._ledger.places.admit(
            families.SCOPES, scopes, Traffic(scope, minute), self._max_combinations
        )
        for name in SUMS:
            minutes, requests, sums = Grouping(minute).known(getattr(batch, name))
            self._ledger.sums.add(
                families.AMOUNTS, Rows([(("amount", name),)], minutes * 0, minutes, sums, requests * 0)
            )
        record_spend(self._ledger, self._spend, batch, minute, None, self._max_combinations, bill.hosted)
        self._costs.record(bill, minute, scope, scopes, (), are_requests=False)
        return batch, [scopes[code] for code in scope.tolist()]

    def record_rejected(self, minute: Ints) -> None:
        """Count one rejected line for each of these minutes."""
        minutes, lines, _ = sum_by(minute)
        self._ledger.sums.add(families.LINES, Rows([families.REJECTED], minutes * 0, minutes, lines, lines))

    def _within_limit(
        self, raw: Verdicts, objectives: Sequence[Objective], minute: Ints
    ) -> tuple[Verdicts, int]:
        """Return the verdicts with `other` for each group without a place, and how many requests that is."""
        first, rows = objectives[0], reduce(np.logical_or, raw.blind.values(), raw.judged)
        if not first.group_by:
            self._ledger.series.numbers(families.verdicts(first), [()] if rows.any() else [])
            return raw, 0
        tolerated = min(_TOLERATED_BURN * min(float(one.allowance) for one in objectives), 0.5)
        traffic = Traffic(raw.group[rows], minute[rows], bad=raw.bad[rows], tolerated=tolerated)
        groups = self._ledger.places.admit(
            families.verdicts(first), raw.groups, traffic, self._max_combinations, [families.blind(first)]
        )
        return replace(raw, groups=groups), _count_folded(raw.groups, groups, traffic.codes)

    def _record_totals(self, bill: Bill, minute: Ints) -> None:
        batch = bill.batch
        cells, count, _ = sum_by(minute * len(Outcome) + batch.outcome)
        minutes, outcomes = np.divmod(cells, len(Outcome))
        self._ledger.sums.add(families.OUTCOMES, Rows(_OUTCOME_KEYS, outcomes, minutes, count, count))
        self._ledger.sums.add(families.LINES, Rows([families.REQUESTS], outcomes * 0, minutes, count, count))
        amounts = {name: getattr(batch, name) for name in SUMS} | self._costs.amounts(bill)
        if "degraded" in batch.labels:
            amounts |= _flagged({"degraded": batch.flag("degraded")})
        self._record_columns(families.AMOUNTS, "amount", minute, amounts)

    def _record_columns(self, family: str, label: str, minute: Ints, columns: Mapping[str, Floats]) -> None:
        """Write each column's known values under its name."""
        if not columns:
            return
        parts, grouping = [], Grouping(minute)
        for index, column in enumerate(columns.values()):
            minutes, requests, sums = grouping.known(column)
            parts.append((np.full(len(minutes), index), minutes, sums, requests))
        joined = (np.concatenate(column) for column in zip(*parts, strict=True))
        self._ledger.sums.add(family, Rows([((label, name),) for name in columns], *joined))


def _flagged(masks: Mapping[str, Mask]) -> dict[str, Floats]:
    return {name: np.where(mask, 1.0, np.nan) for name, mask in masks.items()}


def _count_folded(wanted: Sequence[Labels], admitted: Sequence[Labels], codes: Ints) -> int:
    if wanted == admitted:
        return 0
    return int(np.array([a != b for a, b in zip(wanted, admitted, strict=True)])[codes].sum())
