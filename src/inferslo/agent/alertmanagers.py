"""Sends the engine's alerts to every configured Alertmanager."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.catalogue.self_health import NOTIFICATIONS
from inferslo.exporters.metrics.exposition import family
from inferslo.slo.alerts import Alert


def features(engine: Engine) -> list[Feature]:
    return [Alertmanagers(engine)] if engine.config.alerting.alertmanager else []


class Alertmanagers(Feature):
    def __init__(self, engine: Engine) -> None:
        from inferslo.exporters.alertmanager import Alertmanager

        def now() -> float:
            # Alertmanager judges `endsAt` by the wall clock, which the demo's clock runs behind.
            return max(engine.clock(), time.time())

        def alerts_within(seconds: float) -> Sequence[Alert]:
            return engine.alerts_since(engine.clock() - seconds)

        self.instances = [
            Alertmanager(url, engine.announcer, alerts_within, now, name)
            for url, name in engine.config.alerting.alertmanagers().items()
        ]

    def start(self) -> None:
        for instance in self.instances:
            instance.start()

    def stop(self) -> None:
        # Together, so that the waits for those that are down do not add up.
        with ThreadPoolExecutor(len(self.instances)) as pool:
            for stopping in [pool.submit(instance.stop) for instance in self.instances]:
                stopping.result()

    def inherit(self, previous: Self) -> None:
        results = {instance.name: instance.results for instance in previous.instances}
        for instance in self.instances:
            instance.results = results.get(instance.name, instance.results)

    def on_alerts(self, changes: Sequence[Alert], now: float) -> None:
        for instance in self.instances:
            instance.nudge()

    def metrics(self, now: float) -> Iterator[Metric]:
        for instance in self.instances:
            results = instance.results.items()
            yield family(NOTIFICATIONS, (({"receiver": instance.name, "result": r}, n) for r, n in results))
