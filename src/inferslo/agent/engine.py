"""The running agent's state: one ledger, one set of alerts, one lock. Time comes from outside."""

import logging
import math
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from inferslo.agent.alerts.blind_spots import explained
from inferslo.agent.alerts.monitor import Monitor
from inferslo.agent.clock import Clock, StepListener
from inferslo.agent.intake.calls import Calls
from inferslo.agent.intake.live import Intake
from inferslo.agent.intake.writer_clocks import WriterClocks
from inferslo.agent.protocols import AlertSource, Parts
from inferslo.collector.contract import Delivery
from inferslo.collector.decoder import decoders
from inferslo.config.schema import Config
from inferslo.exporters.announcement import Announcer
from inferslo.ledger.counters import Counters
from inferslo.ledger.database import is_damage
from inferslo.ledger.ingest.pipeline import Recorded
from inferslo.ledger.profile import update_profile
from inferslo.ledger.state import State
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Alert, Condition

log = logging.getLogger(__name__)


class UnstoredError(sqlite3.OperationalError):
    """A write that was not tried, since it could not have been kept."""


class Engine:
    """Any thread may use it. Reading `ledger`, `counters` or `monitor` takes `lock`."""

    def __init__(
        self, config: Config, ledger: Ledger, clock: Callable[[], float], state: State | None = None
    ) -> None:
        """`state` owns the ledger, and switches it to the fallback ledger when it fails."""
        self.config, self.ledger = config, ledger
        self.objectives = config.objectives
        self.clock = clock if isinstance(clock, Clock) else Clock(clock, clock)
        self.lock = threading.RLock()
        self.first_started_at = clock()
        self.parts = Parts()
        self.errors: Counter[str] = Counter()
        self.behind = False
        """Whether a backlog is being read."""
        self.refused_at = -math.inf
        """When a push was last refused for want of a ledger, by the unstepped clock."""
        self._state = state
        self._uncommitted: list[Recorded] = []
        self._unsaved: list[Alert] = []
        self._kinds: dict[type[AlertSource], set[str]] = {}
        """The kinds of alert that each source raised when it could last be asked."""
        self.load()

    def load(self) -> None:
        """Load everything from the ledger, as at start-up. The parts then have to be made anew."""
        ledger, config, now = self.ledger, self.config, self.clock()
        with ledger.transaction():
            self.profile = update_profile(ledger, config, now)
        self.announcer = Announcer(config, self.profile.instance)
        self.make_decoder = decoders(config.limits)
        self.counters = Counters(ledger, config.service, self.objectives)
        self.monitor = Monitor(ledger, self.objectives, config.alerting.health(), now)
        self._intake = Intake(ledger, config, self.counters, WriterClocks(self.monitor.aligned))
        self.pipeline = self._intake.pipeline
        self.calls = Calls(ledger, self.pipeline)
        self._unsaved = []

    @property
    def ledger_problem(self) -> str | None:
        """Why what is written does not reach the disk."""
        return self._state.problem if self._state else None

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Hold the lock and write. What is kept in memory hears of requests only after the commit.

        One that fails may be tried again at once, on the fallback ledger. A durable one waits for the disk.
        """
        with self.lock:
            state, self._uncommitted = self._state, []
            try:
                if state and durable:
                    state.check_files()
                if state and (state.blocked or (durable and state.problem)):
                    raise UnstoredError(state.problem)
                with self.ledger.transaction(durable=durable):
                    yield
            except sqlite3.Error as error:
                if durable:
                    self.refused_at = self.clock.unstepped()
                if state and is_ledger_fault(error):
                    state.fail(error)
                raise
            committed, self._uncommitted = self._uncommitted, []
            for recorded in committed:
                self._publish(recorded)

    def record(self, delivery: Delivery) -> None:
        """Count a delivery. Call it inside `transaction`."""
        self._intake.observe_attempts(delivery, self.clock())
        for calls in self.calls.join(delivery, self.clock()):
            self._uncommitted.append(self._intake.record(calls, self.clock()))

    def tidy(self) -> None:
        """Do the slow parts of storing, for which nothing else should have to wait. Hold no lock."""
        self.ledger.breakdowns.fold(lambda: self.lock, self.transaction)
        if self._state:
            self._state.checkpoint(self.lock)

    def check_clock(self) -> None:
        """Adopt the machine's wall time. If it has stepped, move the alert windows and the stored times."""
        with self.lock:
            if seconds := self.clock.follow():
                self.monitor.shift(seconds, self.clock())
                for part in self.parts.all:
                    if isinstance(part, StepListener):
                        with self.log_errors(part):
                            part.on_clock_step(seconds, self.clock())

    def evaluate(self, *, behind: bool = False) -> None:
        """Start and end alerts. `behind` says that a backlog is still being read."""
        with self.lock:
            now, self.behind = self.clock(), behind
            conditions = self.monitor.conditions(now, behind=behind)
            undecided = set(self.monitor.KINDS if behind else ())
            for ticker in self.parts.tickers:
                with self.log_errors(ticker):
                    ticker.on_tick(now)
            for source in self.parts.alert_sources:
                found, unsure = self._ask(source, now)
                conditions += found
                undecided.update(unsure)
            keys = [condition.key for condition in conditions]
            for part in self.parts.alert_details:
                with self.log_errors(part):
                    part.on_conditions(keys, now)
            self._unsaved += self.monitor.update(map(self._detailed, conditions), now, undecided)
            if self._unsaved:
                self._save_alerts(now)

    def alerts_since(self, timestamp: float) -> Sequence[Alert]:
        with self.lock:
            return self.monitor.since(timestamp)

    @contextmanager
    def log_errors(self, part: object) -> Iterator[None]:
        """Keep one part's unexpected error from stopping the others."""
        name = part if isinstance(part, str) else type(part).__name__
        try:
            yield
        except Exception as error:
            self.check_for_damage(error)
            if isinstance(error, sqlite3.Error) and self.ledger_problem is not None:
                return
            self.errors[name] += 1
            if self.errors[name].bit_count() == 1:  # The 1st, 2nd, 4th, 8th and so on.
                log.exception("unexpected error in %s (%d so far); please report it", name, self.errors[name])
                for listener in self.parts.error_listeners if part != "on_error" else ():
                    with self.log_errors("on_error"):
                        listener.on_error(name, error)

    def check_for_damage(self, error: Exception) -> None:
        """Hear of an error that reading the ledger may have caused."""
        if self._state and is_damage(error):
            with self.lock:
                self._state.fail(error)

    def _ask(self, source: AlertSource, now: float) -> tuple[list[Condition], Collection[str]]:
        """Return what is wrong and what is undecided. A source that fails has not said that all is well."""
        with self.log_errors(source):
            found, unsure = list(source.conditions(now, self.monitor.open.keys())), source.undecided()
            self._kinds[type(source)] = {*(condition.key.kind for condition in found), *unsure}
            return found, unsure
        return [], self._kinds.get(type(source), ())

    def _publish(self, recorded: Recorded) -> None:
        now = self.clock()
        if len(recorded.rejected_minutes):
            self.monitor.add_rejected(recorded.rejected_minutes, now)
        for entry in recorded.entries:
            self.monitor.add(entry, now)
            for part in self.parts.request_listeners:
                with self.log_errors(part):
                    part.on_entry(entry, now)

    def _detailed(self, condition: Condition) -> Condition:
        with self.log_errors("alerts"):
            condition = explained(condition, self.ledger, self.objectives, self.clock())
        details = dict(condition.details)
        for part in self.parts.alert_details:
            with self.log_errors(part):
                details.update(part.details(condition.key))
        return replace(condition, details=details)

    def _save_alerts(self, now: float) -> None:
        """Changes that cannot be stored are tried again at the next evaluation."""
        with self.log_errors("alerts"):
            with self.transaction():
                self.ledger.alerts.save(self._unsaved)
                for part in self.parts.alert_listeners:
                    with self.log_errors(part):
                        part.on_alerts(self._unsaved, now)
            self._unsaved = []


def is_ledger_fault(error: Exception) -> bool:
    """Whether the disk or the file is to blame, and not a statement of ours."""
    failed = isinstance(error, sqlite3.OperationalError) and not isinstance(error, UnstoredError)
    return failed or is_damage(error)
