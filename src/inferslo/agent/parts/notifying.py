"""Queues the engine's alerts for every notifier and Alertmanager, and keeps the queues in the ledger."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from prometheus_client.metrics_core import Metric

from inferslo.agent.alerts.monitor import Monitor
from inferslo.agent.parts.sentry import SentryReporter
from inferslo.agent.protocols import AlertListener, MetricSource, Service, StateKeeper, Storage, Ticker
from inferslo.catalogue.notifiers import DROPPED, QUEUED
from inferslo.catalogue.self_health import NOTIFICATIONS
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.exporters.announcement import Announcer
from inferslo.exporters.metrics.exposition import family
from inferslo.exporters.notifiers.backlog import Backlog
from inferslo.exporters.notifiers.cluster import Cluster, InstanceBacklog
from inferslo.exporters.notifiers.stored_queues import claim
from inferslo.exporters.notifiers.wording import alert_id
from inferslo.ledger.outbox import Addressee, Notice
from inferslo.slo.alerts import Alert, AlertKey

_STOP_SECONDS = 3

Written = dict[Addressee, dict[str, Notice | None]]
"""What the outbox should hold for each receiver, and with None what the one on the disk may hold still."""


def configured(
    storage: Storage, config: Config, announcer: Announcer, monitor: Monitor, written: Written
) -> list[object]:
    if not (config.notifiers or config.alerting.alertmanager):
        with storage.transaction():
            claim(storage.ledger.outbox, [], storage.clock())
        return []
    notifiers = Notifiers(storage, announcer, monitor, written)
    sentries = [one for addressee, one in notifiers.couriers.items() if addressee.type == "sentry"]
    return [notifiers, SentryReporter(storage, config.notifiers, sentries)] if sentries else [notifiers]


class Notifiers(Service, Ticker, MetricSource, StateKeeper, AlertListener):
    def __init__(self, storage: Storage, announcer: Announcer, monitor: Monitor, written: Written) -> None:
        """A receiver that is in `written` keeps its queue whether or not its secrets can be read."""
        from inferslo.exporters.notifiers.delivery import DeliveryWorker
        from inferslo.exporters.notifiers.registry import receivers

        self._storage, self._monitor = storage, monitor
        self._stopped = False
        self._cluster = Cluster(storage.clock.unstepped)
        self.couriers: dict[Addressee, DeliveryWorker] = {}
        self._written = written
        known = {addressee.name: addressee for addressee in written}
        addressed, problems = {}, []
        for receiver in receivers(announcer):
            try:
                addressed[known.get(receiver.name) or receiver.addressee()] = receiver
            except UsageError as error:
                problems.append(f"{receiver.title}: {error}")
        if problems:
            raise UsageError("\n".join(problems))
        identify, surviving = partial(alert_id, announcer), partial(storage.log_errors, self)
        with storage.transaction():
            stored = claim(storage.ledger.outbox, list(addressed), storage.clock())
            for addressee, receiver in addressed.items():
                queue = (receiver.severities, identify, stored.get(addressee, ()))
                clustered = receiver.kind == "alertmanager"
                backlog = InstanceBacklog(*queue, self._cluster) if clustered else Backlog(*queue)
                self.couriers[addressee] = DeliveryWorker(
                    receiver, backlog, storage.lock, self._save, surviving
                )
            self._follow(storage.clock())
            self._write()

    def start(self) -> None:
        for courier in self.couriers.values():
            courier.start()

    def stop(self) -> None:
        with self._storage.lock:
            self.on_tick(self._storage.clock())
        deadline = time.monotonic() + _STOP_SECONDS
        for courier in self.couriers.values():
            courier.finish_by(deadline)
        for courier in self.couriers.values():
            courier.join()
        with self._storage.lock:
            self._stopped = True  # A request that hangs may outlive the ledger.

    def save_state(self) -> None:
        self._write()
        for addressee, notices in self._written.items():
            self._storage.ledger.outbox.write(addressee, notices)

    def on_tick(self, now: float) -> None:
        # `on_alerts` is not called if the alerts cannot be stored, and they must get out even then.
        self._follow(now)
        self._save()

    def on_alerts(self, changes: Sequence[Alert], now: float) -> None:
        self._follow(now)
        # The commit may yet fail, so these count as unsaved until `_save` has written them too.
        with suppress(sqlite3.Error):
            self._write()

    def metrics(self, now: float) -> Iterator[Metric]:
        for addressee, courier in self.couriers.items():
            name, backlog = {"receiver": addressee.name}, courier.backlog
            yield family(NOTIFICATIONS, (({**name, "result": r}, n) for r, n in courier.results.items()))
            yield family(DROPPED, (({**name, "reason": r}, n) for r, n in backlog.dropped.items()))
            yield family(QUEUED, [(name, backlog.waiting())])

    def _follow(self, now: float) -> None:
        monitor = self._monitor

        @cache
        def episodes() -> dict[tuple[AlertKey, float], Alert]:
            return {(alert.key, alert.started_at): alert for alert in monitor.since(0)}

        def ended(alert: Alert) -> Alert:
            """An end that is too long ago to be remembered is taken to be now."""
            known = episodes().get((alert.key, alert.started_at))
            return known or replace(alert, ended_at=max(now, alert.started_at))

        for courier in self.couriers.values():
            if courier.backlog.follow(monitor.open, ended):
                courier.nudge()
        self._cluster.reconcile()

    def _write(self) -> None:
        for addressee, courier in self.couriers.items():
            self._storage.ledger.outbox.write(addressee, courier.backlog.unsaved)
            self._written.setdefault(addressee, {}).update(courier.backlog.unsaved)

    def _save(self) -> None:
        """Call it with the lock, outside any transaction. What cannot be stored is tried at the next tick."""
        backlogs = [courier.backlog for courier in self.couriers.values()]
        if self._stopped or not any(one.unsaved for one in backlogs):
            return
        with suppress(sqlite3.Error):
            with self._storage.transaction():
                self._write()
            for backlog in backlogs:
                backlog.unsaved.clear()
            if self._storage.ledger_problem is None:
                for addressee, notices in self._written.items():
                    self._written[addressee] = {key: notice for key, notice in notices.items() if notice}
