"""Says so when requests keep arriving too late for a burn alert to see them."""

from collections.abc import Callable, Collection, Iterator

from inferslo.agent.protocols import AlertSource, RequestListener
from inferslo.ledger.recorder import Entry
from inferslo.slo.alerts import AlertKey, Condition, Severity
from inferslo.units import HOUR, MINUTE, format_duration

KIND = "late_lines"

_LATE_SECONDS = 4 * MINUTE  # The shortest window that must burn for a page to start.
_LASTING_SECONDS = 3 * MINUTE  # A backlog is late too, but is over sooner.


class Lateness(RequestListener, AlertSource):
    def __init__(
        self, severity: Severity | None, aligned: Callable[[float, float], float], clock: Callable[[], float]
    ) -> None:
        """`aligned` gives a request's time by the agent's clock. `clock` is monotonic."""
        self._severity, self._aligned, self._clock = severity, aligned, clock
        self._started_at = self._clock()
        self._late_since: float | None = None
        self._heard_at: float | None = None
        self._lag_seconds = 0.0

    def on_entry(self, entry: Entry, now: float) -> None:
        if not entry.batch.synthetic:
            self._lag_seconds = now - self._aligned(float(entry.batch.ts.max()), now)
            heard_at = self._clock()
            unbroken = self._heard_at is not None and heard_at - self._heard_at < HOUR
            began = self._late_since if unbroken and self._late_since is not None else heard_at
            self._late_since = began if self._lag_seconds > _LATE_SECONDS else None
            self._heard_at = heard_at

    def undecided(self) -> Collection[str]:
        just_started = self._clock() - self._started_at < _LASTING_SECONDS
        return (KIND,) if self._heard_at is None and just_started else ()

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if self._severity is None or self._late_since is None or self._heard_at is None:
            return
        key = AlertKey(KIND, self._severity)
        lasting = key in open_keys or self._heard_at - self._late_since >= _LASTING_SECONDS
        if lasting and self._clock() - self._heard_at < HOUR:
            lag = format_duration(self._lag_seconds)
            yield Condition(key, f"requests are read {lag} after they end, too late for any burn to page")
