"""Simulated spending by the minute, for the pure spend engine."""

from dataclasses import dataclass

import numpy as np

from inferslo.cost.spend.budget import SpendBudget
from inferslo.cost.spend.replay import Past, replay
from inferslo.slo.windows import Window

MARCH = 1_772_323_200 // 60
"""2026-03-01T00:00Z, a Sunday, as an epoch minute."""
DAY = 1440


def shape(name, start, minutes):
    """Return how busy each minute is, where 1 is the week's mean."""
    minute = MARCH + np.arange(7 * DAY)
    hour, working = minute % DAY / 60, (minute // DAY + 3) % 7 < 5
    week = {
        "flat": np.ones(len(minute)),
        "day and night": (1 + 0.9 * np.sin((hour - 9) / 12 * np.pi)) * np.where(working, 1, 0.4),
        "office hours": working * np.maximum(np.sin((hour - 8) / 10 * np.pi), 0) * (abs(hour - 13) < 5),
        "nightly batch": 1 + 48.0 * (abs(hour - 2.25) < 0.25),
    }[name]
    return (week / week.mean())[(start - MARCH + np.arange(minutes)) % len(week)]


@dataclass
class Spending:
    """Poisson arrivals that cost $0.01 on average, with a long tail."""

    start: int
    requests: np.ndarray
    usd: np.ndarray

    @classmethod
    def of(cls, name, per_minute, days, seed, start=MARCH, times=1.0):
        random = np.random.default_rng(seed)
        requests = random.poisson(per_minute * times * shape(name, start, int(days * DAY)))
        each = 0.01 * random.lognormal(-0.5, 1, requests.sum())
        return cls(
            start, requests, np.bincount(np.repeat(np.arange(len(requests)), requests), each, len(requests))
        )

    def amounts(self):
        some = np.flatnonzero(self.requests)
        minute, none = self.start + some, (some[:0], np.zeros(0))
        counted = {"amount": (minute, self.usd[some]), "counted": (minute, self.requests[some] * 1.0)}
        return {**counted, "uncounted": none, "uncounted_ok": none}

    def past(self):
        running = {"amount": np.cumsum([0, *self.usd])}
        return Past([()], self.start + int(np.flatnonzero(self.requests)[0]), (), self.start, running)

    def alerts(self, budget, trigger=None):
        amounts, end = self.amounts(), (self.start + len(self.usd)) * 60
        found = replay(budget, [((), amounts)], amounts, (), self.start * 60, end)
        return [alert for alert in found if trigger in (None, alert.key.trigger)]


def budget_for(per_minute, period="month", used=0.8, timezone="UTC"):
    """Return a budget of which that traffic uses this share."""
    window = Window.of_calendar(period, timezone)
    return SpendBudget(
        name="b", unit="usd", limit=0.01 * per_minute * window.seconds / 60 / used, window=window
    )
