"""When the simulated service is overloaded, and how badly. Its traffic and its telemetry both follow this."""

from dataclasses import dataclass

from inferslo.units import HOUR, MINUTE

CALM_SECONDS = 2 * MINUTE
INCIDENT_SECONDS = 6 * MINUTE
REPEAT_SECONDS = 3 * HOUR
REQUESTS_PER_SECOND = 2.0
"""Twice as many arrive during an incident."""

_FIRST_WAIT_SECONDS, _LAST_WAIT_SECONDS = 2.5, 6.0


@dataclass(frozen=True, slots=True)
class Plot:
    opening: float

    def overloaded(self, now: float) -> bool:
        incidents, elapsed = self._place(now)
        return incidents >= 0 and elapsed < INCIDENT_SECONDS

    def overloaded_seconds(self, now: float) -> float:
        """Return how much of the time since the opening was overloaded."""
        incidents, elapsed = self._place(now)
        return incidents * INCIDENT_SECONDS + min(elapsed, INCIDENT_SECONDS) if incidents >= 0 else 0

    def requests_per_second(self, now: float) -> float:
        return REQUESTS_PER_SECOND * (2 if self.overloaded(now) else 1)

    def queue_wait_seconds(self, now: float) -> float:
        """Return the mean wait, which grows for as long as the overload lasts."""
        if not self.overloaded(now):
            return 0.02
        progress = self._place(now)[1] / INCIDENT_SECONDS
        return _FIRST_WAIT_SECONDS + progress * (_LAST_WAIT_SECONDS - _FIRST_WAIT_SECONDS)

    def _place(self, now: float) -> tuple[float, float]:
        """Return how many incidents came before the latest, and how long ago that began."""
        return divmod(now - self.opening - CALM_SECONDS, REPEAT_SECONDS)
