"""Tells Sentry of failed requests, and of the agent's own errors and crashes."""

import logging
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from inferslo.agent.protocols import ErrorListener, RequestListener, Service, Storage, Ticker
from inferslo.config.notifiers import Notifier, named
from inferslo.errors import UsageError
from inferslo.exporters.notifiers.issues import Issues
from inferslo.ledger.recorder import Entry

if TYPE_CHECKING:
    from inferslo.exporters.notifiers.delivery import DeliveryWorker

_HTTP_LOG = logging.getLogger("uvicorn.error")


class SentryReporter(Service, RequestListener, Ticker, ErrorListener):
    """It stops before the notifiers do, which leaves them time to send or store its last events."""

    def __init__(
        self, storage: Storage, notifiers: Sequence[Notifier], couriers: Sequence["DeliveryWorker"]
    ) -> None:
        self._storage = storage
        self._settings = named(notifiers)
        self._issues = {one: Issues(self._settings[one.receiver.name].interval) for one in couriers}
        self._usual_hook = threading.excepthook

    def start(self) -> None:
        self._usual_hook, threading.excepthook = threading.excepthook, self._thread_died
        _HTTP_LOG.addFilter(self._route_failed)

    def stop(self) -> None:
        threading.excepthook = self._usual_hook
        _HTTP_LOG.removeFilter(self._route_failed)
        # A crash of the main thread passes through here. By `sys.excepthook` the ledger would be closed.
        error = sys.exception()
        if isinstance(error, Exception) and not isinstance(error, UsageError):
            self._report("main", error, crashed=True)
        with self._storage.lock:
            self._queue(self._storage.clock(), stopping=True)

    def on_entry(self, entry: Entry, now: float) -> None:
        for courier, issues in self._issues.items():
            if self._settings[courier.receiver.name].failed_requests:
                issues.add_failures(entry, now)

    def on_tick(self, now: float) -> None:
        self._queue(now)

    def on_error(self, part: str, error: Exception) -> None:
        self._report(part, error, crashed=False)

    def _thread_died(self, death: threading.ExceptHookArgs) -> None:
        self._usual_hook(death)
        if isinstance(death.exc_value, Exception):
            # Only the first word of a thread's name is sure to be ours; a URL or a path may follow.
            name = death.thread.name.partition(" ")[0] if death.thread else "thread"
            self._report(name, death.exc_value, crashed=True)

    def _route_failed(self, record: logging.LogRecord) -> bool:
        """uvicorn catches what a route raises, and only logs it."""
        if record.exc_info and isinstance(record.exc_info[1], Exception):
            self._report("http", record.exc_info[1], crashed=False)
        return True

    def _report(self, part: str, error: Exception, *, crashed: bool) -> None:
        with self._storage.lock:
            now = self._storage.clock()
            for issues in self._issues.values():
                issues.add_error(part, error, now, crashed=crashed)
            self._queue(now)  # It may be the thread that ticks that has died.

    def _queue(self, now: float, *, stopping: bool = False) -> None:
        for courier, issues in self._issues.items():
            if notices := list(issues.due_events(now, stopping=stopping)):
                courier.backlog.add(notices)
                courier.nudge()
