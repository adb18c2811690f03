"""Where the rules cannot do what the agent does, for this configuration."""

from collections.abc import Iterator

from inferslo.config.schema import Config
from inferslo.slo import policy
from inferslo.units import DAY

_USUAL_RETENTION_SECONDS = 15 * DAY


def warnings(config: Config) -> Iterator[str]:
    routed = any(notifier.routed for notifier in config.notifiers)
    senders = {"alerting.alertmanager": bool(config.alerting.alertmanager), "notifiers": routed}
    if keys := [f"`{key}`" for key, value in senders.items() if value]:
        yield (
            f"the agents send alerts themselves, through {' and '.join(keys)}, so with these rules one "
            "incident would page twice. Stop the agents sending, since the rules relay their other "
            "alerts; or leave the paging to them with --alerts-from agent."
        )
    for objective in config.objectives:
        yield from policy.warnings(objective)


def notices(config: Config) -> Iterator[str]:
    objectives = config.objectives
    history = (
        "the fleet's budgets start when the rules are loaded, count a request when it is scraped, "
        "and carry on across a change to what counts as good"
    )
    longest = max((objective.window.seconds for objective in objectives), default=0)
    if longest > _USUAL_RETENTION_SECONDS:
        history += f"; keep at least {longest // DAY + 2}d in Prometheus, whose default retention is 15d"
    yield history
    if names := [objective.name for objective in objectives if objective.window.calendar]:
        yield (
            f"{', '.join(names)}: PromQL has no time zones, so the agents say where a calendar period ends; "
            "a request read after the end counts in the next period"
        )
    if names := [objective.name for objective in objectives if objective.maintenance]:
        yield (
            f"{', '.join(names)}: the agents leave maintenance out as they count, "
            "so an entry added after the fact does not change the fleet's budget"
        )
    if budgets := config.spend_budgets:
        yield (
            f"{', '.join(budget.name for budget in budgets)}: PromQL has no time zones and cannot repeat a "
            "week, so the agents supply each spend budget's period, limit and forecast; a pod that has lost "
            "its state forecasts low until it has seen a week"
        )
    if names := [budget.name for budget in budgets if budget.hardware]:
        yield (
            f"{', '.join(names)}: every agent adds the hours of `cost.hardware`, "
            "so describe one replica's machines there, not the fleet's"
        )
    if not (config.alerting.runbook_url or config.alerting.external_url):
        yield (
            "runbook links lead to an agent, at the address that Prometheus scrapes; "
            "if people cannot reach that, set `alerting.external_url` or `alerting.runbook_url`"
        )
