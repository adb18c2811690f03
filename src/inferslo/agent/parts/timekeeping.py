"""Counts and logs steps of the wall clock, and opens the `clock_stepped` ticket."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Self

from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.kv import Note
from inferslo.agent.monitor import STEPS_KEY
from inferslo.catalogue.clock import STEPS
from inferslo.exporters.metrics.exposition import family
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.clock_steps import ClockSteps
from inferslo.units import MINUTE, format_duration, rfc3339

KIND = "clock_stepped"

_TICKET = AlertKey(KIND, "ticket")
_LOG_EVERY_SECONDS = 10 * MINUTE  # For small steps, which some virtual machines take all day long.

log = logging.getLogger(__name__)


class Timekeeper(Feature):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._steps = Counter(forward=0, back=0)
        self._logged_at = -math.inf
        self._note = Note(engine, self, STEPS_KEY, ClockSteps)
        ticket = engine.monitor.open.get(_TICKET)
        self._summary = ticket.summary if ticket else ""

    def hand_over(self) -> None:
        self._note.hand_over(self._engine.monitor.steps)

    def inherit(self, previous: Self) -> None:
        self._steps, self._summary = previous._steps, previous._summary

    def on_tick(self, now: float) -> None:
        self._note.save(self._engine.monitor.steps)

    def on_clock_step(self, seconds: float, now: float) -> None:
        direction = "forward" if seconds > 0 else "back"
        self._steps[direction] += 1
        text = f"the clock stepped {direction} by {format_duration(abs(seconds))}, to {rfc3339(int(now))}"
        if abs(seconds) >= MINUTE:
            self._summary = f"{text}; if that is wrong, requests are being filed under the wrong time"
        if abs(seconds) >= MINUTE or self._engine.clock.unstepped() - self._logged_at >= _LOG_EVERY_SECONDS:
            self._logged_at = self._engine.clock.unstepped()
            log.warning("%s; check the machine's time service", text)
        self.on_tick(now)
        with self._engine.transaction():
            self._engine.ledger.receipts.shift(seconds)

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if self._summary and self._engine.monitor.steps.is_recent(now):
            yield Condition(_TICKET, self._summary)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(STEPS, (({"direction": direction}, n) for direction, n in self._steps.items()))
