"""How the spend budgets stand. The field names are JSON keys, and None is unknown."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from msgspec import Struct, structs

from inferslo.cost.spend.budget import SpendBudget
from inferslo.cost.spend.standing import Standing, exhausted_at, standings
from inferslo.cost.spend.usage import QUARTER, Moments
from inferslo.ledger.budgets import UNDATED
from inferslo.ledger.costs.spend import StoredUsage
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.records import Labels
from inferslo.slo.places import is_other
from inferslo.units import MINUTE, rfc3339


class Spent(Struct, kw_only=True):
    state: Literal["within", "at_risk", "exceeded", "no_data", "unmeasurable"]
    """`at_risk` if the forecast is over the limit. Only the group `other` is `unmeasurable`."""
    spent: float | None
    budget_remaining: float | None
    """A share of the limit, and negative beyond it."""
    forecast: float | None
    """For the end of the period."""
    exhausted_at: str | None
    """When the limit was reached, or is forecast to be."""
    uncounted_requests: int
    """Those without a price, or for a budget of tokens, without a count."""


class SpendGroup(Spent, kw_only=True):
    group: dict[str, str]


class SpendResult(Spent, kw_only=True):
    name: str
    unit: Literal["usd", "tokens"]
    limit: float
    """For each group, if there are groups."""
    period: str
    """Such as "month" or "day in Europe/Berlin"."""
    period_start: str | None
    period_end: str | None
    match: dict[str, list[str]]
    groups: list[SpendGroup]
    """With groups, `spent` and `forecast` above are their sums, and the rest is that of the worst one."""
    forecast_days: int | None = 0
    """How many whole days the forecast repeats. With 0 it is only the pace so far. None for a fleet."""
    counted_since: str | None = None
    """When it first counted a request, if that was after the period began."""


_WORST_FIRST = ("exceeded", "at_risk", "within", "unmeasurable", "no_data")


def spend_of(ledger: Ledger, profile: Profile, at: float | None) -> list[SpendResult]:
    """Report on the periods that hold `at`, which is None if no request has a time."""
    return [_result(ledger, budget, at) for budget in profile.spend]


def _result(ledger: Ledger, budget: SpendBudget, at: float | None) -> SpendResult:
    usage = StoredUsage(ledger, budget)
    moments = None if at is None else Moments.at(budget, at)
    dated = (
        standings(usage, moments)
        if moments
        else [Standing(budget.limit, None, None, None, 0, is_other(group)) for group in usage.groups]
    )
    groups = {}
    for row, group in enumerate(usage.groups):
        standing, reached = _with_undated(dated[row], usage, row), None
        if moments:
            step = QUARTER if moments.period[0][0] < ledger.minutes_kept_from else 1
            reached = exhausted_at(standing, moments, usage, row, step)
        groups[group] = standing, reached
    period = None if at is None else budget.period(at)
    first = usage.first_minute
    return SpendResult(
        name=budget.name,
        unit=budget.unit,
        limit=budget.limit,
        period=budget.period_name,
        period_start=period and rfc3339(period.start * MINUTE),
        period_end=period and rfc3339(period.stop * MINUTE),
        match={label: list(values) for label, values in budget.match},
        forecast_days=int(moments.days_seen(usage)[0]) if moments else 0,
        counted_since=rfc3339(first * MINUTE)
        if period and first and period.start < first < period.stop
        else None,
        **standing_fields(groups),
    )


def standing_fields(found: Mapping[Labels, tuple[Standing, float | None]]) -> dict[str, Any]:
    """Take each group's standing, and when it reaches the limit. Without `group_by` the group is `()`."""
    groups = [SpendGroup(group=dict(key), **structs.asdict(_spent(*pair))) for key, pair in found.items()]
    groups.sort(key=lambda each: (_WORST_FIRST.index(each.state), -(each.spent or 0)))
    listed = [each for each in groups if each.group and (each.spent or each.uncounted_requests)]
    return {"groups": listed, **structs.asdict(_together(groups))}


def _with_undated(standing: Standing, usage: StoredUsage, row: int) -> Standing:
    """A file's requests without a time belong to every period."""
    amount, counted, uncounted = (
        usage.over(each, UNDATED)[row] for each in ("amount", "counted", "uncounted")
    )
    spent = (standing.spent or 0) + float(amount) if counted else standing.spent
    return replace(standing, spent=spent, uncounted_requests=standing.uncounted_requests + int(uncounted))


def _spent(standing: Standing, reached: float | None) -> Spent:
    return Spent(
        state=standing.state,
        spent=_rounded(standing.spent),
        budget_remaining=_rounded(standing.remaining),
        forecast=_rounded(standing.forecast),
        exhausted_at=None if reached is None else rfc3339(int(reached)),
        uncounted_requests=standing.uncounted_requests,
    )


def _together(groups: list[SpendGroup]) -> Spent:
    """Add up the groups' standings."""

    def total(amounts: list[float | None]) -> float | None:
        known = [amount for amount in amounts if amount is not None]
        return _rounded(sum(known)) if known else None

    return Spent(
        state=groups[0].state if groups else "no_data",
        spent=total([each.spent for each in groups]),
        budget_remaining=min(
            (g.budget_remaining for g in groups if g.budget_remaining is not None), default=None
        ),
        forecast=total([each.forecast for each in groups]),
        exhausted_at=min((each.exhausted_at for each in groups if each.exhausted_at), default=None),
        uncounted_requests=sum(each.uncounted_requests for each in groups),
    )


def _rounded(amount: float | None) -> float | None:
    return None if amount is None else round(amount, 9) + 0.0
