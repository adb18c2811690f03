"""Carries what the page for stopped traffic has learned over reloads and restarts."""

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.notes import Note
from inferslo.slo.traffic.stopped import KIND, Memory


class SilenceMemory(Feature):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._note = Note(engine, self, KIND, Memory)
        if (rule := engine.monitor.watch.stopped) and (stored := self._note.read()):
            rule.recall(stored)

    def on_tick(self, now: float) -> None:
        if rule := self._engine.monitor.watch.stopped:
            self._note.save(rule.memory)
