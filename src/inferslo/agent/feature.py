"""The hooks through which a part joins the running agent."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

from fastapi import APIRouter
from prometheus_client.metrics_core import Metric

from inferslo.ledger.recorder import Entry
from inferslo.slo.alerts import Alert, AlertKey, Condition


class Feature:
    """Override what you need. Hooks other than `start` and `stop` hold the engine's lock: do not block.

    A hook that raises is logged and counted, and the rest of the agent carries on.
    """

    def routes(self) -> APIRouter | None:
        return None

    def start(self) -> None:
        """Start threads and processes here, not in the constructor."""

    def stop(self) -> None:
        """Called before a reload too, and while the ledger is still open."""

    def hand_over(self) -> None:
        """Store what a successor has to find, inside a transaction. The ledger may have lost any of it."""

    def inherit(self, previous: Self) -> None:
        """Take over what the stopped predecessor held only in memory, such as counters."""

    def on_entry(self, entry: Entry, now: float) -> None:
        """Hear of requests once they are stored."""

    def on_tick(self, now: float) -> None:
        """Called about once a second, before alerts are evaluated, and outside any transaction."""

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterable[Condition]:
        """Return what is wrong now. An open alert that is not returned ends."""
        return ()

    def undecided(self) -> Collection[str]:
        """Return the kinds of alert that cannot be judged yet, as just after a restart. They stay open."""
        return ()

    def on_conditions(self, keys: Sequence[AlertKey], now: float) -> None:
        """Hear which alerts are open or about to start, before `details` and outside any transaction."""

    def details(self, key: AlertKey) -> Mapping[str, str]:
        """Add to any alert's details. It only reads."""
        return {}

    def on_alerts(self, changes: Sequence[Alert], now: float) -> None:
        """Hear of alerts that start or end, inside the transaction that stores them."""

    def on_error(self, part: str, error: Exception) -> None:
        """Hear of an unexpected error in the agent itself."""

    def metrics(self, now: float) -> Iterable[Metric]:
        return ()
