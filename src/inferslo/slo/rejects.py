"""The alert on rejected log lines. In its windowed counts, `bad` is the rejected lines."""

import numpy as np

from inferslo.slo.alerts import AlertKey, Condition, Severity
from inferslo.slo.burn import Verdict, in_the_last
from inferslo.slo.health import HealthPolicy
from inferslo.slo.recovery import dropped, faded
from inferslo.slo.timeline import View
from inferslo.units import DAY, format_count, format_share, format_window

_MIN_AMONG_REQUESTS = 5
_MIN_ALONE = 3


class RejectRule:
    def __init__(self, health: HealthPolicy, severity: Severity) -> None:
        self.key = AlertKey("rejected_lines", severity)
        self._share = health.rejected_share
        window = health.rejected_window_seconds
        self.windows = [window, 6 * window, max(DAY, 12 * window)]
        """The longer two gather enough lines from a sparse log."""

    def judge(self, view: View, is_open: bool) -> Verdict:
        window, longer, longest = self.windows
        starts = view.ratio[window] > self._share
        if not is_open and not starts.any():
            return Verdict(starts, starts)
        enough = (view.bad[longest] >= _MIN_ALONE) & (view.bad[longest] == view.total[longest])
        over = faded(view, (longer, longest, longest), self._share / 2)
        calm = np.ones_like(over)
        for each in self.windows:
            starts = starts & ((view.ratio[each] > self._share) | enough)
            enough |= starts & (view.bad[each] >= _MIN_AMONG_REQUESTS)
            calm &= view.ratio[each] <= self._share / 2
            over |= calm & dropped(view, self.windows, each, self._share)
        starts &= enough
        return Verdict(starts, starts | ~(over | calm))

    def condition(self, view: View, case: int) -> Condition:
        window = next((each for each in self.windows if view.bad[each][case] >= _MIN_ALONE), self.windows[-1])
        lines = view.tally(window, case)
        share = format_share(float(view.ratio[window][case]), 1)
        return Condition(
            self.key,
            f"{lines.bad:,} of {format_count(lines.total, 'log line')} ({share}) could not be read "
            f"{in_the_last(window)}, so no budget counts them; `inferslo inspect` on the log says why",
            {"rejected": str(lines.bad), "total": str(lines.total), "window": format_window(window)},
        )
