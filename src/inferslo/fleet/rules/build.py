"""Puts the rules in order, for one configuration."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from inferslo.catalogue.objectives import JUDGED, POLICY
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.exporters import recorded
from inferslo.exporters.metrics.budgets import policy_settings, tier_labels
from inferslo.fleet.rules import budgets, refused, sloth, spend, stopped
from inferslo.fleet.rules.agents import presence_rules, relay_rules
from inferslo.fleet.rules.burn import alert_rules, tier_rules
from inferslo.fleet.rules.counting import step_rules, sum_range, window_rules
from inferslo.fleet.rules.recovery import recovery_rules
from inferslo.fleet.rules.scope import Rule, Scope
from inferslo.records import Labels
from inferslo.slo import policy
from inferslo.slo.burn import AUTO_WINDOWS
from inferslo.slo.objective import Objective
from inferslo.slo.traffic.refused import RefusedRule
from inferslo.slo.traffic.stopped import StoppedRule, min_wait_minutes
from inferslo.units import MINUTE, format_window

INTERVAL_SECONDS = 30
USUAL_WINDOWS = tuple(sorted({*AUTO_WINDOWS, *sloth.WINDOWS}))

_OUR_LABELS = {
    *JUDGED.labels,
    *POLICY.labels,
    "part",
    "count",
    "delayed",
    "period",
    "times",
    "kind",
    "alertname",
    "budget",
    "unit",
    "trigger",
    "state_id",
}
_MAX_BUDGET_INTERVAL = 4 * MINUTE
"""Prometheus no longer shows a sample that is 5 minutes old."""


def rule_groups(
    config: Config,
    matchers: Sequence[tuple[str, str, str]] = (),
    interval_seconds: int = INTERVAL_SECONDS,
    *,
    agents_page: bool = False,
) -> list[dict[str, Any]]:
    """With `agents_page`, the only alert is the one that no agent can send: that it is gone."""
    for label, _, _ in matchers:
        if label in _OUR_LABELS or label.startswith(("__", "sloth_")):
            raise UsageError(f"--selector: the rules use {label} themselves; select by a label of the scrape")
    alerting, objectives = config.alerting, config.objectives
    if agents_page:
        objectives = tuple(replace(objective, alerts="off") for objective in objectives)
    served = alerting.external_url and f"{config.agent_url}/runbooks/{{kind}}"
    scope = Scope(
        config.service, tuple(matchers), alerting.labels, alerting.runbook_url or served, config.access.scheme
    )
    tiers = [tier for objective in objectives for tier in policy.tiers(objective)]
    windows = sorted({*USUAL_WINDOWS, *(w for t in tiers for w in (t.long_seconds, t.short_seconds))})
    burn = [
        *(
            scope.record(recorded.POLICY, f"vector({value!r})", **dict(labels))
            for objective in objectives
            for labels, value in policy_settings(config.service, objective)
        ),
        *step_rules(scope),
        *(rule for each in windows for rule in window_rules(scope, format_window(each), sum_range(each))),
        *judging_rules(scope, objectives),
    ]
    periods = {str(objective.window): objective.window for objective in objectives}
    budget = [rule for window in periods.values() for rule in budgets.window_budget_rules(scope, window)]
    all_gone = "page" if alerting.no_data.severity == "page" else "ticket"
    agents = [
        *presence_rules(scope, all_gone),
        *spend.total_rules(scope),
        *(() if agents_page else relay_rules(scope)),
    ]
    groups = {
        "burn": (interval_seconds, burn),
        "budgets": (min(4 * interval_seconds, _MAX_BUDGET_INTERVAL), [*budget, *remaining_rules(scope)]),
        "traffic": (MINUTE, [] if agents_page else list(_traffic_rules(scope, config))),
        "agents": (interval_seconds, agents),
    }
    owner = "-".join(scope.labels.values())
    return [
        {"name": f"inferslo-{owner}-{name}", "interval": format_window(seconds), "rules": rules}
        for name, (seconds, rules) in groups.items()
        if rules
    ]


def _traffic_rules(scope: Scope, config: Config) -> Iterator[Rule]:
    health = config.alerting.health()
    stops = StoppedRule.of(config.objectives, health, 0)
    refusals = RefusedRule.of(config.objectives, health)
    if stops or refusals:
        yield from stopped.minute_rules(scope)
        yield from stopped.history_rules(scope)
    if stops:
        yield from stopped.alert_rules(scope, stops.key.severity, min_wait_minutes(health))
    if refusals:
        yield from refused.alert_rules(scope, refusals.key.severity)


def judging_rules(scope: Scope, objectives: Iterable[Objective]) -> Iterator[Rule]:
    """Yield what follows from the windows' counts. Objectives with tiers of the same shape share rules."""
    shapes: dict[Labels, int] = {}
    group_labels: dict[str, None] = {}
    auto = False
    for objective in objectives:
        for number, tier in enumerate(policy.tiers(objective), 1):
            shapes[tier_labels(objective, number, tier)] = tier.long_seconds
        group_labels |= dict.fromkeys(objective.group_by)
        auto |= objective.alerts == "auto"
    yield from budgets.burn_rate_rules(scope)
    for labels, long_seconds in shapes.items():
        yield from tier_rules(scope, dict(labels), long_seconds)
    if auto:
        yield from recovery_rules(scope)
    if shapes:
        yield from alert_rules(scope, list(group_labels))
    yield from sloth.current_rules(scope)


def remaining_rules(scope: Scope) -> list[Rule]:
    return [*budgets.remaining_rules(scope), *sloth.remaining_rules(scope)]
