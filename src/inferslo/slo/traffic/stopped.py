"""The page for a service that should be busy and has fallen silent."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from inferslo.records import Ints
from inferslo.slo.alerts import Alert, AlertKey, AlertLog, Condition, Severity
from inferslo.slo.grouping import sum_by
from inferslo.slo.health import HealthPolicy
from inferslo.slo.hung.verdicts import HUNG
from inferslo.slo.objective import Objective
from inferslo.slo.timeline import AHEAD_MINUTES
from inferslo.slo.traffic.history import (
    AFTER_MINUTES,
    BEFORE_MINUTES,
    HISTORY_MINUTES,
    MIN_RECENT_MINUTES,
    MIN_WAIT_MINUTES,
    NEW_SERVICE_MINUTES,
    RECENT_MINUTES,
    History,
    shared_maintenance,
)
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE, format_duration, rfc3339

KIND = "traffic_stopped"

MAX_WAIT_MINUTES = 10
"""Traffic that needs longer to prove a silence is sparse, and is left to the no-data alert."""
OVERDUE_MINUTES = BEFORE_MINUTES + AFTER_MINUTES
"""A silence that began as usual pages once it has covered so much time that is usually busy."""
RELAPSE_WAIT_MINUTES = 5
"""For traffic that stops again before it has had time to prove steady, as in a crash loop."""
RESUMED_REQUESTS = 5
"""This many within the shortest wait end the page. One test request does not."""

_OVERDUE_EVERY_MINUTES = 15
_OLD_LOG_MINUTES = 30
"""Traffic that had stopped this long before the agent started is a backlog."""
_DOWNTIME_MINUTES = 12 * 60
"""The same, where the agent had been watching before: it may have gone down with the server."""
_LAG_MEMORY_MINUTES = 10


class Memory(Struct):
    """What the counts do not show after a reload or a restart, in minutes. The field names are stored."""

    first_started: int = 0
    lag: int = 0
    drained_at: int = 0


def min_wait_minutes(health: HealthPolicy) -> int:
    """Return the shortest silence that pages. A longer no-data wait says that shorter silences are usual."""
    after = (health.no_data_after_seconds or 0) // MINUTE
    return after if after > MAX_WAIT_MINUTES else MIN_WAIT_MINUTES


class StoppedRule:
    @classmethod
    def of(cls, objectives: Sequence[Objective], health: HealthPolicy, started_at: float) -> Self | None:
        """Return None where it is off, or only probes are judged."""
        real = [objective for objective in objectives if not objective.synthetic]
        if health.stopped_severity is None or (objectives and not real):
            return None
        return cls(real, health.stopped_severity, min_wait_minutes(health), started_at)

    def __init__(
        self, objectives: Sequence[Objective], severity: Severity, least_wait: int, started_at: float
    ) -> None:
        self.key = AlertKey(KIND, severity)
        self._objectives, self._history = objectives, History(objectives)
        self._least_wait = least_wait
        self._started = self._first_started = minute_of(started_at)
        self._waits: dict[tuple[int, int], float] = {}
        self._lag, self._lagged_at = 0, 0
        """How many minutes late requests have lately arrived, as from a writer that flushes seldom."""
        self._open_at = self._healthy_at = -math.inf
        self._healthy = False

    def add(self, minute: Ints, requests: Ints, now: float) -> None:
        present = minute_of(now)
        rows = (requests > 0) & (minute <= present + AHEAD_MINUTES)
        if not rows.any():
            return
        minute, heard = minute[rows], self._history.heard
        if heard and (new := minute[minute >= heard.stop]).size:
            lag = present - 1 - max(int(new.min()), self._started)
            stale = present - self._lagged_at > _LAG_MEMORY_MINUTES and new.min() >= self._started
            if lag >= self._lag or stale:
                self._lag, self._lagged_at = max(lag, 0), present
        self._history.add(minute, requests[rows])
        self._waits.clear()

    def witness(self, healthy_at: float | None) -> None:
        """Record when probes and gauges last showed the server healthy, or None if they do not now."""
        self._healthy = healthy_at is not None
        if healthy_at is not None:
            self._healthy_at = healthy_at / MINUTE

    @property
    def memory(self) -> Memory:
        heard = self._history.heard
        return Memory(self._first_started, self._lag, heard.stop + 1 if heard and self._drained(heard) else 0)

    def recall(self, memory: Memory) -> None:
        self._first_started = min(memory.first_started, self._first_started)
        self._lag, self._lagged_at = memory.lag, self._started
        self._healthy_at = max(self._healthy_at, min(memory.drained_at, self._started))

    def shift(self, minutes: int) -> None:
        self._history.shift(minutes)
        self._waits.clear()
        self._started += minutes
        self._first_started += minutes
        self._lagged_at += minutes
        self._open_at += minutes
        self._healthy_at += minutes

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> list[Condition]:
        present, heard = minute_of(now), self._history.heard
        if self.key in open_keys:
            self._open_at = present
            arrived = self._history.between(present - MIN_WAIT_MINUTES - self._lag, present + AHEAD_MINUTES)
            firing = arrived.sum() < RESUMED_REQUESTS and not (heard and self._drained(heard))
        else:
            firing = bool(
                heard and not self._healthy and HUNG not in open_keys and self._starts(heard, present)
            )
        return [self._condition(now)] if firing else []

    def replay(self, minute: Ints, requests: Ints, end: float) -> list[Alert]:
        """Step through past traffic, skipping the minutes in which nothing can change."""
        rows = (requests > 0) & (minute <= minute_of(end))
        minutes, _, (sums,) = sum_by(minute[rows], requests[rows])
        counts, episodes, fed = sums.astype(np.int64), AlertLog(), 0
        following = np.append(minutes, minute_of(end) + 1)[1:]
        recent = np.arange(len(minutes)) + 1 - np.searchsorted(minutes, minutes + 1 - RECENT_MINUTES)
        silent = following - minutes - 1
        notable = (silent >= OVERDUE_MINUTES) | (silent >= MIN_WAIT_MINUTES) & (recent >= MIN_RECENT_MINUTES)
        for index, (last, ahead) in enumerate(zip(minutes.tolist(), following.tolist(), strict=True)):
            if not (notable[index] or episodes.open or last < self._open_at + MIN_RECENT_MINUTES):
                continue
            self._history.add(minutes[fed : index + 1], counts[fed : index + 1])
            self._waits.clear()
            fed = index + 1
            for present in self._moments(last + 1, ahead, episodes.open):
                now = min(present * float(MINUTE), end)
                episodes.record(self.conditions(now, episodes.open), now)
        return episodes.alerts

    def _moments(self, since: int, last: int, open_keys: Collection[AlertKey]) -> Iterator[int]:
        present, heard = since, self._history.heard
        while heard and present <= min(last, since + HISTORY_MINUTES):
            yield present
            if open_keys:
                return
            each_minute = math.isfinite(self._wait(heard, since))
            present += 1 if each_minute else _OVERDUE_EVERY_MINUTES - present % _OVERDUE_EVERY_MINUTES

    def _drained(self, heard: Span) -> bool:
        """Whether the server was seen healthy since the requests stopped, as when drained for a restart."""
        return self._healthy_at >= heard.stop + 1

    def _starts(self, heard: Span, present: int) -> bool:
        # What was logged while the agent was down may still be unread, so that time is no silence.
        silent = present - max(heard.stop, self._started)
        least = max(self._least_wait, self._lag + MIN_WAIT_MINUTES)
        if silent < least:
            return False
        watched = max(self._first_started - _OLD_LOG_MINUTES, self._started - _DOWNTIME_MINUTES)
        if heard.stop >= watched and not self._drained(heard):
            wait = max(least, self._wait(heard, heard.stop))
            # After maintenance or a restart, the time of day is no longer that at which the requests stopped.
            if silent >= wait and self._outside_maintenance(present, math.ceil(wait)):
                return math.isfinite(self._wait(heard, max(heard.stop, present - math.ceil(wait))))
        checked = present - present % _OVERDUE_EVERY_MINUTES
        overdue = checked - max(heard.stop, self._started, self._healthy_at) >= OVERDUE_MINUTES
        return overdue and self._usually_busy(checked) and self._outside_maintenance(present, OVERDUE_MINUTES)

    def _outside_maintenance(self, present: int, minutes: int) -> bool:
        return not shared_maintenance(self._objectives, present - minutes, present + 1).any()

    def _wait(self, heard: Span, minute: int) -> float:
        """Return how long a silence at this time of day must last to page, or infinity if none would."""
        if (heard.stop, minute) not in self._waits:
            history = self._history
            relapse = heard.stop <= self._open_at + MIN_RECENT_MINUTES
            wait = min(history.recent_wait(heard.stop), RELAPSE_WAIT_MINUTES if relapse else math.inf)
            if wait <= MAX_WAIT_MINUTES:
                usual = history.workday_wait(minute)
                if usual is None and not relapse:
                    steady = history.is_continuous(min(heard.start, self._started), heard.stop)
                    usual = history.recent_wait(heard.stop, NEW_SERVICE_MINUTES) if steady else math.inf
                wait = max(wait, usual or 0, history.weekday_wait(minute) or 0)
            self._remember((heard.stop, minute), wait)
        return self._waits[heard.stop, minute]

    def _usually_busy(self, stop: int) -> bool:
        """Whether the time before `stop` is steady on working days, and today is known to be one."""
        if (0, stop) not in self._waits:
            wait = self._history.weekday_wait(stop - AFTER_MINUTES) or math.inf
            if wait <= MAX_WAIT_MINUTES:
                wait = self._history.workday_wait(stop - AFTER_MINUTES) or math.inf
            self._remember((0, stop), wait)
        return math.isfinite(self._waits[0, stop])

    def _remember(self, key: tuple[int, int], wait: float) -> None:
        if len(self._waits) > OVERDUE_MINUTES:
            self._waits.clear()
        self._waits[key] = wait if wait <= MAX_WAIT_MINUTES else math.inf

    def _condition(self, now: float) -> Condition:
        since = (self._history.heard.stop if self._history.heard else self._started) * MINUTE
        silent = max(now - since, 0)
        state = f"no request has been read for {format_duration(silent // MINUTE * MINUTE)}"
        state = state if silent >= MINUTE else "hardly any request is being read"
        return Condition(
            self.key,
            f"{state}, at a time when the service should be busy: it is down, or its log is not arriving. "
            "The silence is in no budget",
            {"silent_seconds": f"{silent:.0f}", "since": rfc3339(since)},
        )
