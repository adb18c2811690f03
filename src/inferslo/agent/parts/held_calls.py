"""Counts the calls whose further attempts did not come."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.catalogue.requests import ATTEMPTS, HELD
from inferslo.exporters.metrics.counters import stored_counter
from inferslo.exporters.metrics.exposition import family

START_GRACE_SECONDS = 10
"""After a restart, senders need this long to deliver what they kept for us."""


class HeldCalls(Feature):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def on_tick(self, now: float) -> None:
        engine = self._engine
        patient = engine.behind or abs(now - engine.first_started_at) < START_GRACE_SECONDS
        if due := engine.calls.joiner.due(now, patient=patient):
            with engine.transaction():
                for delivery in engine.calls.release(due, now):
                    engine.record(delivery)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield stored_counter(self._engine.counters, ATTEMPTS)
        yield family(HELD, (({"source": name}, n) for name, n in self._engine.calls.joiner.held().items()))
