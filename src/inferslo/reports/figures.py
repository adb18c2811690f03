"""A report's totals, routes and objectives. The fleet's report shares the fields."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import asdict

from inferslo.ledger import families
from inferslo.ledger.breakdowns import Detail
from inferslo.ledger.budgets import UNDATED, Standing
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Sum
from inferslo.records import MEASURES, Outcome
from inferslo.reports import model
from inferslo.reports.time_range import TimeRange
from inferslo.slo.blind_spots import Unseen, reason_of
from inferslo.slo.breakdown import CHARTED, Breakdown, Cells
from inferslo.slo.budget import Budget
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span
from inferslo.units import MINUTE, rfc3339


def traffic_of(
    ledger: Ledger, span: Span, detail: Detail, exact: Mapping[str, list[float]]
) -> dict[str, Any]:
    outcomes, amounts = (by_name(ledger, family, [span]) for family in (families.OUTCOMES, families.AMOUNTS))
    overall = detail.by_scope.overall()
    charted = detail.by_minute.overall() if detail.to_the_minute else overall

    def percentiles(measure: str) -> list[float] | None:
        if Outcome.OK.word not in outcomes:
            return None
        return exact.get(measure) or (charted if measure in CHARTED else overall).percentiles(measure)

    return traffic_fields(
        {o: outcomes[o.word].requests if o.word in outcomes else 0 for o in Outcome},
        lambda name: amounts[name].value if name in amounts else None,
        percentiles,
    )


def traffic_fields(
    outcomes: Mapping[Outcome, int],
    amount: Callable[[str], float | None],
    percentiles: Callable[[str], list[float] | None],
) -> dict[str, Any]:
    tokens = (amount(name) for name in ("input_tokens", "output_tokens", "cached_input_tokens"))
    return {
        "requests": sum(outcomes.values()),
        "outcomes": {outcome.word: count for outcome, count in outcomes.items()},
        "tokens": model.Tokens(*(None if count is None else round(count) for count in tokens)),
        **{f"{measure}_seconds": model.Percentiles(*percentiles(measure) or ()) for measure in MEASURES},
    }


def routes_of(ledger: Ledger, breakdown: Breakdown) -> list[model.Route]:
    known = ledger.series.find(families.SCOPES)

    def route(scope: int, cells: Cells) -> model.Route:
        assert known is not None
        labels = {name: value or None for name, value in known.labels[scope]}
        traffic = traffic_fields(cells.outcomes(), cells.sum, cells.percentiles)
        return model.Route(**traffic, route=labels["route"], model=labels["model"])

    breakdown = breakdown.renumbered(ledger.series.merged(families.SCOPES))
    routes = [route(scope, cells) for scope, cells in breakdown.scopes()]
    return sorted(routes, key=lambda one: (-one.requests, one.route or "", one.model or ""))


def objective_of(
    ledger: Ledger, profile: Profile, stands: Standing, frame: TimeRange
) -> model.ObjectiveResult:
    objective, span, at = stands.objective, stands.span, None if frame.chosen else frame.at
    spans = [*([UNDATED] if stands.with_undated else []), *([span] if span else [])]
    unmeasured = by_name(ledger, families.unmeasured(objective), spans)
    since = profile.counted_since.get(objective.definition)
    return model.ObjectiveResult(
        **result_fields(stands.overall, at),
        **definition_fields(objective),
        window=str(objective.window) if span and not frame.chosen else None,
        window_start=_instant(span.start if span else None),
        first_request_at=_instant(stands.first_minute),
        counted_since=rfc3339(int(since)) if since and span and since > span.start * MINUTE else None,
        unmeasured={measure: sums.requests for measure, sums in unmeasured.items()},
        groups=[
            model.GroupResult(**result_fields(b, at), group=dict(group)) for group, b in stands.groups.items()
        ],
    )


def definition_fields(objective: Objective) -> dict[str, Any]:
    return {
        "name": objective.name,
        "kind": objective.kind,
        "target": objective.target,
        "promise": objective.promise,
        "match": {label: list(values) for label, values in objective.match},
        "limits_seconds": {limit.measure: limit.seconds for limit in objective.limits if not limit.grows},
    }


def result_fields(budget: Budget, at: float | None) -> dict[str, Any]:
    tally = budget.tally
    return {
        "state": budget.state,
        "good": tally.good,
        "total": tally.total,
        "attainment": tally.good / tally.total if budget.remaining is not None else None,
        "budget_remaining": budget.remaining,
        "exhausted_in_seconds": None if at is None else budget.seconds_left(at),
        "excluded": model.Excluded(budget.excluded.good, budget.excluded.total),
        "blind_requests": sum(one.requests for one in budget.unseen if not one.judged),
        "reason": reason_of(budget.unseen),
    }


def blind_spot_of(unseen: Unseen) -> model.BlindSpot:
    return model.BlindSpot(source=unseen.source, requests=unseen.requests, **asdict(unseen.spot))


def by_name(ledger: Ledger, family: str, spans: list[Span]) -> dict[str, Sum]:
    """Read a family whose series have one label each, by that label's value."""
    return {key[0][1]: sums for key, sums in ledger.sums.over(family, spans).items()}


def _instant(minute: int | None) -> str | None:
    return None if minute is None else rfc3339(minute * MINUTE)
