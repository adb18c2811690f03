"""The no-data alert: when a lack of requests is unusual enough to report."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Sequence

import numpy as np

from inferslo.records import Ints
from inferslo.slo.alerts import AlertKey, Condition, Severity
from inferslo.slo.objective import Objective
from inferslo.slo.timeline import AHEAD_MINUTES
from inferslo.slo.windows import Span, excluded_spans, minute_of
from inferslo.units import DAY, HOUR, MINUTE, format_duration

MIN_WAIT_SECONDS = 10 * MINUTE
MEMORY_SECONDS = DAY
"""How much traffic before a silence shows what gaps are usual."""

_CHANCE = 1e-7
"""The probability of so long a gap after any one request, if requests arrive at random."""


class RecentTraffic:
    """The minutes that had requests, for a day before the last of them."""

    def __init__(self, objectives: Sequence[Objective], after_seconds: int | None, started_at: float) -> None:
        """Time counts for nothing while all of `objectives` are in maintenance."""
        self._schedules = {objective.maintenance for objective in objectives}
        self._after_seconds = after_seconds
        self.least_wait_seconds = MIN_WAIT_SECONDS if after_seconds is None else after_seconds
        self.longest_wait_seconds = max(self.least_wait_seconds, MEMORY_SECONDS) + 7 * DAY
        """A silence that has raised nothing by then, a week of maintenance included, never will."""
        self._started_at = started_at
        self._minutes: list[int] = []
        self._counts: dict[int, int] = {}
        self._known_wait: tuple[int | None, float] | None = None

    def add(self, minute: Ints, count: Ints, now: float) -> None:
        keep = (count > 0) & (minute <= minute_of(now) + AHEAD_MINUTES)
        for each, heard in zip(minute[keep].tolist(), count[keep].tolist(), strict=True):
            if each not in self._counts:
                insort(self._minutes, each)
            self._counts[each] = self._counts.get(each, 0) + heard
            self._known_wait = None
        if (last := self.last(now)) is not None:
            stale = bisect_right(self._minutes, last - MEMORY_SECONDS // MINUTE)
            for each in self._minutes[:stale]:
                del self._counts[each]
            del self._minutes[:stale]

    def shift(self, minutes: int) -> None:
        """Keep everything at the age that it had before the clock stepped."""
        self._started_at += minutes * MINUTE
        self._minutes = [each + minutes for each in self._minutes]
        self._counts = {each + minutes: heard for each, heard in self._counts.items()}
        self._known_wait = None

    def last(self, now: float) -> int | None:
        """Return the latest minute with requests that is not ahead of the clock."""
        index = bisect_right(self._minutes, minute_of(now))
        return self._minutes[index - 1] if index else None

    def silent(self, now: float, is_open: bool, among: "RecentTraffic | None" = None) -> bool:
        """Return whether to start an alert, or keep an open one.

        With `among`, only while that has traffic.
        """
        last = self.last(now)
        heard_at = -math.inf if last is None else (last + 1) * MINUTE
        if is_open:
            return now - heard_at >= self.least_wait_seconds
        # What was logged while the agent was down may still be unread, so that time is no silence.
        since = max(heard_at, self._started_at)
        if now - since < self.least_wait_seconds or now - since < self._wait_seconds(last):
            return False
        if self._excluded_minutes(Span(minute_of(now), minute_of(now) + 1)):
            return False
        silence = among._flowing_seconds(since, now) if among else now - since
        excluded = self._excluded_minutes(Span(minute_of(max(since, now - 60 * DAY)), minute_of(now)))
        return min(silence, now - since - excluded * MINUTE) >= self._wait_seconds(last)

    def quiet_seconds(self, now: float) -> float:
        last = self.last(now)
        return max(0, now - (self._started_at if last is None else (last + 1) * MINUTE))

    def _flowing_seconds(self, since: float, now: float) -> int:
        """Return the time from `since` to the last request, less its longest gap, which may be an outage."""
        first = minute_of(since)
        heard = self._minutes[bisect_left(self._minutes, first) : bisect_right(self._minutes, minute_of(now))]
        gaps = np.diff([first, *heard])
        return int(gaps.sum() - gaps.max(initial=0)) * MINUTE

    def _excluded_minutes(self, within: Span) -> int:
        if not self._schedules or not all(self._schedules):
            return 0
        spans = [within]
        for schedule in self._schedules:
            spans = [part for span in spans for part in excluded_spans(schedule, span)]
        return sum(span.stop - span.start for span in spans)

    def _wait_seconds(self, last: int | None) -> float:
        if self._after_seconds is not None or last is None:
            return self.least_wait_seconds
        if self._known_wait is None or self._known_wait[0] != last:
            self._known_wait = (last, self._unusual_gap_seconds(last))
        return self._known_wait[1]

    def _unusual_gap_seconds(self, last: int) -> float:
        minutes = self._minutes[: bisect_right(self._minutes, last)]
        # Scheduled traffic has gaps that its rate does not predict. One or two were more likely outages.
        gaps = np.sort(np.diff(minutes))
        waits: list[float] = [MIN_WAIT_SECONDS, 2 * int(gaps[-3]) * MINUTE if len(gaps) >= 3 else 0]
        # The last hour is for quiet nights after busy days.
        for seconds in (HOUR, MEMORY_SECONDS):
            first = max(minutes[0], last + 1 - seconds // MINUTE)
            heard = sum(map(self._counts.__getitem__, minutes[bisect_left(minutes, first) :]))
            span = (last + 1 - first) * MINUTE
            # A few requests say little about the rate, and the first term allows for that.
            ceiling = max(2 * HOUR, 20 * span / heard if seconds == MEMORY_SECONDS else 0)
            waits.append(min(span * (_CHANCE ** (-1 / heard) - 1), ceiling))
        return min(max(waits), MEMORY_SECONDS)


class SilenceRule:
    """No-data alerts: one for the service, or else one for each objective that judges nothing."""

    def __init__(
        self,
        objectives: Sequence[Objective],
        severity: Severity,
        after_seconds: int | None,
        started_at: float,
    ) -> None:
        self._objectives = objectives
        self._severity = severity
        real = [objective for objective in objectives if not objective.synthetic]
        self._expects_traffic = bool(real) or not objectives
        self.service = RecentTraffic(real, after_seconds, started_at)
        self.judged = {each.name: RecentTraffic([each], after_seconds, started_at) for each in objectives}

    def conditions(self, now: float, open_keys: Collection[AlertKey], paged: bool = False) -> list[Condition]:
        """`paged` says that the stopped-traffic alert is open, which replaces the service's no-data alert."""
        found = []
        key = AlertKey("no_data", self._severity)
        service_silent = self._expects_traffic and self.service.silent(now, key in open_keys)
        if service_silent and not paged:
            text = "no request has been read for {}: the service is idle or down, or its log is not arriving"
            found.append(_condition(key, text, self.service, now))
        for objective in self._objectives:
            if service_silent and not objective.synthetic:
                continue
            key, traffic = AlertKey("no_data", self._severity, objective.name), self.judged[objective.name]
            if traffic.silent(now, key in open_keys, among=None if objective.synthetic else self.service):
                found.append(_condition(key, _why_unjudged(objective), traffic, now))
        return found


def _why_unjudged(objective: Objective) -> str:
    if objective.synthetic:
        return "has judged no probe for {}: check that its probes are running"
    causes = ["none fits its `match`"] if objective.match else []
    if objective.kind == "latency":
        causes.append(
            f"none succeeded with its {' or '.join(limit.measure for limit in objective.limits)} logged"
        )
    cause = ", or ".join(causes) or "none has an outcome that it counts"
    return f"has judged no request for {{}}, though requests are arriving: {cause}"


def _condition(key: AlertKey, text: str, traffic: RecentTraffic, now: float) -> Condition:
    quiet = traffic.quiet_seconds(now)
    duration = format_duration(quiet // MINUTE * MINUTE)
    if traffic.last(now) is None:
        duration = f"the {duration} since the start"
    summary = text.format(duration)
    return Condition(
        key, f"{key.objective} {summary}" if key.objective else summary, {"silent_seconds": f"{quiet:.0f}"}
    )
