"""Charges for hardware while the agent runs. Requests are costed as they are recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import Metric

from inferslo.agent.clock import StepListener
from inferslo.agent.protocols import MetricSource, Service, Storage, Ticker
from inferslo.catalogue.cost import HARDWARE, HARDWARE_BUSY, HARDWARE_PRICE
from inferslo.cost.hardware import Hardware
from inferslo.exporters.metrics.counters import stored_counter
from inferslo.exporters.metrics.exposition import family
from inferslo.ledger.costs.hardware_uptime import RESTART_SECONDS

_EVERY_SECONDS = 15


def configured(storage: Storage, hardware: Sequence[Hardware]) -> list[object]:
    if hardware:
        return [HardwareMeter(storage, hardware)]
    with storage.transaction():
        # Or hardware that has been taken out of the configuration would be charged for new requests.
        storage.ledger.hardware_uptime.begin(storage.clock(), ())
    return []


class HardwareMeter(Service, Ticker, MetricSource, StepListener):
    def __init__(self, storage: Storage, hardware: Sequence[Hardware]) -> None:
        self._storage = storage
        self._hardware = hardware
        self._charged_at = storage.clock()
        with storage.transaction():
            self._counted = self._charged()
            storage.ledger.hardware_uptime.begin(self._charged_at, self._hardware)

    def on_tick(self, now: float) -> None:
        if abs(now - self._charged_at) >= _EVERY_SECONDS:
            self._charge(now)

    def on_clock_step(self, seconds: float, now: float) -> None:
        """Start a new period of uptime, so that the time that was skipped is not charged."""
        if abs(seconds) > RESTART_SECONDS:
            # A little early, so that it takes in the requests that ended just after the step.
            self._charged_at = min(self._charged_at + seconds, now - 5)
            with self._storage.transaction():
                self._storage.ledger.hardware_uptime.begin(self._charged_at, self._hardware)

    def stop(self) -> None:
        self._charge(self._storage.clock())

    def metrics(self, now: float) -> Iterator[Metric]:
        counters = self._storage.counters
        yield family(
            HARDWARE_PRICE, (({"hardware": each.name}, each.usd_per_hour) for each in self._hardware)
        )
        yield from (stored_counter(counters, spec) for spec in (HARDWARE, HARDWARE_BUSY))

    def _charge(self, now: float) -> None:
        storage, self._charged_at = self._storage, now
        with storage.transaction():
            storage.ledger.hardware_uptime.watch(now)
            charged = self._charged()
            # The total falls when old history expires, and a counter must not.
            grown = ((name, usd - self._counted.get(name, 0)) for name, usd in charged.items())
            storage.counters.add(HARDWARE, {(name,): usd for name, usd in grown if usd > 0})
        self._counted = charged

    def _charged(self) -> dict[str, float]:
        usd: dict[str, float] = defaultdict(float)
        for charge in self._storage.ledger.hardware_uptime.charges():
            usd[charge.hardware.name] += charge.usd
        return usd
