"""The demo's story: a day of history, an overload, a page, and the recovery."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from inferslo.agent.demo import telemetry
from inferslo.agent.demo.plot import Plot
from inferslo.agent.demo.traffic import Traffic
from inferslo.agent.feature import Feature
from inferslo.agent.wiring import Agent
from inferslo.config.schema import Config
from inferslo.config.sources import Source
from inferslo.config.telemetry import Gpu, Host, Telemetry
from inferslo.reports.build import ledger_report
from inferslo.reports.model import Report
from inferslo.slo.alerts import Alert
from inferslo.units import DAY, MINUTE

HISTORY_SECONDS = DAY

_SERVICE = "simulated-demo"
_HEAD_START_SECONDS = 20 * MINUTE
_LONGEST_UNSERVED_SECONDS = 10


def simulated(config: Config, log: Path) -> Config:
    """Keep the objectives and receivers, and switch off all that would read a real machine or server."""
    return config.model_copy(
        update={
            "service": _SERVICE,
            "sources": (Source(path=str(log)),),
            "telemetry": Telemetry(gpu=Gpu(enabled=False), host=Host(enabled=False)),
            "servers": (),
            "probes": (),
        }
    )


class Clock:
    """Starts in the past and runs fast until it meets the real time, so that the recovery comes soon."""

    def __init__(self, speed: float) -> None:
        self.opening = time.time() // MINUTE * MINUTE - (_HEAD_START_SECONDS if speed > 1 else 0)
        self._speed = speed
        self._running_since: float | None = None

    def start(self) -> None:
        self._running_since = time.monotonic()

    def __call__(self) -> float:
        if self._running_since is None:
            return self.opening
        fast = self.opening + (time.monotonic() - self._running_since) * self._speed
        return min(fast, time.time()) if self._speed > 1 else time.time()


class Narrator(Protocol):
    def event(self, at: float, words: str) -> None: ...
    def alert(self, alert: Alert) -> None: ...
    def report(self, report: Report) -> None: ...


class Story(Feature):
    """Plays the service: it appends to the log that the agent follows, and tells what comes of it."""

    def __init__(
        self,
        agent: Agent,
        log: Path,
        clock: Clock,
        seed: int,
        narrator: Narrator,
        on_end: Callable[[], None],
    ) -> None:
        self._engine, self._sampler = agent.engine, agent.sampler
        self._log = log
        self._clock = clock
        self._narrator = narrator
        self._on_end = on_end
        self._plot = Plot(clock.opening)
        self._traffic = Traffic(seed, self._plot, clock.opening - HISTORY_SECONDS)
        self._caught_up = threading.Event()
        self._paged = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._play, name="story", daemon=True)
        for source in telemetry.sources(self._plot):
            agent.sampler.add(source)
        self._write(clock.opening)

    def start(self) -> None:
        self._thread.start()
        # A scrape in the midst of the history would see a day's requests arrive in one second.
        self._caught_up.wait(_LONGEST_UNSERVED_SECONDS)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def on_alerts(self, changes: Sequence[Alert], now: float) -> None:
        for alert in changes:
            self._narrator.alert(alert)
            if alert.key.severity == "page":
                self._paged.set()

    def _play(self) -> None:
        engine, clock = self._engine, self._clock
        while (engine.monitor.last_request_at or 0) < clock.opening - 10 and not self._stopping.wait(0.1):
            pass
        self._caught_up.set()
        self._narrator.event(clock(), "The agent has read a day of history, and the service is healthy.")
        clock.start()
        overloaded = told = False
        while not self._stopping.wait(0.1):
            now = clock()
            self._write(now)
            self._sampler.step()  # Its own threads keep real time, which is too slow for this clock.
            if overloaded != self._plot.overloaded(now):
                overloaded = not overloaded
                rise = "Traffic doubles: requests queue up, and some are turned away."
                self._narrator.event(now, rise if overloaded else "Traffic is back to normal.")
            with engine.lock:
                if not told and not overloaded and self._paged.is_set() and not engine.monitor.open:
                    told = True
                    self._narrator.report(ledger_report(engine.ledger, engine.profile, now))
                    self._on_end()

    def _write(self, end: float) -> None:
        with self._log.open("ab") as log:
            log.writelines(self._traffic.until(end))
