"""Says so, and then alerts, when a source cannot be read."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Self

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.collector.contract import SourceHealth
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.units import MINUTE, printable

KIND = "source_unreadable"

_LASTING_SECONDS = MINUTE  # Rotation may create a log first, and set its owner a moment later.

log = logging.getLogger(__name__)


class Unreadable(Feature):
    """It is as severe as the no-data alert, which stays quiet while any other source has requests."""

    def __init__(self, engine: Engine, health: Callable[[], Sequence[SourceHealth]]) -> None:
        self._engine = engine
        self._health = health
        self._severity = engine.config.alerting.health().no_data_severity or "ticket"
        self._since: dict[str, float] = {}

    def inherit(self, previous: Self) -> None:
        self._since = previous._since

    def on_tick(self, now: float) -> None:
        for health in self._health():
            if health.problem and health.source not in self._since:
                self._since[health.source] = self._engine.clock.unstepped()
                log.error("%s", printable(health.problem))
            elif not health.problem and self._since.pop(health.source, None) is not None:
                log.info("%s can be read again", printable(health.source))

    def undecided(self) -> Collection[str]:
        unexamined = self._engine.config.sources and not self._health()
        return (KIND,) if unexamined else ()

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        for health in self._health():
            if health.problem:
                key = AlertKey(KIND, self._severity, group=(("source", health.source),))
                lasted = self._engine.clock.unstepped() - self._since[health.source]
                if key in open_keys or lasted >= _LASTING_SECONDS:
                    yield Condition(key, f"requests may be going uncounted: {health.problem}")
