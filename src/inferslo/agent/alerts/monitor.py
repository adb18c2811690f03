"""The open alerts, and the recent request counts they are judged on. Both are loaded from the ledger."""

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
from inferslo.slo.clock_steps import ClockSteps
from inferslo.slo.grouping import sum_by
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.traffic import history, refused, stopped
from inferslo.slo.traffic.refused_live import RefusedWatch
from inferslo.slo.watch import Watch
from inferslo.slo.windows import Span, minute_of, trailing
from inferslo.units import DAY, MINUTE, printable

KEPT_SECONDS = DAY
"""How long an ended alert stays on /v1/alerts."""
STEPS_KEY = "clock_steps"

_MAX_BACKLOG_WAIT_SECONDS = 2 * MINUTE
_PAGES_DURING_BACKLOG = ("burn", refused.KIND)
_MAX_GAP_SECONDS = 5 * MINUTE
_MAX_ENDED = 2_000
_LOAD_BATCH_MINUTES = 240  # So that start-up needs little memory however many groups there are.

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
        self.steps = ClockSteps()
        with suppress(msgspec.DecodeError):
            stored = msgspec.json.decode(ledger.kv.get(STEPS_KEY) or b"{}", type=ClockSteps)
            self.steps = stored.after_restart(now, self.watch.history_seconds)
        self._caught_up_at = now
        last_minute = ledger.sums.last_minute(families.OUTCOMES, Span(0, minute_of(now) + 1))
        self.last_request_at = None if last_minute is None else float(last_minute * MINUTE)
        ahead = ledger.sums.last_minute(families.OUTCOMES, Span(minute_of(now) + 2, ALL_TIME.stop))
        self.out_of_touch = ahead is not None or now - (self.last_request_at or now) > _MAX_GAP_SECONDS
        """Whether stored requests end well before or after now: downtime, or a clock step during it."""
        self._load_windows(ledger, objectives, now)
        alerts = ledger.alerts.since(now - KEPT_SECONDS)
        self._episodes = Episodes(alert for alert in alerts if alert.ended_at is None)
        ended = ((min(alert.ended_at, now), alert) for alert in alerts if alert.ended_at is not None)
        self._ended = deque(ended, maxlen=_MAX_ENDED)
        """Ended alerts, each with its end time by the present clock."""
        self.open = self._episodes.open
        if rule and rule.key in self.open:
            rule.resume(self.open[rule.key].details)

    def _load_windows(self, ledger: Ledger, objectives: Sequence[Objective], now: float) -> None:
        """Fill the alert windows. `offset` is 0 unless the clock has stepped since a span was stored."""
        oldest = trailing(self.watch.history_seconds, now).start
        for stored, offset in self.steps.stored_spans(now):
            self._load_baselines(ledger, stored, offset, oldest, now)
            for start in range(max(stored.start, oldest - offset), stored.stop, _LOAD_BATCH_MINUTES):
                span = Span(start, min(start + _LOAD_BATCH_MINUTES, stored.stop))
                minutes, requests, rejected = line_counts(ledger, span)
                self.watch.add_lines(minutes + offset, requests, rejected, now)
                for objective in objectives:
                    counts = minute_counts(ledger, objective, span)
                    self.watch.add(objective.name, replace(counts, minute=counts.minute + offset), now)

    def _load_baselines(self, ledger: Ledger, stored: Span, offset: int, oldest: int, now: float) -> None:
        """Load the weeks that show the usual traffic and refusals. Lines from `oldest` on come later."""

        def ago(minutes: int) -> int:
            return max(stored.start, minute_of(now) - minutes - offset)

        if self.watch.stopped:
            span = Span(ago(history.HISTORY_MINUTES), min(stored.stop, oldest - offset))
            minutes, requests, _ = line_counts(ledger, span)
            self.watch.stopped.add(minutes + offset, requests, now)
        if self.refusals:
            rows = ledger.sums.rows(families.OUTCOMES, Span(ago(refused.HISTORY_MINUTES), stored.stop))
            words = np.array([key[0][1] for key in rows.keys], dtype=np.str_)[rows.key]
            served, invalid = (rows.requests * (words == each.word) for each in (Outcome.OK, Outcome.INVALID))
            self.refusals.rule.counts.add_service(rows.minute + offset, served, invalid)

    def add(self, entry: Entry, now: float) -> None:
        """Count requests that have just been stored."""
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
        """Record when probes and gauges last showed the server healthy. None means that they do not now."""
        self.seen_healthy = healthy_at is not None
        if self.watch.stopped:
            self.watch.stopped.witness(healthy_at)

    def shift(self, seconds: float, now: float) -> None:
        """Keep the counts at their age when the wall clock steps by `seconds`, to `now`.

        The windows cannot run on monotonic time, since maintenance and requests are dated by the wall clock.
        """
        self.steps.add(seconds, now)
        minutes = minute_of(now) - minute_of(now - seconds)
        self.watch.shift(minutes)
        if self.refusals:
            self.refusals.shift(minutes)
        self._caught_up_at += seconds
        self._ended = deque(((at + seconds, alert) for at, alert in self._ended), maxlen=_MAX_ENDED)

    def aligned(self, timestamp: float, now: float) -> float:
        """Convert a request's time to the present clock, in case its writer's clock did not step too."""
        if not self.steps:
            return timestamp
        minute = minute_of(timestamp)
        return min(timestamp + (int(self.steps.aligned(np.array([minute]), now)[0]) - minute) * MINUTE, now)

    def conditions(self, now: float, *, behind: bool) -> list[Condition]:
        """Return what is wrong now. `behind` says that a backlog is still being read."""
        if not behind:
            self._caught_up_at = now
            return self._conditions(now)
        # Part of a backlog can look like silence, or like an outage if only one log's failures are in.
        # But an agent that never catches up must still page.
        if now - self._caught_up_at < _MAX_BACKLOG_WAIT_SECONDS:
            return []
        pages = (each for each in self._conditions(now) if each.key.severity == "page")
        return [each for each in pages if each.key.kind in _PAGES_DURING_BACKLOG]

    def _conditions(self, now: float) -> list[Condition]:
        found = self.watch.conditions(now, self.open.keys())
        if page := self.refusals.conditions(now) if self.refusals else []:
            found = [each for each in found if each.key in self.open or not refused.explains(each.key)]
        return found + page

    def update(self, conditions: Iterable[Condition], now: float, undecided: Collection[str]) -> list[Alert]:
        """Start, end and log alerts, and return those. Open ones of an `undecided` kind stay open."""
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
