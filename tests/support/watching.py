"""The live evaluator on a simulated clock."""

import numpy as np

from inferslo.slo.alerts import Episodes
from inferslo.slo.counts import Counts
from inferslo.slo.watch import Watch
from tests.support.scenarios import NO_HEALTH_ALERTS, ONSET, spans


class Watcher:
    """A `Watch` with its episodes. Times are minutes after the onset."""

    def __init__(self, *objectives, health=NO_HEALTH_ALERTS, at=0, still_open=()):
        self.objectives = objectives
        self.at = at
        self.watch = Watch(objectives, health, self.now)
        self.episodes = Episodes(still_open)
        self.alerts = {}

    @property
    def now(self):
        return (ONSET + self.at) * 60.0

    @property
    def open(self):
        return [(key.kind, key.severity, key.objective) for key in self.episodes.open]

    def load(self, traffic, rows=slice(None)):
        counts = traffic.counts(rows)
        for objective in self.objectives:
            self.watch.add(objective.name, counts, self.now)
        self.watch.add_lines(counts.minute, counts.total, 0 * counts.total, self.now)
        return self

    def see(self, bad, total, rejected=0, judged_by=None, at=None):
        """Add requests that ended now, or `at` another time."""
        minute, zero, bad, total, rejected = (
            np.array([value])
            for value in (ONSET + int((self.at if at is None else at) // 1), 0, bad, total, rejected)
        )
        for objective in self.objectives if judged_by is None else judged_by:
            self.watch.add(objective.name, Counts([()], zero, minute, bad, total), self.now)
        self.watch.add_lines(minute, total, rejected, self.now)
        return self

    def look(self, at=None):
        self.at = self.at if at is None else at
        for change in self.episodes.update(self.watch.conditions(self.now, self.episodes.open), self.now):
            self.alerts[change.key, change.started_at] = change
        return self.open

    def run(self, minutes, bad, total, **settings):
        for _ in range(minutes):
            self.see(bad, total, **settings).look(self.at + 1)
        return self.open

    def spans(self, severity="page"):
        return spans(alert for alert in self.alerts.values() if alert.key.severity == severity)
