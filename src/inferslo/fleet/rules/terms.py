"""PromQL for the windowed counts that burn rules are built from.

The agent's equivalent is `timeline.View`.
"""

from dataclasses import dataclass

from inferslo.exporters import recorded
from inferslo.exporters.promql import one_of
from inferslo.fleet.rules.scope import Scope
from inferslo.units import format_window

CASE = "on (objective, group)"
"""Matches by objective and group. Each such case has alerts of its own."""
BY_CASE = "by (objective, group)"
EACH_WINDOW = "on (objective, group, window)"
PER_CASE = f"{CASE} group_left ()"
PER_OBJECTIVE = "on (objective) group_left ()"


@dataclass(frozen=True)
class Terms:
    """A window is seconds, or text such as `5m`. One without requests has no ratio, so it exceeds nothing."""

    scope: Scope

    def of(self, name: str, *windows: int | str, **equal: str) -> str:
        words = [each if isinstance(each, str) else format_window(each) for each in windows]
        if len(words) == 1:
            return self.scope.recorded(name, window=words[0], **equal)
        return self.scope.recorded(name, *([one_of("window", words)] if words else []), **equal)

    def bad(self, *windows: int | str) -> str:
        return self.of(recorded.BAD, *windows)

    def total(self, *windows: int | str) -> str:
        return self.of(recorded.JUDGED, *windows)

    def ratio(self, *windows: int | str) -> str:
        return f"({self.bad(*windows)} / ({self.total(*windows)} > 0))"

    def nonzero_ratio(self, *windows: int | str) -> str:
        """Enough for asking whether a ratio is high, and costs nothing for a healthy group."""
        return self.of(recorded.BAD_RATIO, *windows)

    def allowance(self) -> str:
        return f"max by (objective) ({self.of(recorded.POLICY, setting='allowance')})"
