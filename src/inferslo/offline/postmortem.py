"""Causes for a log's incidents, at little cost: requests are sampled only around bad spells."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from inferslo.advice.evidence import RECENT_SECONDS
from inferslo.advice.history import USEFUL_SECONDS, History
from inferslo.advice.onset import log_likelihood_ratio
from inferslo.advice.sample import Sampled
from inferslo.ledger.recorder import Entry
from inferslo.ledger.store import Ledger
from inferslo.records import Floats, Mask, Sample
from inferslo.reports.history.alert_groups import AlertGroup
from inferslo.reports.history.incidents import Explainer
from inferslo.slo.alerts import Alert
from inferslo.slo.grouping import sum_by
from inferslo.slo.objective import Objective
from inferslo.units import HOUR, MINUTE

_MAX_HELD = 100_000
_SPELL_MINUTES = (10, 120)
_LEAST_BAD, _LEAST_SURPRISE = 3, 6
_AFTER_SECONDS = 20 * MINUTE
_LOOKS_SECONDS = (0, MINUTE, 3 * MINUTE)
"""After an alert fires. A cause may need a little more to show."""
_MAX_EXPLAINED = 50


class Postmortem:
    def __init__(self, ledger: Ledger, objectives: Sequence[Objective]) -> None:
        self._stored, self._objectives = ledger.requests, objectives
        self._held: deque[Sampled] = deque()
        """The latest batches, in case a bad spell follows and needs them as its baseline."""
        self._rows = 0
        self._spell_at = -math.inf

    def add(self, entry: Entry, dated: Mask) -> None:
        # A reader's ids are a view of its whole block, which must not be held.
        batch = replace(entry.batch, request_ids=None, traceparents=None)
        requests = Sampled.of(batch, entry.verdicts.values())
        self._held.append(requests if dated.all() else requests.where(dated))
        self._rows += len(self._held[-1])
        ts, spells = self._held[-1].batch.ts, self._spells(entry)
        if len(spells) or abs(ts.min() - self._spell_at) < _AFTER_SECONDS:
            self._keep(np.append(spells, self._spell_at))
            self._spell_at = float(min(spells.max(), ts.max())) if len(spells) else self._spell_at
        while self._rows > _MAX_HELD and len(self._held) > 1:
            self._rows -= len(self._held.popleft())

    def explainer(self, alerts: Sequence[Alert], telemetry: Iterable[Sample]) -> Explainer:
        """Diagnose as the agent would have when an incident's alert fired, for the first incidents asked."""
        fired = np.sort([alert.started_at for alert in alerts])
        near = [one for one in telemetry if _within(fired, one.ts)] if alerts else []
        left = iter(range(_MAX_EXPLAINED))

        def explain(incident: AlertGroup) -> Mapping[str, str]:
            alert = next(one for one in incident.alerts if one.key.severity == incident.severity)
            return {} if next(left, None) is None else self._explain(alert, near)

        return explain

    def _explain(self, alert: Alert, telemetry: Sequence[Sample]) -> Mapping[str, str]:
        # Imported here, so that a report without incidents loads none of the diagnosis.
        from inferslo.advice.diagnosis import TELEMETRY, diagnose
        from inferslo.advice.explanation import explain

        fed_until = alert.started_at - USEFUL_SECONDS
        requests = self._stored.between(fed_until, alert.started_at + _LOOKS_SECONDS[-1] + HOUR)
        history, details = History(self._objectives), dict[str, str]()
        for now in (alert.started_at + seconds for seconds in _LOOKS_SECONDS):
            history.add(requests.between(fed_until, now))
            history.add_telemetry(s for s in telemetry if fed_until < s.ts <= now and s.name in TELEMETRY)
            fed_until = now
            details = explain(alert.key, diagnose(history.observe(now, [alert.key])), ()) or details
            if details.get("cause", "unknown") != "unknown":
                break
        return details

    def _spells(self, entry: Entry) -> Floats:
        """Return the ends of the stretches in which some group has clearly more bad requests than it may."""
        ends = [np.zeros(0)]
        for objective in self._objectives:
            counts, allowance = entry.counts[objective.name], float(objective.allowance)
            for minutes in _SPELL_MINUTES if counts.bad.sum() >= _LEAST_BAD else ():
                groups = len(counts.groups)
                keys, _, (bad, total) = sum_by(
                    counts.minute // minutes * groups + counts.group, counts.bad, counts.total
                )
                clear = log_likelihood_ratio(bad / np.maximum(total, 1), total, allowance) >= _LEAST_SURPRISE
                ends.append((keys[clear & (bad >= _LEAST_BAD)] // groups + 1.0) * minutes * MINUTE)
        return np.concatenate(ends)

    def _keep(self, spell_ends: Floats) -> None:
        """Store the held requests that are near these spells. A sparse log's batch may span weeks."""
        ends = np.sort(spell_ends)
        while self._held:
            requests = self._held.popleft()
            following = np.append(ends, math.inf)[np.searchsorted(ends, requests.batch.ts - _AFTER_SECONDS)]
            near = following - requests.batch.ts <= _SPELL_MINUTES[-1] * MINUTE + USEFUL_SECONDS
            if near.any():
                self._stored.add((requests if near.all() else requests.where(near)).thinned())
        self._rows = 0


def _within(fired: Floats, ts: float) -> bool:
    following = fired[np.searchsorted(fired, ts - _LOOKS_SECONDS[-1]) :]
    return bool(len(following) and following[0] - ts <= RECENT_SECONDS)
