"""Sorts the bad requests by how they ended, has each kind explained, and ranks the answers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inferslo.advice.diagnosis import cold_start, failures, no_baseline, slowness
from inferslo.advice.diagnosis.burns import Burn, burns
from inferslo.advice.diagnosis.case import Case
from inferslo.advice.diagnosis.machine import Machine
from inferslo.advice.diagnosis.rows import label_to_blame
from inferslo.advice.evidence import Cause, Finding, Observation
from inferslo.records import Outcome

_MIN_OUTCOME_SHARE = 0.2
"""An outcome gets a finding when it is this share of some objective's bad requests."""
_SLOW = (Outcome.OK, Outcome.CANCELLED, Outcome.INVALID)
_KINDS = ((Outcome.OOM,), (Outcome.TIMEOUT,), (Outcome.OVERLOADED,), (Outcome.ERROR,), _SLOW)
_BACKENDS = ("provider", "model")
_ALERTED: dict[Cause, str] = {
    "gpu_fault": "A GPU has failed.",
    "hung": "The server has work and makes no progress, or its probes get no reply.",
    "memory_pressure": "Memory is nearly exhausted.",
}
_RANKS = {"gpu_fault": 0, "hung": 1, "memory_pressure": 2, "unknown": 4}
_DEFAULT_RANK, _LOW_MEMORY_RANK = 3, 3.5


def diagnose(observation: Observation) -> list[Finding]:
    """Return what is wrong now, the most important first: nothing if all is well, or it is too early."""
    found = list(_explained(observation, burning)) if (burning := burns(observation)) else []
    merged: dict[Cause, Finding] = {}
    for finding in sorted(
        found, key=lambda one: (_RANKS.get(one.cause, _DEFAULT_RANK), -one.evidence["bad_requests"])
    ):
        first = merged.setdefault(finding.cause, finding)
        names = tuple(dict.fromkeys(first.objectives + finding.objectives))
        merged[finding.cause] = replace(first, objectives=names)
    alerted = [finding for finding in _alerted(observation) if finding.cause not in merged]
    # A fault or a hang explains any symptom. Memory that is merely low explains none that has a cause.
    return sorted(
        [*merged.values(), *alerted],
        key=lambda one: (
            _LOW_MEMORY_RANK
            if one in alerted and one.cause == "memory_pressure"
            else _RANKS.get(one.cause, _DEFAULT_RANK)
        ),
    )


def _explained(observation: Observation, burning: list[Burn]) -> Iterator[Finding]:
    case, batch = Case.of(observation, burning), observation.recent.batch
    start = case.current.batch.ts.min()
    endings = [batch.outcome[burn.bad_rows[batch.ts[burn.bad_rows] >= start]] for burn in burning]
    for kind in _KINDS:
        hit = [
            b
            for b, ended in zip(burning, endings, strict=True)
            if np.isin(ended, kind).mean() >= _MIN_OUTCOME_SHARE
        ]
        if not hit:
            continue
        rows = case.current.bad & np.isin(case.current.batch.outcome, kind)
        objectives = tuple({burn.objective.name: burn.objective for burn in hit}.values())
        part = replace(case.about(rows), objectives=objectives)
        part = part.narrowed(label_to_blame(part.current, rows, _BACKENDS))
        if finding := _slow(part) if kind is _SLOW else _failed(part, kind[0]):
            yield finding


def _slow(case: Case) -> Finding | None:
    # Clients that give up on a hung server are logged as cancelled.
    if not case.bad.batch.ok.any() and (finding := failures.hang(case)):
        return finding
    return slowness.explain(case) if case.comparable else no_baseline.explain(case)


def _failed(case: Case, outcome: Outcome) -> Finding | None:
    if outcome in (Outcome.TIMEOUT, Outcome.OVERLOADED):
        if finding := failures.hang(case):
            return finding
        if served := failures.slowed_successes(case):
            return _slow(served)
        if outcome is Outcome.TIMEOUT and np.count_nonzero(case.current.batch.ok) < 5:
            finding = _slow(case)
            if not (finding and finding.cause == "unknown" and failures.ended_quickly(case)):
                return finding
        if finding := cold_start.declared(case):
            return finding
    if outcome is Outcome.OOM:
        return failures.out_of_memory(case)
    case = case.narrowed(label_to_blame(case.current, case.current.bad, ("route", "tenant")))
    return failures.refusals(case) if outcome is Outcome.OVERLOADED else failures.errors(case)


def _alerted(observation: Observation) -> Iterator[Finding]:
    """Name the causes that open alerts state, which may come before any bad request has ended."""
    now, kinds = observation.now, {key.kind for key in observation.alerts}
    machine = Machine(observation.telemetry, now, now)
    signs = {"gpu_fault": machine.gpu_fault, "hung": machine.stall, "memory_pressure": machine.oom_kills}
    for cause, summary in _ALERTED.items():
        if cause in kinds:
            sign = signs[cause]()
            evidence = sign.evidence if sign else {}
            yield Finding(
                cause=cause, summary=sign.summary if sign else summary, evidence=evidence, since=now
            )
