"""The advisor driven through past requests, for a backtest."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.advisor import Advisor, is_explained
from inferslo.advice.control.recovery import QUIET_SECONDS
from inferslo.advice.diagnosis import TELEMETRY
from inferslo.advice.evidence import RECENT_SECONDS, STEP_SECONDS
from inferslo.advice.explanation import explain
from inferslo.advice.onset import burning_at
from inferslo.advice.sample import Sampled
from inferslo.cost.spend.budget import BURN, KIND
from inferslo.records import Floats, Sample
from inferslo.slo.alerts import Alert, AlertKey
from inferslo.units import HOUR, MINUTE

_MAX_INTERVAL_SECONDS = 5 * MINUTE
_OVERSPENT_INTERVAL_SECONDS = HOUR
"""A budget that is merely overspent stays so for weeks, and its advice with it."""


class _Alerts(NamedTuple):
    """Counts of alerts at one moment."""

    begun: int
    open: int
    pressing: int
    """Of those open, all but spend thresholds and forecasts."""


class Replay:
    """Evaluates every 10 seconds around each change, and less often the longer nothing changes."""

    def __init__(self, advisor: Advisor, alerts: Sequence[Alert], telemetry: Iterable[Sample] = ()) -> None:
        """`telemetry` is in order of time."""
        self._advisor = advisor
        self._alerts = [alert for alert in alerts if is_explained(alert.key)]
        self._telemetry = (sample for sample in telemetry if sample.name in TELEMETRY)
        self._next_sample = next(self._telemetry, None)
        self._episodes: dict[object, list[Advice]] = {}
        """By action and scope."""
        self._ended_after_skip: set[float] = set()
        """When episodes ended on a single evaluation, after some were skipped."""
        self._fed_until = self._looked_at = self._changed_at = -math.inf
        self._signs: object = None
        self._details: dict[tuple[AlertKey, float], dict[str, str]] = {}

    def explained(self, alert: Alert) -> Alert:
        """After `run`, return the alert with the first diagnosis that it would have carried."""
        return replace(
            alert, details={**alert.details, **self._details.get((alert.key, alert.started_at), {})}
        )

    def run(self, hours: Iterable[int], requests_in: Callable[[int], Sampled], end: float) -> list[Advice]:
        """Return each episode as it was worded at its start. `hours` are those with requests, in order."""
        before = Sampled.joined([])
        for hour in self._hours_to_replay(hours, end):
            start = hour * HOUR
            requests = Sampled.joined([before.between(start - RECENT_SECONDS, start), requests_in(hour)])
            moments = np.arange(start, min(start + HOUR, end), STEP_SECONDS, dtype=np.float64) + STEP_SECONDS
            burning = burning_at(self._advisor.history.objectives, requests, moments) if len(moments) else ()
            for now, burns, alerts in zip(moments.tolist(), burning, self._counts(moments), strict=True):
                if self._is_due(now, bool(burns), alerts):
                    self._look(requests, now)
            self._feed(requests, start + HOUR)
            self._advisor.history.observe(start + HOUR, degraded=self._advisor.controller.may_hide_symptoms)
            before = requests
        return sorted(chain.from_iterable(self._episodes.values()), key=lambda advice: advice.started_at)

    def _hours_to_replay(self, hours: Iterable[int], end: float) -> Iterator[int]:
        """Add the hours in which an alert starts, and the empty ones through which advice runs on."""
        listed = sorted({*hours, *(math.ceil(alert.started_at / HOUR) - 1 for alert in self._alerts)})
        for hour, following in zip(listed, [*listed[1:], math.ceil(end / HOUR)], strict=False):
            yield hour
            for empty in range(hour + 1, following):
                if not self._advisor.controller.engaged:
                    break
                yield empty

    def _counts(self, moments: Floats) -> Iterator[_Alerts]:
        counts = np.zeros((3, len(moments)), dtype=np.int64)
        for alert in self._alerts:
            begun = moments >= alert.started_at
            firing = begun & (moments < (alert.ended_at or math.inf))
            counts += (begun, firing, firing & (alert.key.kind != KIND or alert.key.trigger == BURN))
        return map(_Alerts, *counts.tolist())

    def _is_due(self, now: float, burning: bool, alerts: _Alerts) -> bool:
        controller = self._advisor.controller
        # An alert that stays open, as a ticket does for hours, must not hide a new burn or a new alert.
        signs = (alerts, burning and not (alerts.open and controller.has_service_incident))
        if signs != self._signs:
            self._signs, self._changed_at = signs, now
        since = now - self._looked_at
        if not (burning or alerts.open or controller.engaged):
            return False
        if since >= min((now - self._changed_at) / 20, _OVERSPENT_INTERVAL_SECONDS):
            return True
        return since >= _MAX_INTERVAL_SECONDS and bool(
            burning or alerts.pressing or not alerts.open or controller.has_service_incident
        )

    def _look(self, requests: Sampled, now: float) -> None:
        self._feed(requests, now)
        skipped, self._looked_at = now - self._looked_at > STEP_SECONDS, now
        advisor = self._advisor
        firing = [alert for alert in self._alerts if alert.started_at <= now < (alert.ended_at or math.inf)]
        for advice in advisor.look(now, [alert.key for alert in firing]):
            self._changed_at = now
            self._record(advice)
            if skipped and advice.ended_at is not None:
                self._ended_after_skip.add(now)
        for alert in firing:
            if details := explain(alert.key, advisor.findings, advisor.controller.active):
                self._details.setdefault((alert.key, alert.started_at), details)

    def _record(self, advice: Advice) -> None:
        """Record advice that starts or ends.

        A short lull, which the live agent would wait out, splits nothing.
        """
        episodes = self._episodes.setdefault((advice.action or advice.cause, advice.scope), [])
        ended = episodes[-1].ended_at if episodes else -math.inf
        if ended is None or (ended in self._ended_after_skip and advice.started_at - ended < QUIET_SECONDS):
            episodes[-1] = replace(episodes[-1], ended_at=advice.ended_at)
        else:
            episodes.append(advice)

    def _feed(self, requests: Sampled, now: float) -> None:
        history = self._advisor.history
        history.add(requests.between(self._fed_until, now))
        self._fed_until = now
        while self._next_sample is not None and self._next_sample.ts <= now:
            history.add_telemetry([self._next_sample])
            self._next_sample = next(self._telemetry, None)
