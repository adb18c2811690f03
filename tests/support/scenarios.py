"""Simulated traffic, by minute, for the situations that the alert policies are held to."""

from dataclasses import dataclass

import numpy as np

from inferslo.slo.counts import Counts
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Limit, Objective
from inferslo.slo.replay import replay

DAY_MINUTES = 1440
MONTH_MINUTES = 30 * DAY_MINUTES
ONSET = 29_540_160
"""The epoch minute in which every incident starts: Monday 2 March 2026, 00:00 UTC."""

NO_HEALTH_ALERTS = HealthPolicy(no_data_severity=None, stopped_severity=None, rejected_severity=None)


def availability(target=0.999, **settings):
    return Objective(name="availability", kind="availability", target=target, **settings)


def latency(target=0.95, **settings):
    return Objective(name="latency", kind="latency", target=target, limits=(Limit("latency", 3),), **settings)


@dataclass(frozen=True)
class Traffic:
    """Requests in consecutive minutes. `minute` counts from the epoch."""

    minute: np.ndarray
    bad: np.ndarray
    total: np.ndarray

    @property
    def end(self):
        return (int(self.minute[-1]) + 1) * 60.0

    def counts(self, rows=slice(None), group=()):
        minute = self.minute[rows]
        return Counts([group], np.zeros_like(minute), minute, self.bad[rows], self.total[rows])

    def alerts(self, objective, health=NO_HEALTH_ALERTS):
        counts = {objective.name: self.counts()}
        return replay([objective], counts, health, self.minute, self.total, 0 * self.total, self.end)

    def episodes(self, objective, severity="page"):
        return spans(alert for alert in self.alerts(objective) if alert.key.severity == severity)


def spans(alerts):
    """Return each alert's start and end in minutes after the onset. An open one ends at infinity."""
    return [(each.started_at / 60 - ONSET, (each.ended_at or np.inf) / 60 - ONSET) for each in alerts]


def traffic(*phases, seed=None, before=0):
    """Join phases of (minutes, requests a minute, bad share), the first `before` of them ahead of the onset.

    Without a seed, requests and failures are evenly spaced. With one, both are random.
    """
    random, bad, total = np.random.default_rng(seed), [], []
    for minutes, rate, share in phases:
        if seed is None:
            sent = np.ceil(np.round(np.arange(minutes + 1) * rate, 6))
            total.append(np.diff(sent))
            bad.append(np.diff(np.floor(np.round(sent * share, 6))))
        else:
            total.append(random.poisson(rate, minutes))
            bad.append(random.binomial(total[-1], share))
    bad, total = (np.concatenate(parts).astype(np.int64) for parts in (bad, total))
    first = ONSET - sum(phase[0] for phase in phases[:before])
    return Traffic(first + np.arange(len(total)), bad, total)


@dataclass(frozen=True)
class Scenario:
    """An incident between a clean day and three clean hours. Times are minutes."""

    name: str
    make_objective: object
    minutes: int
    share: float
    rate: float = 100
    pages_by: int | None = None
    """Under `auto`, from the onset. None means that it must not page."""
    clears_within: int | None = None
    """Under `auto`, from the incident's end."""
    workbook: tuple[int, int] | None = None
    """When `workbook` pages and clears, from the onset, on evenly spaced traffic. None if it never pages."""
    random: bool = False
    """Whether the failures are random by definition, so that there is no evenly spaced form."""

    def objective(self, alerts="auto"):
        return self.make_objective(alerts=alerts)

    def traffic(self, seed=None, history=DAY_MINUTES):
        phases = (history, self.rate, 0), (self.minutes, self.rate, self.share), (180, self.rate, 0)
        if self.minutes == 1:
            # Random arrivals would often leave this minute empty.
            around = traffic(*phases, seed=seed, before=1)
            around.bad[history] = around.total[history] = 1
            return around
        return traffic(*phases, seed=0 if seed is None and self.random else seed, before=1)


SPARSE = 10 / 60

SCENARIOS = (
    Scenario("15% fail for 10 min", availability, 10, 0.15, pages_by=6, clears_within=5, workbook=(6, 15)),
    Scenario("all fail for 10 min", availability, 10, 1, pages_by=1, clears_within=10, workbook=(1, 40)),
    Scenario("1% fail for 5 h", availability, 300, 0.01, pages_by=217, workbook=(217, 312)),
    Scenario("1 a minute, 0.05% fail", availability, MONTH_MINUTES, 0.0005, rate=1, random=True),
    Scenario("10 an hour, one fails", availability, 1, 1, rate=SPARSE, workbook=(1, 31)),
    Scenario("10 an hour, all fail", availability, 180, 1, rate=SPARSE, pages_by=45, workbook=(1, 205)),
    Scenario("all slow", latency, 60, 1, pages_by=6, workbook=(44, 62)),
    Scenario("25% slow", latency, 6 * DAY_MINUTES, 0.25, pages_by=90),
    Scenario("1 a minute, 2.5% slow", latency, MONTH_MINUTES, 0.025, rate=1, random=True),
)
