"""Says when the clock has stepped, and keeps a wrong one from deleting history."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Self

import msgspec
from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.kv import Note
from inferslo.agent.monitor import STEPS_NOTE
from inferslo.catalogue.clock import STEPS
from inferslo.exporters.metrics.exposition import family
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.steps import Steps
from inferslo.units import DAY, MINUTE, format_duration, rfc3339

KIND = "clock_stepped"

_TICKET = AlertKey(KIND, "ticket")
_PROBATION_SECONDS = 7 * DAY
_NOTE = "believed_time"

log = logging.getLogger(__name__)


class Timekeeper(Feature):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._steps = Counter(forward=0, back=0)
        self._logged_at = -math.inf
        self._note = Note(engine, self, STEPS_NOTE, Steps)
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
        # Some virtual machines step by seconds all day long.
        if abs(seconds) >= MINUTE or self._engine.clock.unstepped() - self._logged_at >= 10 * MINUTE:
            self._logged_at = self._engine.clock.unstepped()
            log.warning("%s; check the machine's time service", text)
        self.on_tick(now)
        with self._engine.transaction():
            self._engine.ledger.receipts.shift(seconds)

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if self._summary and self._engine.monitor.doubts_clock(now):
            yield Condition(_TICKET, self._summary)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(STEPS, (({"direction": direction}, n) for direction, n in self._steps.items()))


class _Belief(msgspec.Struct):
    believed: float
    candidate: float
    """The least that the clock has said during this probation, plus the running time since."""
    probation_left: float = _PROBATION_SECONDS


class BelievedTime:
    """A time that is surely not ahead, by which to delete. It advances only as the agent runs.

    A step forward, or time that the agent was down, is believed once the clock has kept to it for a week.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._advanced_at = engine.clock.unstepped()

    def advance(self) -> float:
        """Call it inside a transaction."""
        clock, ledger = self._engine.clock, self._engine.ledger
        now, running_at = clock(), clock.unstepped()
        ran, self._advanced_at = max(running_at - self._advanced_at, 0), running_at
        was = _Belief(now, now)
        with suppress(msgspec.DecodeError):
            was = msgspec.json.decode(ledger.kv.get(_NOTE) or b"", type=_Belief)
        belief = _Belief(
            min(was.believed + ran, now), min(was.candidate + ran, now), was.probation_left - ran
        )
        if belief.probation_left <= 0:
            belief = _Belief(belief.candidate, now)
        ledger.kv.set(_NOTE, msgspec.json.encode(belief))
        return belief.believed
