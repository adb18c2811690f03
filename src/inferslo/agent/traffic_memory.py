"""Carries what the pages for stopped and refused traffic have learned over reloads and restarts."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.kv import Note
from inferslo.slo.traffic import refused, stopped
from inferslo.slo.traffic.displacement import DETAIL_MINUTES
from inferslo.slo.traffic.outcomes import Detail


class TrafficMemory(Feature):
    def __init__(self, engine: Engine) -> None:
        self._engine, monitor = engine, engine.monitor
        self._silence = Note(engine, self, stopped.KIND, stopped.Memory)
        self._detail = Note(engine, self, refused.KIND, Detail)
        if monitor.watch.stopped and (memory := self._silence.read()):
            monitor.watch.stopped.recall(memory)
        if monitor.refusals and (detail := self._detail.read()):
            monitor.refusals.rule.counts.restore(detail)

    def on_tick(self, now: float) -> None:
        if rule := self._engine.monitor.watch.stopped:
            self._silence.save(rule.memory)

    def stop(self) -> None:
        """The deploy that breaks one model often restarts the agent too."""
        with self._engine.lock:
            if refusals := self._engine.monitor.refusals:
                self._detail.save(refusals.rule.counts.detail(DETAIL_MINUTES))
