"""Advice for a backtest. Logs may be in any order, so their sample goes through the ledger to be sorted."""

from collections.abc import Iterable, Sequence

from inferslo.advice.advice import Advice
from inferslo.advice.history import History
from inferslo.advice.sample import Sampled
from inferslo.config.schema import Config
from inferslo.ledger.store import Ledger
from inferslo.records import Sample
from inferslo.slo.alerts import Alert
from inferslo.units import HOUR

_ROWS_AT_ONCE = 50_000


class BacktestAdvice:
    def __init__(self, ledger: Ledger) -> None:
        self._stored = ledger.requests
        self._waiting: list[Sampled] = []
        self._rows = 0

    def add(self, requests: Sampled) -> None:
        self._waiting.append(requests)
        self._rows += len(requests)
        if self._rows >= _ROWS_AT_ONCE:
            self._store()

    def advise(
        self, config: Config, alerts: Sequence[Alert], telemetry: Iterable[Sample], end: float
    ) -> tuple[list[Alert], list[Advice]]:
        # Imported here because `report` shares this module's reader and needs none of them.
        from inferslo.advice.advisor import Advisor
        from inferslo.advice.control import Controller
        from inferslo.advice.replay import Replay

        self._store()
        advisor = Advisor(
            History(config.objectives), Controller(config.advice.policy(), None), config.spend_budgets
        )
        replay = Replay(advisor, alerts, telemetry)
        advice = replay.run(
            self._stored.hours(), lambda hour: self._stored.between(hour * HOUR, (hour + 1) * HOUR), end
        )
        return list(map(replay.explained, alerts)), advice

    def _store(self) -> None:
        self._stored.add(Sampled.joined(self._waiting).thinned())
        self._waiting, self._rows = [], 0
