"""Holds what alerts are evaluated from, and the alerts themselves. Both are rebuilt from the ledger."""

import logging
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np

from inferslo.ledger import families
from inferslo.ledger.budgets import line_counts, minute_counts
from inferslo.ledger.recorder import Entry
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME
from inferslo.records import Ints, Outcome
from inferslo.slo.alerts import Alert, Condition, Episodes
from inferslo.slo.grouping import sum_by
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.steps import Steps
from inferslo.slo.traffic import history, refused, stopped
from inferslo.slo.traffic.refused_live import RefusedWatch
from inferslo.slo.watch import Watch
from inferslo.slo.windows import Span, minute_of, trailing
from inferslo.units import DAY, MINUTE, printable

KEPT_SECONDS = DAY
"""How long an ended alert stays on /v1/alerts."""
STEPS_NOTE = "clock_steps"

_PAGES_WAIT_SECONDS = 2 * MINUTE
_EVEN_BEHIND = ("burn", refused.KIND)
_FRESH_SECONDS = 5 * MINUTE
_MAX_ENDED = 2_000
_LOAD_MINUTES = 240  # At a time, so that start-up needs little memory however many groups there are.

log = logging.getLogger(__name__)


class Monitor:
    KINDS = ("burn", "no_data", "rejected_lines", stopped.KIND, refused.KIND)

    def __init__(
        self, ledger: Ledger, objectives: Sequence[Objective], health: HealthPolicy, now: float
    ) -> None:
        self.watch = Watch(objectives, health, now)
        rule = refused.RefusedRule.of(objectives, health)
        self.refusals = RefusedWatch(rule) if rule else None
        self.seen_healthy = False
        """Whether the probes and gauges show the server healthy."""
        self.steps = Steps()
        with suppress(msgspec.DecodeError):
            stored = msgspec.json.decode(ledger.kv.get(STEPS_NOTE) or b"{}", type=Steps)
            self.steps = stored.resumed(now, self.watch.history_seconds)
        self._caught_up_at = now
        last_minute = ledger.sums.last_minute(families.OUTCOMES, Span(0, minute_of(now) + 1))
        self.last_request_at = None if last_minute is None else float(last_minute * MINUTE)
        ahead = ledger.sums.last_minute(families.OUTCOMES, Span(minute_of(now) + 2, ALL_TIME.stop))
        self.out_of_touch = ahead is not None or now - (self.last_request_at or now) > _FRESH_SECONDS
        """Whether the ledger's requests stop well before or after now, as after a step that went unseen."""
        self._load(ledger, objectives, now)
        alerts = ledger.alerts.since(now - KEPT_SECONDS)
        self._episodes = Episodes(alert for alert in alerts if alert.ended_at is None)
        ended = ((min(alert.ended_at, now), alert) for alert in alerts if alert.ended_at is not None)
        self._ended = deque(ended, maxlen=_MAX_ENDED)
        """Each with its end by the clock as it runs now."""
        self.open = self._episodes.open
        if rule and rule.key in self.open:
            rule.resume(self.open[rule.key].details)

    def _load(self, ledger: Ledger, objectives: Sequence[Objective], now: float) -> None:
        oldest = trailing(self.watch.history_seconds, now).start
        for era, shift in self.steps.eras(now):
            self._load_rhythm(ledger, era, shift, oldest, now)
            for start in range(max(era.start, oldest - shift), era.stop, _LOAD_MINUTES):
                span = Span(start, min(start + _LOAD_MINUTES, era.stop))
                minutes, requests, rejected = line_counts(ledger, span)
                self.watch.add_lines(minutes + shift, requests, rejected, now)
                for objective in objectives:
                    counts = minute_counts(ledger, objective, span)
                    self.watch.add(objective.name, replace(counts, minute=counts.minute + shift), now)

    def _load_rhythm(self, ledger: Ledger, era: Span, shift: int, oldest: int, now: float) -> None:
        """Load the weeks that show how busy the service usually is. `_load` adds lines from `oldest` on."""

        def last(minutes: int) -> int:
            return max(era.start, minute_of(now) - minutes - shift)

        if self.watch.stopped:
            span = Span(last(history.HISTORY_MINUTES), min(era.stop, oldest - shift))
            minutes, requests, _ = line_counts(ledger, span)
            self.watch.stopped.add(minutes + shift, requests, now)
        if self.refusals:
            rows = ledger.sums.rows(families.OUTCOMES, Span(last(refused.HISTORY_MINUTES), era.stop))
            words = np.array([key[0][1] for key in rows.keys], dtype=np.str_)[rows.key]
            served, invalid = (rows.requests * (words == each.word) for each in (Outcome.OK, Outcome.INVALID))
            self.refusals.rule.counts.add_service(rows.minute + shift, served, invalid)

    def add(self, entry: Entry, now: float) -> None:
        for name, counts in (*entry.released.items(), *entry.counts.items()):
            self.watch.add(name, replace(counts, minute=self.steps.aligned(counts.minute, now)), now)
        if not entry.batch.synthetic:
            minutes, requests, _ = sum_by(entry.minute)
            self.watch.add_lines(self.steps.aligned(minutes, now), requests, np.zeros_like(requests), now)
            if self.refusals:
                minute = self.steps.aligned(entry.minute, now)
                self.refusals.add(entry.batch, minute, entry.scope, entry.scopes, now)
            self.last_request_at = max(min(self.last_request_at or 0, now), float(entry.batch.ts.max()))

    def add_rejected(self, minute: Ints, now: float) -> None:
        minutes, lines, _ = sum_by(minute)
        self.watch.add_lines(self.steps.aligned(minutes, now), np.zeros_like(lines), lines, now)

    def witness(self, healthy_at: float | None) -> None:
        """Hear when probes and gauges last showed the server healthy, or None if they do not now."""
        self.seen_healthy = healthy_at is not None
        if self.watch.stopped:
            self.watch.stopped.witness(healthy_at)

    def shift(self, seconds: float, now: float) -> None:
        """Follow a step of the clock, after which it is `now`."""
        self.steps.add(seconds, now)
        minutes = minute_of(now) - minute_of(now - seconds)
        self.watch.shift(minutes)
        if self.refusals:
            self.refusals.shift(minutes)
        self._caught_up_at += seconds
        self._ended = deque(((at + seconds, alert) for at, alert in self._ended), maxlen=_MAX_ENDED)

    def inherit(self, previous: "Monitor", *, recounting: bool) -> None:
        # The ledger mixes the requests of a minute that the clock has shown twice.
        if self.steps and not recounting:
            self.watch.inherit(previous.watch)
        if self.refusals and previous.refusals and not recounting:
            self.refusals.inherit(previous.refusals)

    def doubts_clock(self, now: float) -> bool:
        return self.steps.in_doubt(now)

    def aligned(self, timestamp: float, now: float) -> float:
        """Return a request's time by this clock, in case its writer's did not step too."""
        if not self.steps:
            return timestamp
        minute = minute_of(timestamp)
        return min(timestamp + (int(self.steps.aligned(np.array([minute]), now)[0]) - minute) * MINUTE, now)

    def conditions(self, now: float, *, behind: bool) -> list[Condition]:
        if not behind:
            self._caught_up_at = now
            return self._conditions(now)
        # Part of a backlog can look like silence, or like an outage if only one log's failures are in.
        # But an agent that never catches up must still page.
        if abs(now - self._caught_up_at) < _PAGES_WAIT_SECONDS:
            return []
        return [c for c in self._conditions(now) if c.key.kind in _EVEN_BEHIND and c.key.severity == "page"]

    def _conditions(self, now: float) -> list[Condition]:
        found = self.watch.conditions(now, self.open.keys())
        if page := self.refusals.conditions(now) if self.refusals else []:
            found = [each for each in found if each.key in self.open or not refused.explains(each.key)]
        return found + page

    def update(self, conditions: Iterable[Condition], now: float, undecided: Collection[str]) -> list[Alert]:
        changes = self._episodes.update(conditions, now, undecided)
        for alert in changes:
            if alert.ended_at is None:
                log.warning("%s: %s", alert.key.severity.upper(), printable(alert.summary))
            else:
                log.info("RESOLVED: the %s for %s", alert.key.severity, printable(alert.key.subject))
                self._ended.append((now, alert))
        return changes

    def since(self, timestamp: float) -> list[Alert]:
        """Return the open alerts, and then those that ended from `timestamp` on."""
        return [*self.open.values(), *(alert for at, alert in self._ended if at >= timestamp)]
