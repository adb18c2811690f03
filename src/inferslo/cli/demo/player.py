"""Plays the story against the real clock."""

import threading
import time
from collections.abc import Callable, Iterable

from prometheus_client.metrics_core import Metric

from inferslo.agent.protocols import MetricSource, Parts, Service
from inferslo.agent.wiring import Agent
from inferslo.cli.demo.story import Clock, Story
from inferslo.units import MINUTE

_HEAD_START_SECONDS = 20 * MINUTE
_FAST_STEP_SECONDS, _REAL_STEP_SECONDS = 5, 1


def opening_clock(speed: float) -> Clock:
    """A fast clock starts in the past, since receivers refuse or misplace what lies in the future."""
    return Clock(time.time() // MINUTE * MINUTE - (_HEAD_START_SECONDS if speed > 1 else 0))


class Player(Service, MetricSource):
    """Replaces the agent's loop, which follows real time, so that the story steps the engine instead."""

    def __init__(self, agent: Agent, story: Story, speed: float, on_end: Callable[[], None]) -> None:
        self._agent, self._story, self._speed, self._on_end = agent, story, speed, on_end
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._play, name="story", daemon=True)

    def replace_loop(self) -> None:
        engine, loop = self._agent.engine, self._agent.loop
        engine.parts = Parts(self if part is loop else part for part in engine.parts.all)

    def start(self) -> None:
        # Before serving, or a scrape would see a day's requests arrive in one second. And after the
        # sampler has started, so that it gives the simulated telemetry no thread of its own.
        self._story.begin()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._agent.loop.stop()

    def metrics(self, now: float) -> Iterable[Metric]:
        return self._agent.loop.metrics(now)

    def _play(self) -> None:
        story, stepped_at = self._story, time.monotonic()
        while True:
            behind = time.time() - story.clock.now
            step = _FAST_STEP_SECONDS if behind >= _FAST_STEP_SECONDS else _REAL_STEP_SECONDS
            # At speed 1 the clock starts on the minute, and catches up with the real one at once.
            pause = step / self._speed - (time.monotonic() - stepped_at) if self._speed > 1 else 0
            if self._stopping.wait(max(pause, step - behind, 0)):
                return
            stepped_at, told = time.monotonic(), story.told
            with self._agent.engine.log_errors(self):
                story.advance(step)
            if story.told and not told:
                self._on_end()
