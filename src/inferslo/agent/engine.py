"""The running agent's state: one ledger, one set of alerts, one lock. Time comes from outside."""

import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from inferslo.agent.feature import Feature
from inferslo.agent.intake import Intake, rejected_minutes
from inferslo.agent.monitor import Monitor
from inferslo.collector.contract import Delivery
from inferslo.collector.decoder import decoders
from inferslo.config.schema import Config
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.metrics.counters import Counters
from inferslo.ledger.profile import update_profile
from inferslo.ledger.recorder import Entry, Recorder
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Alert, AlertKey, Condition

log = logging.getLogger(__name__)


class Engine:
    """Any thread may use it. Reading `ledger`, `counters` or `monitor` takes `lock`."""

    def __init__(self, config: Config, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.config = config
        self.objectives = config.objectives
        self.ledger = ledger
        self.clock = clock
        self.lock = threading.RLock()
        self.started_at = clock()
        with ledger.transaction():
            self.profile = update_profile(ledger, config, self.started_at)
        self.announcer = Announcer(config, self.profile.instance)
        self.make_decoder = decoders(config.limits)
        self.counters = Counters(ledger, config.service, self.objectives)
        self.monitor = Monitor(ledger, self.objectives, config.alerting.health(), self.started_at)
        self.features: list[Feature] = []
        self.errors: Counter[str] = Counter()
        self.behind = False
        """Whether a backlog is being read."""
        self.ledger_problem: str | None = None
        """Why the last write failed, until one succeeds."""
        recorder = Recorder(ledger, self.objectives, config)
        self._intake = Intake(recorder, self.counters, config.limits)
        self._uncommitted: list[tuple[Delivery, list[Entry]]] = []
        self._unsaved: list[Alert] = []

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Hold the lock and write. What is kept in memory hears of requests only after the commit."""
        with self.lock:
            self._uncommitted = []
            try:
                with self.ledger.transaction(durable=durable):
                    if self.ledger_problem is not None:
                        self.ledger.try_writing()
                    yield
            except sqlite3.Error as error:
                if self.ledger_problem is None:
                    log.error("cannot write the ledger (%s); check the free space in its folder", error)
                self.ledger_problem = str(error)
                raise
            if self.ledger_problem is not None:
                log.info("the ledger can be written again")
                self.ledger_problem = None
            committed, self._uncommitted = self._uncommitted, []
            for delivery, entries in committed:
                self._publish(delivery, entries)

    def record(self, delivery: Delivery) -> None:
        """Count a delivery. Call it inside `transaction`."""
        self._uncommitted.append((delivery, self._intake.take(delivery, self.clock())))

    def evaluate(self, *, behind: bool = False) -> None:
        """Start and end alerts. `behind` says that a backlog is still being read."""
        with self.lock:
            now, self.behind = self.clock(), behind
            conditions = self.monitor.conditions(now, behind=behind)
            undecided = set(self.monitor.KINDS if behind else ())
            for feature in self.features:
                with self.surviving(feature):
                    feature.on_tick(now)
                    conditions += feature.conditions(now, self.monitor.open.keys())
                    undecided.update(feature.undecided())
            if self.ledger_problem is not None:
                summary = (
                    f"the agent cannot write its ledger ({self.ledger_problem}), so it has stopped counting"
                )
                conditions.append(Condition(AlertKey("ledger_unwritable", "page"), summary))
            self._unsaved += self.monitor.update(map(self._detailed, conditions), now, undecided)
            if self._unsaved:
                self._save_alerts(now)

    def alerts_since(self, timestamp: float) -> Sequence[Alert]:
        with self.lock:
            return self.monitor.since(timestamp)

    @contextmanager
    def surviving(self, part: Feature | str) -> Iterator[None]:
        """Keep one part's unexpected error from stopping the others."""
        name = part if isinstance(part, str) else type(part).__name__
        try:
            yield
        except Exception as error:
            if isinstance(error, sqlite3.Error) and self.ledger_problem is not None:
                return
            self.errors[name] += 1
            if self.errors[name].bit_count() == 1:  # The 1st, 2nd, 4th, 8th and so on.
                log.exception("unexpected error in %s (%d so far); please report it", name, self.errors[name])
                for feature in self.features:
                    if part != "on_error":
                        with self.surviving("on_error"):
                            feature.on_error(name, error)

    def _publish(self, delivery: Delivery, entries: list[Entry]) -> None:
        now = self.clock()
        if delivery.decoded.rejected:
            self.monitor.add_rejected(rejected_minutes(delivery, entries, now), now)
        for entry in entries:
            self.monitor.add(entry, now)
            for feature in self.features:
                with self.surviving(feature):
                    feature.on_entry(entry, now)

    def _detailed(self, condition: Condition) -> Condition:
        details = dict(condition.details)
        for feature in self.features:
            with self.surviving(feature):
                details.update(feature.details(condition.key))
        return replace(condition, details=details)

    def _save_alerts(self, now: float) -> None:
        """Changes that cannot be stored are tried again at the next evaluation."""
        with self.surviving("alerts"), self.transaction():
            self.ledger.alerts.save(self._unsaved)
            for feature in self.features:
                with self.surviving(feature):
                    feature.on_alerts(self._unsaved, now)
        if self.ledger_problem is None:
            self._unsaved = []
