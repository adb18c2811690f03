"""Gauges for spend budgets."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from inferslo.catalogue import spend as names
from inferslo.cost.spend.budget import BURN, FORECAST, SpendBudget
from inferslo.cost.spend.runaway import STEPS
from inferslo.cost.spend.standing import standings
from inferslo.cost.spend.usage import Moments, Usage
from inferslo.exporters.metrics.exposition import family
from inferslo.records import Labels
from inferslo.slo.alerts import group_text
from inferslo.units import MINUTE, rfc3339


def spend_metrics(service: str, state_id: str, usage: Usage, moments: Moments) -> Iterator[Metric]:
    budget = moments.budget
    start, stop = (float(edge[0]) * MINUTE for edge in moments.period)
    whole: Labels = (("slo_service", service), ("budget", budget.name), ("unit", budget.unit))
    period = ("period", rfc3339(start))
    yield family(names.LIMIT, [(whole, budget.limit)])
    yield family(names.PERIOD_END, [((*whole, period), stop)])
    yield family(names.ALERT_LEVEL, (((*whole, *labels), level) for labels, level in _levels(budget)))

    keys = [(*whole, *([("group", group_text(group))] if group else ())) for group in usage.groups]
    each = list(zip(keys, standings(usage, moments), strict=True))
    yield family(names.USED, (((*key, period, ("state_id", state_id)), one.spent) for key, one in each))
    yield family(names.EXPECTED, (((*key, ("estimate", "likely")), one.likely) for key, one in each))
    yield family(names.EXPECTED, (((*key, ("estimate", "least")), one.least) for key, one in each))
    yield family(names.UNCOUNTED, ((key, one.uncounted_requests) for key, one in each))
    for step in STEPS if usage.first_minute is not None else ():
        windows = [(*key, ("window", f"{step}m")) for key in keys]
        for spec, amounts in (
            (names.RECENT, usage.between("amount", moments.minute - step, moments.minute)),
            (names.RECENT_REQUESTS, usage.between("counted", moments.minute - step, moments.minute)),
        ):
            yield family(spec, zip(windows, amounts[:, 0].tolist(), strict=True))


def _levels(budget: SpendBudget) -> Iterator[tuple[Labels, float]]:
    for trigger, severity, level in (
        *((each.trigger, each.severity, each.share * budget.limit) for each in budget.thresholds),
        (FORECAST, budget.forecast_severity, budget.limit),
        (BURN, budget.burn_severity, budget.burn_rate * budget.even_pace()),
    ):
        if severity:
            yield (("trigger", trigger), ("severity", severity)), level
