"""What an arm recorded, and whether the two arms meet the criteria."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.degrade.scenario import DROP, END, ONSET

WINDOW_SECONDS = 30
LEAST_REQUESTS = 60
"""A window with fewer reaches further back, since the p95 of a handful is only their slowest."""

Check = tuple[bool, str]


@dataclass(frozen=True)
class Arm:
    """Times are seconds from the first arrival's earliest moment."""

    requests: list[tuple[float, float, bool]]
    """When each ended, its latency and whether it succeeded, as the caller saw them, in order of time."""
    advice: list[tuple[float, list[dict[str, Any]]]]
    """What /v1/advice held, each time that its actions or parameters changed."""

    def p95(self, start: float, stop: float) -> float:
        """A refusal is quick but no reply, so a failure counts as the slowest request of the run."""
        ended, seconds, ok = np.array(self.requests).T
        seconds = np.where(ok > 0, seconds, seconds.max())
        return float(np.percentile(seconds[(ended > start) & (ended <= stop)], 95))

    def rolling_p95(self) -> list[tuple[float, float]]:
        ended = [each[0] for each in self.requests]
        points = []
        for moment in range(WINDOW_SECONDS, END + 1, 5):
            count = int(np.searchsorted(ended, moment, side="right"))
            reach = ended[count - LEAST_REQUESTS - 1] if count > LEAST_REQUESTS else 0
            points.append((float(moment), self.p95(min(moment - WINDOW_SECONDS, reach), moment)))
        return points

    def spells(self) -> list[tuple[float, float | None]]:
        """Return when some action began to be advised, and when none was any more."""
        found: list[tuple[float, float | None]] = []
        for moment, advice in self.advice:
            standing = bool(found) and found[-1][1] is None
            if advice and not standing:
                found.append((moment, None))
            elif standing and not advice:
                found[-1] = (found[-1][0], moment)
        return found


def checks(advised: Arm, plain: Arm, limit: float) -> list[Check]:
    worst = plain.p95(ONSET, DROP)
    missed = f"Without advice, p95 in the overload was {worst:.1f} s: {worst / limit:.1f} times the limit"
    return [(worst >= 3 * limit, f"{missed} (at least 3)"), *advised_checks(advised, limit)]


def advised_checks(arm: Arm, limit: float) -> list[Check]:
    points = arm.rolling_p95()
    last_over = max((moment for moment, p95 in points if p95 > limit), default=ONSET)
    back = next((moment for moment, _ in points if moment > last_over), None)
    if back is None or back >= DROP:
        return [
            (False, "With advice, p95 did not stay inside the limit from any moment of the overload"),
            _lifting(arm),
        ]
    highest = max(p95 for moment, p95 in points if moment >= back)
    recovery = (
        f"With advice, p95 was back inside the limit {back - ONSET:.0f} s after the overload began "
        f"(at most 180), and never above {highest:.1f} s from then on"
    )
    return [(back - ONSET <= 180, recovery), _estimate(arm, back), _lifting(arm)]


def _estimate(arm: Arm, back: float) -> Check:
    """Judge the estimate as first published with the parameters that were in force at the recovery."""
    earlier = [(moment, advice) for moment, advice in arm.advice if moment <= back and advice]
    estimates = [each["estimate"] for each in earlier[-1][1] if each["estimate"]] if earlier else []
    expected = next(
        (each["p95_after_seconds"] for each in reversed(estimates) if each["p95_after_seconds"]), None
    )
    if expected is None:
        return False, "The advice had no estimate"
    measured = arm.p95(back, DROP)
    error = expected / measured - 1
    return abs(error) <= 0.3, (
        f"The estimate at {earlier[-1][0] - ONSET:.0f} s was {expected:.2f} s, and p95 from the recovery "
        f"to the drop was {measured:.2f} s: {error:+.0%} (within 30%)"
    )


def _lifting(arm: Arm) -> Check:
    spells = arm.spells()
    if len(spells) != 1:
        return False, f"Advice was given {len(spells)} times (once)"
    ((began, lifted),) = spells
    if lifted is None:
        return False, "The advice never lifted"
    return began > ONSET and lifted > DROP, (
        f"Advice came {began - ONSET:.0f} s after the overload began, and lifted once, "
        f"{lifted - DROP:.0f} s after the load dropped"
    )
