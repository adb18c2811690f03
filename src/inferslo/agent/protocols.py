"""What a part of the agent can be, and what it is given to write with.

A part names the protocols that it implements as its base classes. Apart from `start` and `stop`, their
methods are called with the lock held, so they must not block. One that raises is logged and counted, and
the rest of the agent carries on.
"""

import threading
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar, runtime_checkable

from prometheus_client.metrics_core import Metric

from inferslo.agent.clock import Clock
from inferslo.collector.contract import Delivery
from inferslo.ledger.counters import Counters
from inferslo.ledger.recorder import Entry
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Alert, AlertKey, Condition

Part = TypeVar("Part")


class Storage(Protocol):
    """The ledger, with the lock that guards it and every part's state."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def counters(self) -> Counters: ...

    @property
    def lock(self) -> threading.RLock: ...

    @property
    def clock(self) -> Clock: ...

    @property
    def ledger_problem(self) -> str | None: ...

    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]: ...

    def record(self, delivery: Delivery) -> None: ...

    def log_errors(self, part: object) -> AbstractContextManager[None]: ...


@runtime_checkable
class Service(Protocol):
    def start(self) -> None:
        """Start threads and processes here, not in the constructor."""
        return

    @abstractmethod
    def stop(self) -> None:
        """Called while the ledger is still open."""


@runtime_checkable
class RequestListener(Protocol):
    @abstractmethod
    def on_entry(self, entry: Entry, now: float) -> None:
        """Hear of requests once they are stored."""


@runtime_checkable
class Ticker(Protocol):
    @abstractmethod
    def on_tick(self, now: float) -> None:
        """Called every few seconds, before alerts are evaluated, and outside any transaction."""


@runtime_checkable
class MetricSource(Protocol):
    @abstractmethod
    def metrics(self, now: float) -> Iterable[Metric]: ...


@runtime_checkable
class AlertSource(Protocol):
    @abstractmethod
    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterable[Condition]:
        """Return what is wrong now. An open alert that is not returned ends."""

    def undecided(self) -> Collection[str]:
        """Return the kinds of alert that cannot be judged yet, as just after a restart. They stay open."""
        return ()


@runtime_checkable
class AlertDetails(Protocol):
    def on_conditions(self, keys: Sequence[AlertKey], now: float) -> None:
        """Hear which alerts are open or about to start, before `details` and outside any transaction."""
        return

    @abstractmethod
    def details(self, key: AlertKey) -> Mapping[str, str]:
        """Add to any alert's details. It only reads."""


@runtime_checkable
class StateKeeper(Protocol):
    @abstractmethod
    def save_state(self) -> None:
        """Write again what a replaced ledger may have lost. Called inside a transaction."""


@runtime_checkable
class AlertListener(Protocol):
    @abstractmethod
    def on_alerts(self, changes: Sequence[Alert], now: float) -> None:
        """Hear of alerts that start or end, inside the transaction that stores them."""


@runtime_checkable
class ErrorListener(Protocol):
    @abstractmethod
    def on_error(self, part: str, error: Exception) -> None:
        """Hear of an unexpected error in the agent itself."""


class Parts:
    """The parts in their order, and listed by protocol."""

    def __init__(self, parts: Iterable[object] = ()) -> None:
        self.all = parts = tuple(parts)
        self.services = [one for one in parts if isinstance(one, Service)]
        self.request_listeners = [one for one in parts if isinstance(one, RequestListener)]
        self.tickers = [one for one in parts if isinstance(one, Ticker)]
        self.metric_sources = [one for one in parts if isinstance(one, MetricSource)]
        self.alert_sources = [one for one in parts if isinstance(one, AlertSource)]
        self.alert_details = [one for one in parts if isinstance(one, AlertDetails)]
        self.state_keepers = [one for one in parts if isinstance(one, StateKeeper)]
        self.alert_listeners = [one for one in parts if isinstance(one, AlertListener)]
        self.error_listeners = [one for one in parts if isinstance(one, ErrorListener)]

    def find(self, kind: type[Part]) -> Part:
        return next(one for one in self.all if isinstance(one, kind))
