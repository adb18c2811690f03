"""Starts and stops the agent's parts, and makes them anew when the ledger has to be replaced."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import msgspec
from starlette.types import ASGIApp, Receive, Scope, Send

from inferslo.agent.engine import Engine, is_ledger_fault
from inferslo.agent.handover import Handover
from inferslo.agent.http.app import build_app
from inferslo.agent.parts.self_health import SelfHealth
from inferslo.agent.protocols import Parts, Service
from inferslo.agent.wiring import Agent, Lasting, assemble
from inferslo.config.schema import Config
from inferslo.ledger import database
from inferslo.ledger.database import DamageError
from inferslo.ledger.profile import Profile, has_profile, store_profile
from inferslo.ledger.salvage import Kept
from inferslo.ledger.state import State
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Alert
from inferslo.units import DAY, HOUR

CHECK_SECONDS = DAY

_CATCH_UP_SECONDS = 20

Made = TypeVar("Made")

log = logging.getLogger(__name__)


class Runtime:
    """The HTTP application, too. One thread calls `tend`."""

    agent: Agent
    app: ASGIApp

    def __init__(
        self, config: Config, state: State, clock: Callable[[], float], received: Handover | None = None
    ) -> None:
        self.state = state
        self._running = False
        self._started: list[Service] = []
        self._halted = False
        """Whether the parts were stopped and have yet to be replaced, as when that failed."""
        self._recounting = False
        self._checked_at = time.monotonic() - CHECK_SECONDS + min(CHECK_SECONDS, HOUR)
        self.engine = self._persistently(lambda: Engine(config, state.ledger, clock, state))
        self.self_health = SelfHealth(self.engine, state, lambda: self.engine.refused_at)
        if received:
            self._take_over(received)
        self.lasting = self._persistently(lambda: Lasting.of(self.engine, received))
        self._persistently(self._assemble_first)
        monitor = self.engine.monitor
        if self._recounting or (monitor.out_of_touch and any(key.kind == "burn" for key in monitor.open)):
            self._recounting = False
            self.self_health.doubt_counts()
        self.tend()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except sqlite3.Error as error:
            self.engine.check_for_damage(error)
            raise

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the parts, and stop them afterwards."""
        self._running = True
        try:
            self._start()
            yield
        finally:
            self._running = False
            self._stop()
        with self.engine.lock:
            if self.state.try_recovery() or self.state.problem:
                log.error("the ledger was not written up to the end; the next start reads the logs again")

    def drain(self, seconds: float) -> None:
        """Stop polling, and read what is waiting for so long at most."""
        if self.agent.loop in self._started:
            self.tend()
            self.agent.loop.drain(seconds)

    def tend(self) -> None:
        """Bring the ledger back to the disk or out of damage, and stopped parts back. Call it often."""
        engine, state = self.engine, self.state
        if time.monotonic() - self._checked_at >= CHECK_SECONDS and not state.problem:
            self._checked_at = time.monotonic()
            with engine.log_errors("state"):
                database.check(state.folder.path)
        with engine.lock:
            replacing = state.try_recovery()
        if not (replacing or self._halted):
            return
        self._stop()
        with engine.lock:
            if replacing:
                self._recounting |= state.replace()
                if not has_profile(state.ledger):
                    self._store_profile(engine.profile)
            self._renew()
            state.try_recovery()
        self._start()

    def rehearse(self, config: Config) -> None:
        """Raise most of what a start with this configuration would, without disturbing anything."""
        with database.temporary() as db:
            engine = Engine(config, Ledger(db), self.engine.clock)
            assemble(engine, Lasting.of(engine))

    def _take_over(self, received: Handover) -> None:
        self.self_health.reloads = received.counted_reloads()
        if received.counts_in_doubt:
            self.self_health.doubt_counts()
        if received.failure:
            self.self_health.config_problem = received.failure.splitlines()[0]
            # Or an objective that the failed configuration left out would seem to have a gap.
            self._store_profile(received.old_profile)
            self._persistently(self.engine.load)

    def _assemble_first(self) -> None:
        if self.state.problem:
            self.engine.load()
            self.lasting.loop.rewind()
        self._assemble()

    def _assemble(self) -> None:
        engine, before = self.engine, self.engine.parts
        engine.parts = Parts([self.self_health])
        try:
            agent = assemble(engine, self.lasting)
            app = build_app(engine)
        except BaseException:
            engine.parts = before
            raise
        self.agent, self.app, self.lasting.proven = agent, app, True

    def _renew(self) -> None:
        """Replace the stopped parts. Call it with the lock, so that no request falls between the two."""
        engine, loop = self.engine, self.lasting.loop
        alerts = engine.monitor.since(0)

        def make() -> None:
            with engine.transaction():
                engine.ledger.alerts.save([*_superseded(engine.ledger, alerts), *alerts])
                for part in engine.parts.state_keepers:
                    part.save_state()
            engine.load()
            loop.rewind()
            self._assemble()

        self._persistently(make)
        if self._recounting:
            self._recounting = False
            self.self_health.doubt_counts()
            with engine.log_errors("reading"):
                # Scrapes wait for the lock meanwhile, so they do not see counters that are halfway.
                loop.recount(_CATCH_UP_SECONDS)

    def _persistently(self, make: Callable[[], Made]) -> Made:
        """Load something from the ledger, trusting less of that each time it turns out to be damaged."""
        state = self.state
        for most in (Kept.COUNTS, Kept.COUNTS, Kept.ALERTS, Kept.NOTHING):
            if state.blocked:
                self._recounting |= state.replace(most)
            try:
                return make()
            except msgspec.DecodeError:
                state.fail(DamageError("some of its records cannot be decoded"))
            except sqlite3.Error as error:
                if not is_ledger_fault(error):
                    raise
                state.fail(error)
        state.replace(Kept.NOTHING)
        return make()

    def _store_profile(self, profile: Profile) -> None:
        with self.engine.log_errors("state"), self.engine.transaction():
            store_profile(self.engine.ledger, profile)

    def _start(self) -> None:
        for service in self.engine.parts.services if self._running else ():
            service.start()
            self._started.append(service)
        self._halted = False

    def _stop(self) -> None:
        self._halted = True
        self.agent.loop.stop()
        while self._started:
            with self.engine.log_errors(service := self._started.pop()):
                service.stop()


def _superseded(ledger: Ledger, alerts: Sequence[Alert]) -> Iterator[Alert]:
    """End the stored episodes that began again while the ledger could not be read."""
    began = {alert.key: alert.started_at for alert in alerts}
    for stored in ledger.alerts.since(math.inf):
        if began.get(stored.key, 0) > stored.started_at:
            yield replace(stored, ended_at=began[stored.key])
