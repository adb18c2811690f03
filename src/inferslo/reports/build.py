"""Reads a report out of a ledger, whether the agent's or one filled from files."""

from collections.abc import Callable, Mapping
from typing import Any

from inferslo.ledger import families
from inferslo.ledger.budgets import UNDATED, Standing, readable_span, standing
from inferslo.ledger.probes import probe_share
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME, Sum
from inferslo.records import MEASURES, Outcome
from inferslo.reports import model
from inferslo.reports.cost import cost_of
from inferslo.reports.spend import spend_of
from inferslo.reports.telemetry import telemetry_of
from inferslo.slo.breakdown import Breakdown, Cells
from inferslo.slo.budget import Budget
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span, Window, minute_of
from inferslo.units import MINUTE, rfc3339


def ledger_report(ledger: Ledger, profile: Profile, at: float) -> model.Report:
    """Report with totals over the longest window."""
    windows = [objective.window for objective in profile.objectives] or [Window()]
    span = Span(min(window.span(at).start for window in windows), minute_of(at) + 1)
    return _report(ledger, profile, at, readable_span(ledger, span), {})


def files_report(
    ledger: Ledger, profile: Profile, at: float | None, exact: Mapping[str, list[float]]
) -> model.Report:
    """Report with totals over everything. `at` is None if no request has a time."""
    return _report(ledger, profile, at, ALL_TIME, exact)


def _report(
    ledger: Ledger, profile: Profile, at: float | None, span: Span, exact: Mapping[str, list[float]]
) -> model.Report:
    outcomes = _by_name(ledger, families.OUTCOMES, [span])
    amounts = _by_name(ledger, families.AMOUNTS, [span])
    breakdown = ledger.breakdowns.over(span)
    overall = breakdown.overall()
    traffic = traffic_fields(
        {o: outcomes[o.word].requests if o.word in outcomes else 0 for o in Outcome},
        lambda name: amounts[name].value if name in amounts else None,
        lambda measure: exact.get(measure) or overall.percentiles(measure),
    )
    rejected = ledger.sums.over(families.LINES, [span]).get(families.REJECTED)
    dated = Span(max(span.start, UNDATED.stop), span.stop)
    return model.Report(
        **traffic,
        service=profile.service,
        at=None if at is None else rfc3339(at),
        first_request_at=_instant(ledger.sums.first_minute(families.OUTCOMES, dated)),
        rejected_lines=rejected.requests if rejected else 0,
        degraded_requests=amounts["degraded"].requests if "degraded" in amounts else 0,
        probes_among_requests=probed.probes if (probed := probe_share(ledger, span)) else 0,
        cost=cost_of(ledger, profile, span),
        spend=spend_of(ledger, profile, at),
        objectives=[_objective(ledger, profile, standing(ledger, o, at), at) for o in profile.objectives],
        routes=_routes(ledger, breakdown),
        telemetry=telemetry_of(ledger.samples.over(span)),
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


def _routes(ledger: Ledger, breakdown: Breakdown) -> list[model.Route]:
    known = ledger.series.find(families.SCOPES)

    def route(scope: int, cells: Cells) -> model.Route:
        assert known is not None
        labels = {name: value or None for name, value in known.labels[scope]}
        traffic = traffic_fields(cells.outcomes(), cells.sum, cells.percentiles)
        return model.Route(**traffic, route=labels["route"], model=labels["model"])

    routes = [route(scope, cells) for scope, cells in breakdown.scopes()]
    return sorted(routes, key=lambda one: (-one.requests, one.route or "", one.model or ""))


def _objective(ledger: Ledger, profile: Profile, stands: Standing, at: float | None) -> model.ObjectiveResult:
    objective, span = stands.objective, stands.span
    unmeasured = _by_name(ledger, families.unmeasured(objective), [UNDATED, span] if span else [UNDATED])
    since = profile.counted_since.get(objective.definition)
    return model.ObjectiveResult(
        **result_fields(stands.overall, at),
        **definition_fields(objective),
        window=str(objective.window) if span else None,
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
    }


def result_fields(budget: Budget, at: float | None) -> dict[str, Any]:
    tally = budget.tally
    return {
        "state": budget.state,
        "good": tally.good,
        "total": tally.total,
        "attainment": tally.good / tally.total if tally.total else None,
        "budget_remaining": budget.remaining,
        "exhausted_in_seconds": None if at is None else budget.seconds_left(at),
        "excluded": model.Excluded(budget.excluded.good, budget.excluded.total),
    }


def _by_name(ledger: Ledger, family: str, spans: list[Span]) -> dict[str, Sum]:
    """Read a family whose series have one label each, by that label's value."""
    return {key[0][1]: sums for key, sums in ledger.sums.over(family, spans).items()}


def _instant(minute: int | None) -> str | None:
    return None if minute is None else rfc3339(minute * MINUTE)
