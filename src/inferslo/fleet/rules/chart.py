"""The rules in pieces, which the Helm chart's `_rules.tpl` repeats and fills in at each __WORD__.

A chart cannot run Python, so it is left only what depends on the objectives' windows. Targets, thresholds
and policies follow the running agents.
"""

from typing import Any, get_args

from inferslo.catalogue.objectives import POLICY
from inferslo.exporters import recorded
from inferslo.fleet.rules import budgets, refused, spend, stopped
from inferslo.fleet.rules.agents import presence_rules, relay_rules
from inferslo.fleet.rules.build import USUAL_WINDOWS, judging_rules, remaining_rules
from inferslo.fleet.rules.burn import tier_rules
from inferslo.fleet.rules.counting import step_rules, while_agents_are_away, window_rules
from inferslo.fleet.rules.scope import Scope
from inferslo.records import FLAGS, LABELS
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Calendar, Window
from inferslo.units import format_window

_EVERY_SHAPE = (
    Objective(name="auto", kind="availability", target=0.999, group_by=LABELS + FLAGS),
    Objective(name="workbook", kind="availability", target=0.999, alerts="workbook"),
)
_ANY_TIER = {
    "policy": "custom",
    "tier": "__TIER__",
    "severity": "__SEVERITY__",
    "window": "__WINDOW__",
    "short": "__SHORT__",
}


def recipe() -> dict[str, Any]:
    scope = Scope("__SERVICE__", (("namespace", "=", "__NAMESPACE__"),))
    settings = f"max {scope.by(*POLICY.labels)} ({scope.scraped(POLICY)})"
    return {
        "windows": list(map(format_window, USUAL_WINDOWS)),
        "first": [while_agents_are_away(scope, recorded.POLICY, settings), *step_rules(scope)],
        "each_window": list(window_rules(scope, "__WINDOW__", "__RANGE__")),
        "each_tier": list(tier_rules(scope, _ANY_TIER, "__SECONDS__")),
        "last": list(judging_rules(scope, _EVERY_SHAPE)),
        "each_budget": list(budgets.rolling_rules(scope, "__WINDOW__", "__RANGE__", "__SECONDS__")),
        "calendar": {
            name: list(budgets.window_budget_rules(scope, Window.of_calendar(name)))
            for name in get_args(Calendar)
        },
        "budget_last": remaining_rules(scope),
        "traffic": [*stopped.minute_rules(scope), *stopped.history_rules(scope)],
        "traffic_stopped": list(stopped.alert_rules(scope, "__SEVERITY__", "__MINUTES__")),
        "requests_refused": list(refused.alert_rules(scope, "__SEVERITY__")),
        "agents": [
            *presence_rules(scope, "__GONE_SEVERITY__"),
            *spend.total_rules(scope),
            *relay_rules(scope),
        ],
    }
