"""The silences of a log that were outages."""

from collections.abc import Sequence

import numpy as np

from inferslo.records import Ints
from inferslo.slo.alerts import Alert
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.traffic.history import AFTER_MINUTES, EARLIER_DAYS, MIN_RECENT_MINUTES, History
from inferslo.slo.traffic.stopped import MAX_WAIT_MINUTES, StoppedRule
from inferslo.slo.windows import minute_of
from inferslo.units import DAY_MINUTES, MINUTE

_ACTIVE_MINUTES = 4 * 60
"""A day is compared if it had traffic this long before the time in question."""


def past_silences(
    objectives: Sequence[Objective], health: HealthPolicy, minute: Ints, requests: Ints, end: float
) -> list[Alert]:
    """Replay the stopped-traffic alert. For a log's first days, the next ones stand in for a history."""
    first = int(minute.min(where=requests > 0, initial=minute_of(end)))
    if (rule := StoppedRule.of(objectives, health, first * MINUTE)) is None:
        return []

    def recurs(since: int) -> bool:
        history, days = History(objectives), np.array(EARLIER_DAYS) * DAY_MINUTES
        rows = (requests > 0) & (minute <= since + days[-1] + AFTER_MINUTES)
        history.add(minute[rows], requests[rows])
        waits = [
            history.wait_around(then)
            for then in (since + days[since + days + AFTER_MINUTES <= minute_of(end)]).tolist()
            if np.count_nonzero(history.between(then - _ACTIVE_MINUTES, then)) >= MIN_RECENT_MINUTES
        ]
        return 2 * sum(wait > MAX_WAIT_MINUTES for wait in waits) > len(waits)

    return [
        alert
        for alert in rule.replay(minute, requests, end)
        if (since := minute_of(alert.began_at)) >= first + 2 * DAY_MINUTES or not recurs(since)
    ]
