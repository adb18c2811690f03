"""Counts and logs steps of the wall clock, and opens the `clock_stepped` ticket."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterator

from prometheus_client.metrics_core import Metric

from inferslo.agent.alerts.monitor import STEPS_KEY, Monitor
from inferslo.agent.clock import StepListener
from inferslo.agent.parts.kv import Note
from inferslo.agent.protocols import AlertSource, MetricSource, StateKeeper, Storage, Ticker
from inferslo.catalogue.clock import STEPS
from inferslo.exporters.metrics.exposition import family
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.clock_steps import ClockSteps
from inferslo.units import MINUTE, format_duration, rfc3339

KIND = "clock_stepped"

_TICKET = AlertKey(KIND, "ticket")
_LOG_EVERY_SECONDS = 10 * MINUTE  # For small steps, which some virtual machines take all day long.

log = logging.getLogger(__name__)


class Timekeeper(Ticker, MetricSource, AlertSource, StateKeeper, StepListener):
    def __init__(self, storage: Storage, monitor: Monitor) -> None:
        self._storage, self._monitor = storage, monitor
        self._steps = Counter(forward=0, back=0)
        self._logged_at = -math.inf
        self._note = Note(storage, self, STEPS_KEY, ClockSteps)
        ticket = monitor.open.get(_TICKET)
        self._summary = ticket.summary if ticket else ""

    def save_state(self) -> None:
        self._note.rewrite(self._monitor.steps)

    def on_tick(self, now: float) -> None:
        self._note.save(self._monitor.steps)

    def on_clock_step(self, seconds: float, now: float) -> None:
        direction = "forward" if seconds > 0 else "back"
        self._steps[direction] += 1
        text = f"the clock stepped {direction} by {format_duration(abs(seconds))}, to {rfc3339(int(now))}"
        if abs(seconds) >= MINUTE:
            self._summary = f"{text}; if that is wrong, requests are being filed under the wrong time"
        if abs(seconds) >= MINUTE or self._storage.clock.unstepped() - self._logged_at >= _LOG_EVERY_SECONDS:
            self._logged_at = self._storage.clock.unstepped()
            log.warning("%s; check the machine's time service", text)
        self.on_tick(now)
        with self._storage.transaction():
            self._storage.ledger.receipts.shift(seconds)

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if self._summary and self._monitor.steps.is_recent(now):
            yield Condition(_TICKET, self._summary)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(STEPS, (({"direction": direction}, n) for direction, n in self._steps.items()))
