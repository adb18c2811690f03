"""When a burn alert starts and how long it holds, from windowed counts and nothing else."""

from typing import NamedTuple

import numpy as np

from inferslo.records import Labels, Mask
from inferslo.slo import policy
from inferslo.slo.alerts import AlertKey, Condition, Severity, group_text
from inferslo.slo.objective import Objective, Tier
from inferslo.slo.recovery import dropped, faded
from inferslo.slo.timeline import View
from inferslo.units import DAY, HOUR, MINUTE, format_count, format_window

SEVERITIES: tuple[Severity, ...] = ("page", "ticket")
"""Each suppresses the next."""

AUTO_WINDOWS = (4 * MINUTE, 10 * MINUTE, 20 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, DAY, 3 * DAY)
"""The windows that `auto` checks. Whatever the request rate, one of them is just long enough to judge."""

RECOVERY_WINDOWS: dict[Severity, tuple[int, int, int]] = {
    "page": (2 * HOUR, 6 * HOUR, DAY),
    "ticket": (DAY, 3 * DAY, 3 * DAY),
}
"""How long `auto` waits for a recovery that the traffic is too thin to prove: see `recovery.faded`."""

MIN_FRESH_BAD = 3
"""So many recent bad requests are an incident of their own, not a stray failure after an earlier one."""

MIN_RELATIVE_SHARE = 0.8
"""A window with less than this part of a longer one's bad share holds only the tail of an incident."""

WITHIN_ALLOWANCE = 0.9
"""An alert may always end at this part of the allowed bad share."""


class Verdict(NamedTuple):
    """An alert opens where `starts`, and then stays open while `holds`. Starting implies holding."""

    starts: Mask
    holds: Mask


