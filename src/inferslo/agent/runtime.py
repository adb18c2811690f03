"""Keeps the agent running through reloads and failures of its state, by making its features anew."""

import gc
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import msgspec
from fastapi.dependencies import models
from starlette.types import ASGIApp, Receive, Scope, Send

from inferslo.agent.engine import Engine, is_ledger_fault
from inferslo.agent.feature import Feature
from inferslo.agent.http.app import build_app
from inferslo.agent.parts.self_health import SelfHealth
from inferslo.agent.wiring import Agent, assemble
from inferslo.config.schema import Config
from inferslo.ledger import database
from inferslo.ledger.database import DamageError
from inferslo.ledger.profile import Profile, has_profile, store_profile
from inferslo.ledger.salvage import Kept
from inferslo.ledger.state import State
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Alert
from inferslo.units import DAY, HOUR

DRAIN_SECONDS = 5
CHECK_SECONDS = DAY

_CATCH_UP_SECONDS = 20

Made = TypeVar("Made")

log = logging.getLogger(__name__)


class Runtime:
    """The HTTP application, too. One thread calls `tend` and `reload`; the engine outlives both."""

    agent: Agent
    app: ASGIApp

    def __init__(self, config: Config, state: State, clock: Callable[[], float]) -> None:
        self._state = state
        self._running = False
        self._started: list[Feature] = []
        self._halted = False
        """Whether the features were stopped and have yet to be replaced, as when that failed."""
        self._in_force = config
        self._proven: list[Feature] = []
        """The features with which the configuration in force last ran."""
        self._recounting = False
        self._checked_at = time.monotonic() - CHECK_SECONDS + min(CHECK_SECONDS, HOUR)
        self.engine = self._persistently(lambda: Engine(config, state.ledger, clock, state))
        self.self_health = SelfHealth(self.engine, state)
        self._persistently(self._assemble_first)
        self._proven = self.engine.features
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
        """Start the features. Afterwards read what is waiting, and stop them."""
        self._running = True
        try:
            self._start()
            yield
            if self.agent.loop in self._started:
                self.tend()
                self.agent.loop.drain(DRAIN_SECONDS)
        finally:
            self._running = False
            self._stop()
        with self.engine.lock:
            if self._state.mend() or self._state.problem:
                log.error("the ledger was not written up to the end; the next start reads the logs again")

    def tend(self) -> None:
        """Bring the ledger back to the disk or out of damage, and stopped features back. Call it often."""
        engine, state = self.engine, self._state
        if time.monotonic() - self._checked_at >= CHECK_SECONDS and not state.problem:
            self._checked_at = time.monotonic()
            with engine.log_errors("state"):
                database.check(state.folder.path)
        with engine.lock:
            replacing = state.mend()
        if not (replacing or self._halted):
            return
        self._stop()
        with engine.lock:
            if replacing:
                self._recounting |= state.replace()
                if not has_profile(state.ledger):
                    self._note_profile(engine.profile)
            self._renew(self._in_force)
            state.mend()
        self._start()
        _free_earlier_features()

    def reload(self, config: Config) -> None:
        """Put this configuration in force. If that raises, the old one still is."""
        engine, app, profile = self.engine, self.app, self.engine.profile
        self._stop()
        try:
            with engine.lock:
                self._renew(config)
                self._start()
        except Exception as error:
            failure, self.app = error, app  # A rejected configuration must not decide who is let in.
        else:
            return
        self._stop()
        self._note_profile(profile)  # Or an objective that was left out would seem to have a gap.
        with engine.log_errors("reload"):
            self.tend()
        raise failure

    def rehearse(self, config: Config) -> None:
        """Raise most of what `reload` would, without disturbing anything."""
        with database.temporary() as db:
            try:
                build_app(assemble(Engine(config, Ledger(db), self.engine.clock)).engine)
            finally:
                _free_earlier_features()

    def _assemble_first(self) -> None:
        if self._state.problem:
            self.engine.configure(self.engine.config)
        self._assemble()

    def _assemble(self) -> None:
        engine, before = self.engine, self.engine.features
        engine.features = [self.self_health]
        try:
            agent = assemble(engine, self._proven if engine.config is self._in_force else ())
            app = build_app(engine)
        except BaseException:
            engine.features = before
            raise
        self.agent = agent
        self.app = app

    def _renew(self, config: Config) -> None:
        """Replace the stopped features. Call it with the lock, so that no request falls between the two."""
        engine = self.engine
        previous, monitor = {type(one): one for one in engine.features}, engine.monitor
        alerts = monitor.since(0)

        def make() -> None:
            with engine.transaction():
                engine.ledger.alerts.save([*_superseded(engine.ledger, alerts), *alerts])
                for feature in previous.values():
                    feature.hand_over()
            engine.configure(config)
            engine.monitor.inherit(monitor, recounting=self._recounting)
            self._assemble()

        self._persistently(make)
        recounting, self._recounting = self._recounting, False
        for feature in engine.features:
            # Histograms would count twice what is read again.
            if type(feature) in previous and not (recounting and feature is self.agent.scrape):
                with engine.log_errors(feature):
                    feature.inherit(previous[type(feature)])
        if recounting:
            self.self_health.doubt_counts()
            with engine.log_errors("reading"):
                # Scrapes wait for the lock meanwhile, so they do not see counters that are halfway.
                self.agent.loop.recount(_CATCH_UP_SECONDS)

    def _persistently(self, make: Callable[[], Made]) -> Made:
        """Load something from the ledger, trusting less of that each time it turns out to be damaged."""
        state = self._state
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

    def _note_profile(self, profile: Profile) -> None:
        with self.engine.log_errors("state"), self.engine.transaction():
            store_profile(self.engine.ledger, profile)

    def _start(self) -> None:
        for feature in self.engine.features if self._running else ():
            feature.start()
            self._started.append(feature)
        self._halted, self._in_force, self._proven = False, self.engine.config, self.engine.features

    def _stop(self) -> None:
        self._halted = True
        self.agent.loop.stop()
        while self._started:
            with self.engine.log_errors(feature := self._started.pop()):
                feature.stop()


def _free_earlier_features() -> None:
    """FastAPI caches thousands of endpoints, each of which holds on to its feature."""
    for value in vars(models).values():
        if callable(clear := getattr(value, "cache_clear", None)):
            clear()
    gc.collect()


def _superseded(ledger: Ledger, alerts: Sequence[Alert]) -> Iterator[Alert]:
    """End the stored episodes that began again while the ledger could not be read."""
    began = {alert.key: alert.started_at for alert in alerts}
    for stored in ledger.alerts.since(math.inf):
        if began.get(stored.key, 0) > stored.started_at:
            yield replace(stored, ended_at=began[stored.key])
