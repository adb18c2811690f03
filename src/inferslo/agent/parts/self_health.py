"""Says what is wrong with the agent's own state and configuration."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from prometheus_client.metrics_core import Metric

from inferslo.agent.intake.losses import LEDGER, record_gap
from inferslo.agent.protocols import AlertSource, MetricSource, Storage, Ticker
from inferslo.catalogue import self_health as names
from inferslo.exporters.metrics.exposition import family, single
from inferslo.ledger.state import State
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.units import MINUTE

_UNWRITABLE = AlertKey("ledger_unwritable", "page")
_DAMAGED = AlertKey("ledger_damaged", "ticket")
_REJECTED = AlertKey("config_rejected", "ticket")

_DOUBT_SECONDS = 5 * MINUTE
"""Time for the shortest window of a burn alert to fill again."""


class SelfHealth(Ticker, MetricSource, AlertSource):
    """It outlives a change of ledger."""

    def __init__(self, storage: Storage, state: State, refused_at: Callable[[], float]) -> None:
        """`refused_at` says when a push was last refused for want of a ledger."""
        self._storage, self._refused_at = storage, refused_at
        self._state = state
        self._recounted_at = -math.inf
        self._damaged = state.folder.damaged()
        self.reloads = Counter(applied=0, rejected=0)
        self.config_problem: str | None = None

    def doubt_counts(self) -> None:
        """Hear that requests may be missing, which must not pass for a recovery."""
        self._recounted_at = self._storage.clock.unstepped()

    def on_tick(self, now: float) -> None:
        self._damaged = self._state.folder.damaged()
        if self._state.history_lost:
            with self._storage.transaction():
                record_gap(self._storage, LEDGER, since=0)
            self._state.history_lost = False

    def doubts_counts(self) -> bool:
        now = self._storage.clock.unstepped()
        return any(now - at < _DOUBT_SECONDS for at in (self._recounted_at, self._refused_at()))

    def undecided(self) -> Collection[str]:
        return ["burn"] * self.doubts_counts() + [_UNWRITABLE.kind] * self._state.blocked

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        state = self._state
        if state.problem and not state.blocked:
            yield Condition(
                _UNWRITABLE,
                f"the agent cannot write its ledger in {state.folder.path} ({state.problem}); "
                "it still reads logs and alerts, but refuses pushes",
            )
        if self._damaged:
            yield Condition(
                _DAMAGED,
                f"the ledger was damaged and is kept as {self._damaged[-1]}; history may be incomplete",
                {"kept_file": str(self._damaged[-1])},
            )
        if self.config_problem:
            summary = f"the new configuration was rejected and the old one is in force: {self.config_problem}"
            yield Condition(_REJECTED, summary)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield single(names.LEDGERS_DAMAGED, len(self._damaged))
        yield single(names.CONFIG_UP, float(self.config_problem is None))
        yield family(names.RELOADS, (({"result": result}, n) for result, n in self.reloads.items()))