class BurnRule:
    """The burn alerts of one objective."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._allowance = float(objective.allowance)
        self._auto = objective.alerts == "auto"
        thresholds = {tier: policy.threshold(objective, tier) for tier in policy.tiers(objective)}
        self._tiers = {
            severity: {tier: share for tier, share in thresholds.items() if tier.severity == severity}
            for severity in SEVERITIES
        }
        named = {window for tier in thresholds for window in (tier.long_seconds, tier.short_seconds)}
        self.reported_windows = sorted(named | {5 * MINUTE, HOUR})
        self.windows = sorted({MINUTE, *self.reported_windows, *(AUTO_WINDOWS if self._auto else ())})
        shorts = (tier.short_seconds for tier in self._tiers["page"])
        self.echo_seconds = (AUTO_WINDOWS[0] if self._auto else max(shorts, default=0)) + MINUTE
        """For how long after an incident its requests can still start a page."""

    def judge(self, view: View, severity: Severity, any_open: bool, catching_up: bool = False) -> Verdict:
        """Judge every case. Unless an alert is open or starts, `holds` is not worked out."""
        starts = np.zeros(view.cases, dtype=np.bool_)
        for tier, threshold in self._tiers[severity].items():
            fires = self._fires(view, tier, threshold)
            if catching_up:
                fires &= _confirms(view, MINUTE, tier.short_seconds, threshold, MIN_FRESH_BAD)
            starts |= fires
        if not any_open and not starts.any():
            return Verdict(starts, starts)
        if self._auto:
            over, waning = self._recovery(view, severity)
            return Verdict(starts & ~over & ~waning, ~over)
        holds = starts.copy()
        for tier, threshold in self._tiers[severity].items():
            holds |= self._fires(view, tier, threshold)
            if self.objective.alerts != "workbook":
                holds |= (view.total[tier.short_seconds] == 0) & (view.ratio[tier.long_seconds] > threshold)
        return Verdict(starts, holds)

    def _fires(self, view: View, tier: Tier, threshold: float) -> Mask:
        long, short = tier.long_seconds, tier.short_seconds
        fires = (view.ratio[long] > threshold) & (view.bad[long] >= tier.min_bad)
        if not fires.any():
            return fires
        fires &= view.ratio[short] > threshold
        if self._auto:
            fires &= view.bad[short] >= min(MIN_FRESH_BAD, tier.min_bad // 3)
            for window in AUTO_WINDOWS[: AUTO_WINDOWS.index(long)]:
                fires &= _confirms(view, window, long, threshold, tier.min_bad)
            if tier.severity == "ticket":
                # Its long window hardly notices that an outage has just ended.
                fires &= view.bad[HOUR] >= MIN_FRESH_BAD
                fires &= _confirms(view, 10 * MINUTE, 2 * HOUR, threshold, tier.min_bad)
        return fires

    def _recovery(self, view: View, severity: Severity) -> tuple[Mask, Mask]:
        """Return where the incident is over, and where the burn has dropped too far to start an alert."""
        shortest, longer, longest = RECOVERY_WINDOWS[severity]
        lowest = min(self._tiers[severity].values())
        calm_share, page_calm_share = self._calm_share(severity, 2), self._calm_share("page", 2)
        over = faded(view, (shortest, longer, longest), calm_share)
        waning, calm = np.zeros_like(over), np.ones_like(over)
        for window in AUTO_WINDOWS[: AUTO_WINDOWS.index(longer) + 1]:
            calm &= view.ratio[window] <= calm_share
            quiet = view.bad[window] < MIN_FRESH_BAD
            if severity == "ticket" and window < shortest:
                # A ticket's threshold is so low that everyday failures after an outage could pass it.
                quiet |= view.ratio[window] <= page_calm_share
            if (calm | quiet).any():
                drop = dropped(view, AUTO_WINDOWS, window, lowest)
                over |= calm & drop
                waning |= quiet & drop
        calm &= view.ratio[longer] <= self._calm_share(severity, 3)
        return over | calm & (view.total[longer] >= 2), waning

    def _calm_share(self, severity: Severity, times_lower: int) -> float:
        """Return a bad share at which an alert may end. One within the allowance always may."""
        return max(min(self._tiers[severity].values()) / times_lower, WITHIN_ALLOWANCE * self._allowance)

    def condition(self, view: View, case: int, severity: Severity, group: Labels) -> Condition:
        """Describe an open alert by its quickest tier that is over the threshold, or else the nearest."""

        def nearness(tier: Tier) -> tuple[float, int]:
            long = tier.long_seconds
            excess = float(view.ratio[long][case]) / self._tiers[severity][tier]
            return min(excess, 1) * min(int(view.bad[long][case]) / max(tier.min_bad, 1), 1), -long

        objective = self.objective
        window = max(self._tiers[severity], key=nearness).long_seconds
        tally = view.tally(window, case)
        burn = float(view.ratio[window][case] / self._allowance)
        rate = f"{burn:.0f}" if burn >= 100 else f"{burn:.1f}".removesuffix(".0")
        subject = f"{objective.name} ({group_text(group)})" if group else objective.name
        state = f"is burning its {objective.window} budget {rate} times too fast"
        if burn < 1:
            state = "has not yet shown that it has recovered"
        elif rate == "1":
            state = f"is spending its {objective.window} budget with nothing to spare"
        were = "was" if tally.bad == 1 else "were"
        fault = {"availability": "failed", "latency": f"{were} slow", "goodput": f"failed or {were} slow"}
        requests = format_count(tally.total, "probe" if objective.synthetic else "request")
        return Condition(
            AlertKey("burn", severity, objective.name, group),
            f"{subject} {state}: {tally.bad:,} of {requests} {fault[objective.kind]} {in_the_last(window)}",
            {
                "bad": str(tally.bad),
                "total": str(tally.total),
                "burn_rate": rate,
                "window": format_window(window),
            },
        )


def _confirms(view: View, window: int, longer: int, threshold: float, plenty: int) -> Mask:
    """Return where `window` is burning too, and not merely through a stray failure after an incident."""
    keeps_up = view.ratio[window] >= MIN_RELATIVE_SHARE * view.ratio[longer]
    return np.asarray((view.ratio[window] > threshold) & (keeps_up | (view.bad[window] >= plenty)))


def in_the_last(seconds: int) -> str:
    """Spell a window for a summary: `in the last hour`, `in the last 10 minutes`."""
    for noun, size in (("day", DAY), ("hour", HOUR), ("minute", MINUTE)):
        if seconds % size == 0:
            return f"in the last {noun if seconds == size else format_count(seconds // size, noun)}"
    return f"in the last {format_window(seconds)}"
