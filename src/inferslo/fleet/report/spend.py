"""How the fleet's spend budgets stand: what all its agents used, against the one limit that they share."""

import re
from collections.abc import Sequence
from datetime import datetime

from inferslo.catalogue import Spec
from inferslo.catalogue.spend import EXPECTED, LIMIT, PERIOD_END, UNCOUNTED, USED
from inferslo.cost.spend.budget import SpendBudget
from inferslo.cost.spend.standing import Standing
from inferslo.exporters.promql import select
from inferslo.fleet.report.client import Point
from inferslo.fleet.report.growth import Fleet
from inferslo.records import FLAGS, LABELS
from inferslo.reports.spend import SpendResult, standing_fields
from inferslo.units import DAY, rfc3339

_PERIODS = {"day": 2 * DAY, "week": 8 * DAY, "month": 32 * DAY, "quarter": 93 * DAY}
"""The longest that each can be."""
_NEXT_LABEL = re.compile(f",(?=(?:{'|'.join((*LABELS, *FLAGS))})=)")


def spend_of(fleet: Fleet, configured: Sequence[SpendBudget], at: float) -> list[SpendResult]:
    """Report on the agents' budgets, in the periods that hold `at`. A configured limit replaces theirs."""
    own = {budget.name: budget for budget in configured}
    periods = select(PERIOD_END.name, *fleet.scope)
    ends = fleet.server.query(f"max by (budget, unit, period) (last_over_time({periods}[93d]))", at)
    found = {
        end.labels["budget"]: _result(fleet, end, own.get(end.labels["budget"]), at)
        for end in ends
        if _start(end) <= at < end.value
    }
    for budget in configured:
        found.setdefault(budget.name, _uncounted(budget))
    return sorted(found.values(), key=lambda result: result.name)


def _result(fleet: Fleet, end: Point, own: SpendBudget | None, at: float) -> SpendResult:
    name, start = end.labels["budget"], _start(end)
    so_far = f"{max(1, int(at - start))}s"

    def by_group(expression: str) -> dict[str, float]:
        points = fleet.server.query(f"sum by (group, exported_group) ({expression})", at)
        totals = dict.fromkeys(map(_group, points), 0.0)
        for point in points:
            totals[_group(point)] += point.value
        return totals

    def series(spec: Spec, **labels: str) -> str:
        return select(spec.name, *fleet.scope, budget=name, **labels)

    # A state that moved to another pod counts once, and one whose pod is gone still counts.
    used = f"last_over_time({series(USED, period=end.labels['period'])}[{so_far}])"
    spent = by_group(f"max by (state_id, group, exported_group) ({used})")
    likely, uncounted = by_group(series(EXPECTED, estimate="likely")), by_group(series(UNCOUNTED))
    limits = (f"min(last_over_time({series(LIMIT)}[{reach}]))" for reach in ("1m", "1h", so_far))
    limit = own.limit if own else next(filter(None, (fleet.server.query(q, at) for q in limits)))[0].value
    standings = {
        tuple(_labels(group).items()): (
            Standing(limit, spent.get(group), likely.get(group), None, round(uncounted.get(group, 0))),
            None,
        )
        for group in sorted({*spent, *uncounted})
    }
    length = next(period for period, seconds in _PERIODS.items() if end.value - start <= seconds)
    return SpendResult(
        name=name,
        unit="usd" if end.labels["unit"] == "usd" else "tokens",
        limit=limit,
        period=own.period_name if own else length,
        period_start=rfc3339(start),
        period_end=rfc3339(end.value),
        match={label: list(values) for label, values in own.match} if own else {},
        forecast_days=None,
        **standing_fields(standings),
    )


def _uncounted(budget: SpendBudget) -> SpendResult:
    return SpendResult(
        name=budget.name,
        unit=budget.unit,
        limit=budget.limit,
        period=budget.period_name,
        period_start=None,
        period_end=None,
        match={label: list(values) for label, values in budget.match},
        **standing_fields({}),
    )


def _start(end: Point) -> float:
    return datetime.fromisoformat(end.labels["period"]).timestamp()


def _group(point: Point) -> str:
    """Return our `group` label. One set by a scrape configuration is told apart by having no `=`."""
    group = point.labels.get("exported_group") or point.labels.get("group", "")
    return group if "=" in group else ""


def _labels(group: str) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in _NEXT_LABEL.split(group) if pair)
