"""Judges the spend budgets every few seconds, and shows them on /metrics."""

import math
import secrets
from collections.abc import Callable, Collection, Iterator

from prometheus_client.metrics_core import Metric

from inferslo.agent.alerts.monitor import Monitor
from inferslo.agent.protocols import AlertSource, MetricSource, RequestListener, Storage
from inferslo.config.schema import Config
from inferslo.cost.spend.budget import BURN, KIND, SpendBudget
from inferslo.cost.spend.signals import Signals, signals
from inferslo.cost.spend.usage import Moments
from inferslo.cost.spend.watch import SpendWatch
from inferslo.exporters.metrics.spend import spend_metrics
from inferslo.ledger.costs.spend import StoredUsage, place_of
from inferslo.ledger.recorder import Entry
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.units import MINUTE

_STEP_SECONDS = 5
_BACKLOG_WAIT_SECONDS = 2 * MINUTE
"""Half a backlog would alert at each threshold in turn. But an agent that never catches up must alert."""
_STATE_ID = "spend.state_id"
_MAX_EARLIER = 100_000


class Spending(RequestListener, MetricSource, AlertSource):
    def __init__(
        self, storage: Storage, config: Config, monitor: Monitor, behind: Callable[[], bool]
    ) -> None:
        self._storage, self._config, self._monitor, self._behind = storage, config, monitor, behind
        self._budgets = config.spend_budgets
        ledger, now = storage.ledger, storage.clock()
        earlier = ledger.alerts.since(min(b.period(now).start for b in self._budgets) * MINUTE, _MAX_EARLIER)
        self._watches = {budget.name: SpendWatch(budget, earlier) for budget in self._budgets}
        self._usage: dict[tuple[str, str], StoredUsage] = {}
        """By budget and by reader, since alerts and scrapes ask for different spans."""
        self._signals: list[Signals] = []
        self._judged_step = -math.inf
        self._caught_up_at = storage.clock.unstepped()
        self._state_id = ledger.kv.get(_STATE_ID) or secrets.token_hex(6).encode()
        with storage.transaction():
            ledger.kv.set(_STATE_ID, self._state_id)

    def on_entry(self, entry: Entry, now: float) -> None:
        for (name, _), usage in self._usage.items():
            if name in entry.spent and len(minutes := entry.spent[name].minute):
                usage.forget(int(minutes.min()))

    def undecided(self) -> Collection[str]:
        return (KIND,) if self._behind() else ()

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if not self._behind():
            self._caught_up_at = self._storage.clock.unstepped()
        elif self._storage.clock.unstepped() - self._caught_up_at < _BACKLOG_WAIT_SECONDS:
            self._judged_step = -math.inf
            return
        # On the clock's own steps, so that no period is judged after its end.
        if (step := now // _STEP_SECONDS) != self._judged_step:
            self._judged_step = step
            self._signals = [signals(self._read(b, "alerts"), Moments.at(b, now)) for b in self._budgets]
        still_open = self._monitor.open
        # A clock that has just stepped may show the wrong period, so only a runaway is judged by it.
        if just_stepped := self._monitor.steps.is_recent(now):
            held = (one for key, one in still_open.items() if key.kind == KIND and key.trigger != BURN)
            yield from (Condition(one.key, one.summary, one.details) for one in held)
        for found in self._signals:
            watch = self._watches[found.moments.budget.name]
            if not just_stepped:
                yield from watch.of_whole(found, 0, still_open)
            for row in found.alerting_groups(0):
                yield from watch.of_group(found, row, 0, still_open, burn_only=just_stepped)

    def metrics(self, now: float) -> Iterator[Metric]:
        for budget in self._budgets:
            usage, moments = self._read(budget, "metrics"), Moments.at(budget, now)
            yield from spend_metrics(self._config.service, self._state_id.decode(), usage, moments)

    def _read(self, budget: SpendBudget, reader: str) -> StoredUsage:
        key = (budget.name, reader)
        ledger, most = self._storage.ledger, self._config.limits.combinations
        gone = ledger.places.unlisted(place_of(budget, "amount")[0], most)
        self._usage[key] = StoredUsage(ledger, budget, self._usage.get(key), gone)
        return self._usage[key]
