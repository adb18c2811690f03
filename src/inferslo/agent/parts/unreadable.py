"""Says so, and then alerts, when a source cannot be read."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence

from inferslo.agent.protocols import AlertSource, Ticker
from inferslo.collector.contract import SourceHealth
from inferslo.slo.alerts import AlertKey, Condition, Severity
from inferslo.units import MINUTE, printable

KIND = "source_unreadable"

_LASTING_SECONDS = MINUTE  # Rotation may create a log first, and set its owner a moment later.

log = logging.getLogger(__name__)


class Unreadable(Ticker, AlertSource):
    """It is as severe as the no-data alert, which stays quiet while any other source has requests."""

    def __init__(
        self, severity: Severity, health: Callable[[], Sequence[SourceHealth]], clock: Callable[[], float]
    ) -> None:
        """`health` is empty until the sources have been examined. `clock` is monotonic."""
        self._severity, self._health, self._clock = severity, health, clock
        self._since: dict[str, float] = {}

    def on_tick(self, now: float) -> None:
        for health in self._health():
            if health.problem and health.source not in self._since:
                self._since[health.source] = self._clock()
                log.error("%s", printable(health.problem))
            elif not health.problem and self._since.pop(health.source, None) is not None:
                log.info("%s can be read again", printable(health.source))

    def undecided(self) -> Collection[str]:
        return () if self._health() else (KIND,)

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        for health in self._health():
            if health.problem:
                key = AlertKey(KIND, self._severity, group=(("source", health.source),))
                lasted = self._clock() - self._since[health.source]
                if key in open_keys or lasted >= _LASTING_SECONDS:
                    yield Condition(key, f"requests may be going uncounted: {health.problem}")
