"""The live evaluator: counts go in as they are read, and what is wrong now comes out."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from inferslo.records import Ints, Labels
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.burn import SEVERITIES, BurnRule
from inferslo.slo.counts import Counts, Tally
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.rejects import RejectRule
from inferslo.slo.silence import MEMORY_SECONDS, SilenceRule
from inferslo.slo.timeline import Timeline, View
from inferslo.slo.traffic.stopped import StoppedRule
from inferslo.slo.windows import in_maintenance, minute_of
from inferslo.units import MINUTE

_LATE_SECONDS = 5 * MINUTE
_SWEEP_EVERY_GROUPS = 64


class _Recent(Timeline):
    """A timeline whose minutes keep their age when the clock steps."""

    shifted_minutes = 0

    def add(self, group: Ints, minute: Ints, bad: Ints, total: Ints, now: float) -> None:
        super().add(group, minute - self.shifted_minutes, bad, total, now - self.shifted_minutes * MINUTE)

    def view(self, now: float, groups: int = 1) -> View:
        return super().view(now - self.shifted_minutes * MINUTE, groups)


class Watch:
    """Rows may come in any order: only `now` places the windows."""

    def __init__(self, objectives: Sequence[Objective], health: HealthPolicy, started_at: float) -> None:
        self._burns = {objective.name: _BurnWatch(objective, started_at) for objective in objectives}
        self._silence = health.no_data_severity and SilenceRule(
            objectives, health.no_data_severity, health.no_data_after_seconds, started_at
        )
        self.stopped = StoppedRule.of(objectives, health, started_at)
        self._rejects = health.rejected_severity and RejectRule(health, health.rejected_severity)
        self._lines = _Recent(self._rejects.windows if self._rejects else [MINUTE])
        timelines = [self._lines, *(burn.timeline for burn in self._burns.values())]
        self.history_seconds = max(MEMORY_SECONDS, *(each.windows[-1] for each in timelines)) + MINUTE
        """How much history to add at start-up."""

    def add(self, objective_name: str, counts: Counts, now: float) -> None:
        """Count requests that the objective judged, whether old or new."""
        self._burns[objective_name].add(counts, now)
        if self._silence:
            self._silence.judged[objective_name].add(counts.minute, counts.total, now)

    def add_lines(self, minute: Ints, requests: Ints, rejected: Ints, now: float) -> None:
        """Count all real requests, judged or not, and rejected lines. Probes do not belong here."""
        self._lines.add(np.zeros_like(minute), minute, rejected, requests + rejected, now)
        if self._silence:
            self._silence.service.add(minute, requests, now)
        if self.stopped:
            self.stopped.add(minute, requests, now)

    def shift(self, minutes: int) -> None:
        """Follow a step of the clock, so that it neither empties the windows nor brings old counts back."""
        self._lines.shifted_minutes += minutes
        for burn in self._burns.values():
            burn.shift(minutes)
        if self._silence:
            for pulse in (self._silence.service, *self._silence.judged.values()):
                pulse.shift(minutes)
        if self.stopped:
            self.stopped.shift(minutes)

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> list[Condition]:
        """Return what is wrong now. It takes less to keep one of `open_keys` than to start it."""
        found = [each for burn in self._burns.values() for each in burn.conditions(now, open_keys)]
        stopped = self.stopped.conditions(now, open_keys) if self.stopped else []
        found += stopped
        if self._silence:
            found += self._silence.conditions(now, open_keys, paged=bool(stopped))
        if self._rejects:
            view, is_open = self._lines.view(now), self._rejects.key in open_keys
            verdict = self._rejects.judge(view, is_open)
            if (verdict.holds if is_open else verdict.starts)[0]:
                found.append(self._rejects.condition(view, 0))
        return found

    def tallies(self, objective_name: str, now: float) -> dict[Labels, dict[int, Tally]]:
        """Return each group's counts by window in seconds: the tiers' windows, 5 minutes and an hour."""
        burn = self._burns[objective_name]
        view = burn.timeline.view(now, len(burn.groups))
        return {
            group: {window: view.tally(window, case) for window in burn.rule.reported_windows}
            for group, case in burn.groups.items()
        }


class _BurnWatch:
    """One objective's recent counts."""

    def __init__(self, objective: Objective, started_at: float) -> None:
        self.rule = BurnRule(objective)
        self.timeline = _Recent(self.rule.windows)
        self.groups: dict[Labels, int] = {} if objective.group_by else {(): 0}
        self._objective = objective
        self._started_at = started_at
        self._caught_up_at = -math.inf
        self._sweep_above = _SWEEP_EVERY_GROUPS

    def shift(self, minutes: int) -> None:
        self.timeline.shifted_minutes += minutes
        self._started_at += minutes * MINUTE
        self._caught_up_at += minutes * MINUTE

    def add(self, counts: Counts, now: float) -> None:
        rows = np.flatnonzero(np.abs(counts.minute - minute_of(now)) <= self.rule.windows[-1] // MINUTE + 1)
        rows = rows[~in_maintenance(self._objective.maintenance, counts.minute[rows])]
        cases = np.zeros(len(counts.groups), dtype=np.int64)
        for index in np.flatnonzero(np.bincount(counts.group[rows])).tolist():
            cases[index] = self.groups.setdefault(counts.groups[index], len(self.groups))
        minute, bad = counts.minute[rows], counts.bad[rows]
        self.timeline.add(cases[counts.group[rows]], minute, bad, counts.total[rows], now)
        if bad[minute < minute_of(max(now - _LATE_SECONDS, min(self._started_at, now)))].any():
            self._caught_up_at = now

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> list[Condition]:
        mine = [key for key in open_keys if key.kind == "burn" and key.objective == self._objective.name]
        if len(self.groups) > self._sweep_above:
            self._sweep({key.group for key in mine}, now)
        view = self.timeline.view(now, len(self.groups))
        catching_up = abs(now - self._caught_up_at) < self.rule.echo_seconds
        found, suppressed = [], np.zeros(view.cases, dtype=np.bool_)
        for severity in SEVERITIES:
            was_open = [
                self.groups[k.group] for k in mine if k.severity == severity and k.group in self.groups
            ]
            verdict = self.rule.judge(view, severity, bool(was_open), catching_up and severity == "page")
            if not was_open and not verdict.starts.any():
                continue
            is_open = verdict.starts & ~in_maintenance(
                self._objective.maintenance, np.array([minute_of(now)])
            )
            is_open[was_open] = verdict.holds[was_open]
            groups = list(self.groups)
            for case in np.flatnonzero(is_open & ~suppressed).tolist():
                found.append(self.rule.condition(view, case, severity, groups[case]))
            suppressed |= is_open
            if suppressed.all():
                break
        return found

    def _sweep(self, alerting: Collection[Labels], now: float) -> None:
        """Free the memory of groups that have left every window, since label values come and go."""
        self.timeline.view(now, len(self.groups))
        used = self.timeline.used()
        kept = {group: case for group, case in self.groups.items() if used[case] or group in alerting}
        self.timeline.keep(np.array(list(kept.values()), dtype=np.int64))
        self.groups = {group: case for case, group in enumerate(kept)}
        self._sweep_above = len(kept) + _SWEEP_EVERY_GROUPS
