"""Counts the calls whose further attempts did not come."""

from collections.abc import Callable, Iterator

from prometheus_client.metrics_core import Metric

from inferslo.agent.intake.calls import Calls
from inferslo.agent.protocols import MetricSource, Storage, Ticker
from inferslo.catalogue.requests import ATTEMPTS, HELD
from inferslo.exporters.metrics.counters import stored_counter
from inferslo.exporters.metrics.exposition import family

START_GRACE_SECONDS = 10
"""After a restart, senders need this long to deliver what they kept for us."""


class HeldCalls(Ticker, MetricSource):
    def __init__(self, storage: Storage, calls: Calls, behind: Callable[[], bool]) -> None:
        self._storage, self._calls, self._behind = storage, calls, behind
        self._started_at = storage.clock()

    def on_tick(self, now: float) -> None:
        storage = self._storage
        patient = self._behind() or abs(now - self._started_at) < START_GRACE_SECONDS
        if due := self._calls.joiner.due(now, patient=patient):
            with storage.transaction():
                for delivery in self._calls.release(due, now):
                    storage.record(delivery)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield stored_counter(self._storage.counters, ATTEMPTS)
        yield family(HELD, (({"source": name}, n) for name, n in self._calls.joiner.held().items()))
