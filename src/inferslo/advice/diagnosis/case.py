"""Some bad requests, with the traffic around them and the healthy traffic to compare them with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, nan

import numpy as np

from inferslo.advice.diagnosis.burns import Burn
from inferslo.advice.diagnosis.machine import Machine, Sign
from inferslo.advice.diagnosis.rows import share
from inferslo.advice.evidence import RECENT_SECONDS, Cause, Finding, Observation
from inferslo.advice.rows import arrivals, inside
from inferslo.advice.sample import Sampled
from inferslo.records import Labels, Mask
from inferslo.slo.alerts import group_text
from inferslo.slo.objective import Objective
from inferslo.units import MINUTE, printable

MIN_HEALTHY = 15
_WINDOW_SECONDS = 3 * MINUTE
_ENOUGH_BAD = 30
_LEAD_SECONDS = 30
"""A fault is at work for a while before the first bad request ends."""
_EXAMPLES = 3
_MAX_CALM_BAD_SHARE = 0.3


@dataclass(frozen=True)
class Case:
    now: float
    since: float
    objectives: tuple[Objective, ...]
    recent: Sampled
    current: Sampled
    """The latest minutes of the burn. Here `bad` marks the requests to explain."""
    healthy: Sampled
    """It may be empty."""
    healthy_seconds: float
    """NaN if `healthy` cannot tell how much traffic is usual."""
    machine: Machine
    scope: Labels = ()

    @classmethod
    def of(cls, observation: Observation, burns: list[Burn]) -> "Case":
        recent, now = observation.recent, observation.now
        since = min(burn.since for burn in burns)
        bad = np.zeros(len(recent), dtype=np.bool_)
        for burn in burns:
            bad[burn.bad_rows] = True
        start = min(max(since, now - _WINDOW_SECONDS), np.sort(recent.batch.ts[bad])[-_ENOUGH_BAD:][0])
        # An objective with few bad requests must not be lost behind one with many.
        start = min(start, *(recent.batch.ts[burn.bad_rows[-1]] for burn in burns))
        current = replace(recent, bad=bad).where(recent.batch.ts >= start)
        objectives = tuple({burn.objective.name: burn.objective for burn in burns}.values())
        healthy, seconds = _healthy(observation, since - _LEAD_SECONDS)
        early = recent.batch.ts < max(since - _LEAD_SECONDS, now - RECENT_SECONDS + 2 * MINUTE)
        older = bool(early.any()) and recent.bad[early].mean() > min(
            _MAX_CALM_BAD_SHARE, current.bad.mean() / 2
        )
        machine = Machine(observation.telemetry, now, since, older=older)
        return cls(now, since, objectives, _without_ids(recent), current, healthy, seconds, machine)

    @cached_property
    def bad(self) -> Sampled:
        return self.current.where(self.current.bad)

    @cached_property
    def usual(self) -> Sampled:
        """The healthy requests that succeeded in time."""
        return self.healthy.where(self.healthy.batch.ok & ~self.healthy.bad)

    @property
    def comparable(self) -> bool:
        return len(self.usual) >= MIN_HEALTHY

    @property
    def bad_share(self) -> float:
        return share(self.current, self.current.bad)

    def about(self, rows: Mask) -> "Case":
        """Return the case with these current rows as the ones to explain."""
        return replace(self, current=replace(self.current, bad=rows))

    def against_minutes_before(self) -> "Case | None":
        """Return the case with only the minutes before the burn as its healthy traffic, if they were calm."""
        stop = self.since - 3 * _LEAD_SECONDS
        earlier = self.recent.between(stop - _WINDOW_SECONDS, stop)
        whole = self.recent.batch.ts.min() <= stop - _WINDOW_SECONDS
        return (
            replace(self, healthy=earlier, healthy_seconds=_WINDOW_SECONDS)
            if whole and _calm(earlier)
            else None
        )

    def narrowed(self, scope: Labels) -> "Case":
        """Return the case within a scope. One that has no healthy past is compared with the whole."""
        if not scope:
            return self
        recent, current, healthy = (
            s.where(inside(s.batch, scope)) for s in (self.recent, self.current, self.healthy)
        )
        case = replace(self, recent=recent, current=current, scope=self.scope + scope)
        return (
            replace(case, healthy=healthy)
            if len(healthy) >= MIN_HEALTHY
            else replace(case, healthy_seconds=nan)
        )

    def shown_by(self, sign: Sign, symptom: str = "") -> Finding:
        return self.finding(sign.cause, f"{sign.summary} {symptom}".strip(), sign.evidence)

    def finding(
        self,
        cause: Cause,
        summary: str,
        evidence: Mapping[str, float] | None = None,
        *,
        scope: Labels = (),
        long_prompt_tokens: int | None = None,
    ) -> Finding:
        """`scope` narrows the case's own. Evidence that is unknown is left out."""
        scope = tuple(dict(self.scope + scope).items())
        evidence = {"bad_requests": self.bad.requests, "bad_ratio": self.bad_share, **(evidence or {})}
        # The earliest, since the latest would change at every call.
        ids = [name for name in self.bad.batch.request_ids or () if name][:_EXAMPLES]
        return Finding(
            cause=cause,
            scope=scope,
            summary=f"{printable(group_text(scope))}: {summary}" if scope else summary,
            evidence={name: float(f"{value:.6g}") for name, value in evidence.items() if isfinite(value)},
            examples=tuple(ids),
            objectives=tuple(objective.name for objective in self.objectives),
            since=self.since,
            long_prompt_tokens=long_prompt_tokens,
        )


def _healthy(observation: Observation, before: float) -> tuple[Sampled, float]:
    """Return the baseline, or failing that what came before the burn, and the time that it covers."""
    baseline, recent = _without_ids(observation.baseline), _without_ids(observation.recent)
    if len(baseline):
        early = baseline.batch.ts <= before
        overlap = np.ptp(baseline.batch.ts[~early]) if not early.all() else 0
        if _calm(found := baseline.where(early)):
            return (
                found,
                observation.baseline_seconds - overlap if observation.baseline_seconds > overlap else nan,
            )
    for until in (before, before + _LEAD_SECONDS - 1e-3):
        if _calm(found := recent.where((recent.batch.ts <= until) & ~recent.batch.flag("degraded"))):
            seconds = float(np.ptp(arrivals(found.batch)))
            return found, seconds if seconds >= MINUTE else nan
    # A slow burn leaves no minute without bad requests, and most of the baseline is still good.
    if _calm(baseline):
        return baseline, observation.baseline_seconds or nan
    return Sampled.joined([]), nan


def _calm(sampled: Sampled) -> bool:
    return len(sampled) >= MIN_HEALTHY and share(sampled, sampled.bad) < _MAX_CALM_BAD_SHARE


def _without_ids(sampled: Sampled) -> Sampled:
    """Drop the ids, which are slow to copy."""
    return replace(sampled, batch=replace(sampled.batch, request_ids=None, traceparents=None))
