"""Carries what the pages for stopped and refused traffic have learned over reloads and restarts."""

from inferslo.agent.alerts.monitor import Monitor
from inferslo.agent.parts.kv import Note
from inferslo.agent.protocols import Service, Storage, Ticker
from inferslo.slo.traffic import refused, stopped
from inferslo.slo.traffic.displacement import DETAIL_MINUTES
from inferslo.slo.traffic.outcomes import Detail


class TrafficMemory(Service, Ticker):
    def __init__(self, storage: Storage, monitor: Monitor) -> None:
        self._storage, self._monitor = storage, monitor
        self._silence = Note(storage, self, stopped.KIND, stopped.Memory)
        self._detail = Note(storage, self, refused.KIND, Detail)
        if monitor.watch.stopped and (memory := self._silence.read()):
            monitor.watch.stopped.recall(memory)
        if monitor.refusals and (detail := self._detail.read()):
            monitor.refusals.rule.counts.restore(detail)

    def on_tick(self, now: float) -> None:
        if rule := self._monitor.watch.stopped:
            self._silence.save(rule.memory)

    def stop(self) -> None:
        """The deploy that breaks one model often restarts the agent too."""
        with self._storage.lock:
            if refusals := self._monitor.refusals:
                self._detail.save(refusals.rule.counts.detail(DETAIL_MINUTES))
