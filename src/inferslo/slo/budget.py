"""Error budgets: how much is left, and how long it will last."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from inferslo.slo.blind_spots import Unseen
from inferslo.slo.counts import Tally
from inferslo.slo.objective import Objective
from inferslo.units import MINUTE

State = Literal["met", "missed", "no_data", "unmeasurable"]

_MAY_BE_SLOW = ("latency", "slow_requests")
"""Every request has a latency, so one that was not logged may be over the limit. Only streams have a TTFT."""


def burn_rate(objective: Objective, tally: Tally) -> float | None:
    """Return how many times faster than allowed these requests spent the budget."""
    return float(tally.bad / (objective.allowance * tally.total)) if tally.total else None


class Budget(Struct, frozen=True):
    """One objective, or one of its groups, over its window."""

    objective: Objective
    tally: Tally
    excluded: Tally
    """What maintenance took out of `tally`."""
    recent: Tally
    """The pace that the forecast assumes: what was judged in the last `recent_seconds`."""
    recent_seconds: float
    window_is_full: bool
    """Whether counting began before the window did, so that old requests are leaving a rolling one."""
    unseen: Sequence[Unseen] = ()
    """The requests that a blind spot kept out of `tally`, or puts in doubt."""

    @property
    def remaining(self) -> float | None:
        """The share left: negative once overspent, None without requests or if a miss may be hidden."""
        allowed = self.objective.allowance * self.tally.total
        doubtful = sum(one.requests for one in self.unseen if one.judged)
        slow = sum(one.requests for one in self.unseen if one.spot.hides in _MAY_BE_SLOW)
        could_miss = self.tally.bad + slow > allowed + self.objective.allowance * slow
        if not allowed or (self.tally.bad <= allowed and (2 * doubtful > self.tally.total or could_miss)):
            return None
        return float(1 - self.tally.bad / allowed)

    @property
    def state(self) -> State:
        if self.remaining is None:
            return "unmeasurable" if self.unseen else "no_data"
        return "met" if self.remaining >= 0 else "missed"

    def seconds_left(self, now: float) -> float | None:
        """Return when the recent pace would empty the budget: 0 if it is empty, None if it would last."""
        if self.remaining is None:
            return None
        if self.remaining <= 0:
            return 0.0
        spare = self._spare(self.tally)
        spent_per_second = -self._spare(self.recent) / self.recent_seconds
        if spent_per_second <= 0:
            return None
        window = self.objective.window
        period = window.period(now)
        if period is None and self.window_is_full:
            # Requests that leave the window take their unspent allowance with them.
            spent_per_second += spare / window.seconds
        seconds = spare / spent_per_second
        return seconds if seconds <= (period.stop * MINUTE - now if period else window.seconds) else None

    def _spare(self, tally: Tally) -> float:
        """Return how many more of these requests could have been bad."""
        return float(self.objective.allowance * tally.total - tally.bad)
