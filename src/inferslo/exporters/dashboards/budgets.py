"""PromQL for budgets and burn rates, from the fleet rules where they know more and else from the agents."""

from inferslo.catalogue import Spec
from inferslo.catalogue import objectives as names
from inferslo.catalogue.self_health import INFO
from inferslo.exporters import recorded
from inferslo.exporters.dashboards.queries import AGENTS, SERVICE, most, rate, series, total
from inferslo.exporters.promql import relabel, select

OBJECTIVE = "slo_service, objective"
ON_TIME = 'late="false"'
TARGET = f"({most(series(names.TARGET), OBJECTIVE)} or {most(select(recorded.TARGET, SERVICE), OBJECTIVE)})"

_GROUP = f"{OBJECTIVE}, group"
_PER_OBJECTIVE = f"on ({OBJECTIVE}) group_left ()"
_ALLOWANCE = f"(1 - {TARGET})"
_WHOLE = "all"
_LAG = 0.99
"""The rules add up every few minutes, so they trail agents that have lost nothing by a little."""


def named_groups(expression: str) -> str:
    """Put our group in `group`, or `all`. A scrape configuration may set that label too, but without `=`."""
    ours = f'label_replace({expression}, "group", "$1", "exported_group", "(.+)")'
    return f'label_replace({ours}, "group", "{_WHOLE}", "group", "[^=]*")'


class Budgets:
    """Each whole objective, and with `groups` each of its groups too."""

    def __init__(self, *, groups: bool = False) -> None:
        self._groups = groups
        self.judged = self._count(names.WINDOW_JUDGED, recorded.BUDGET_JUDGED)
        self.bad = self._count(names.WINDOW_BAD, recorded.BUDGET_BAD)
        self.target = f"0 * {self.judged} + {_PER_OBJECTIVE} {TARGET}"
        self.good_share = f"1 - {self.bad} / ({self.judged} > 0)"
        self.remaining = f"1 - {self.bad} / ({self.judged} > 0) / {_PER_OBJECTIVE} {_ALLOWANCE}"

    def bad_share(self, over: str) -> str:
        return f"{self._rate(names.BAD, over)} / ({self._rate(names.JUDGED, over)} > 0)"

    def burn_rate(self, over: str) -> str:
        return f"{self.bad_share(over)} / {_PER_OBJECTIVE} {_ALLOWANCE}"

    def seconds_left(self, over: str) -> str:
        """Return the time until the budget is spent. It is absent unless the recent burn rate is above 1."""
        spare = f"{self.judged} * {_PER_OBJECTIVE} {_ALLOWANCE} - {self.bad}"
        earned = f"{self._rate(names.JUDGED, over)} * {_PER_OBJECTIVE} {_ALLOWANCE}"
        return f"clamp_min({spare}, 0) / ({self._rate(names.BAD, over)} - {earned} > 0)"

    def _count(self, spec: Spec, rule: str) -> str:
        """The rules remember replaced pods, but begin when they are loaded, and cannot leave an agent out."""
        left_out = f"({select(INFO.name, SERVICE)} unless {AGENTS})"
        younger = f"{self._fleet(recorded.BUDGET_JUDGED)} < {_LAG} * {self._agents(names.WINDOW_JUDGED)}"
        trusted = f"{self._fleet(rule)} unless on (slo_service) {left_out} unless {younger}"
        return f"(({trusted}) or {self._agents(spec)})"

    def _agents(self, spec: Spec) -> str:
        if self._groups:
            return total(named_groups(series(spec)), _GROUP)
        return total(series(spec, 'group!~".*=.*"', 'exported_group=""'), OBJECTIVE)

    def _fleet(self, rule: str) -> str:
        if self._groups:
            return total(named_groups(select(rule, SERVICE)), _GROUP)
        return total(select(rule, SERVICE, group=""), OBJECTIVE)

    def _rate(self, spec: Spec, over: str) -> str:
        """Unlike the gauges, the counters of a grouped objective have no series for the whole."""
        each = rate(spec, ON_TIME, over=over)
        whole = total(each, OBJECTIVE)
        if self._groups:
            return f"({relabel(whole, 'group', _WHOLE)} or {total(named_groups(each), _GROUP)})"
        return whole
