"""Reads a report out of a ledger, whether the agent's or one filled from files."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from inferslo.advice.advice import Advice
from inferslo.ledger import families
from inferslo.ledger.blind_spots import unseen
from inferslo.ledger.breakdowns import Detail
from inferslo.ledger.budgets import DATED, UNDATED, readable_span, standing, standing_over
from inferslo.ledger.probes import probe_share
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.reports import model
from inferslo.reports.cost import cost_of, usd_over
from inferslo.reports.deployments import deployments_of
from inferslo.reports.figures import (
    blind_spot_of,
    by_name,
    objective_of,
    result_fields,
    routes_of,
    traffic_of,
)
from inferslo.reports.history.alert_groups import LOOKBACK_SECONDS, AlertGroup, group_alerts
from inferslo.reports.history.charts import burn_down, detail_of, steps_of
from inferslo.reports.history.completeness import (
    as_gap,
    folded_requests,
    lines_read,
    share_covered,
    silences,
)
from inferslo.reports.history.degraded import degraded_of
from inferslo.reports.history.incidents import Explainer, as_recorded, during, incident_of
from inferslo.reports.history.unwatched import Replays, Unwatched
from inferslo.reports.spend import spend_of
from inferslo.reports.telemetry import telemetry_of
from inferslo.reports.time_arguments import TimeArguments
from inferslo.reports.time_range import TimeRange
from inferslo.slo.alerts import Alert
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE, rfc3339

Exact = Mapping[str, list[float]]


class Past(Struct, frozen=True):
    """What a report uses besides the ledger's sums."""

    alerts: Sequence[Alert]
    explain: Explainer
    advice: Sequence[Advice] | None = None
    source_gaps: int | None = None
    last_minute: int | None = None
    """Where a log ends. An agent's silence up to now is worth showing."""
    exact: Exact = {}
    exact_before: Exact = {}


def ledger_report(ledger: Ledger, profile: Profile, at: float) -> model.Report:
    """Report with totals over the longest window."""
    return asked_report(ledger, profile, at, TimeArguments())


def asked_report(
    ledger: Ledger, profile: Profile, now: float, asked: TimeArguments, replays: Replays | None = None
) -> model.Report:
    """Report on an agent's ledger. Raises UsageError if what was asked for cannot be read."""
    times = TimeRange.asked(asked, profile.objectives, now, profile.timezone)
    assert times.period is not None and times.previous is not None
    start, stop = (minute * MINUTE for minute in times.period.span)
    # An alert that fired after the period may be about an incident within it.
    fired_by = min(stop + LOOKBACK_SECONDS["ticket"], times.now)
    alerts = ledger.alerts.between(times.previous.span.start * MINUTE, fired_by)
    unwatched, replays = Unwatched.read(ledger), replays or Replays()
    # One minute longer, so that an alert still firing at the end counts as open.
    replayed = Span(times.previous.span.start, minute_of(fired_by) + 2)
    for objective in profile.objectives:
        alerts += replays.alerts(ledger, objective, unwatched.backlogs, replayed)
    alerts += [outage.alert() for outage in unwatched.outages if outage.started_at <= fired_by]
    advice = ledger.advice.between(start, stop)
    source_gaps = unwatched.source_gaps_in(times.period.span)
    return build(ledger, profile, times, Past(alerts, as_recorded(advice), advice, source_gaps))


def build(ledger: Ledger, profile: Profile, times: TimeRange, past: Past) -> model.Report:
    stated = times.period.span if times.period else Span(DATED.start, DATED.start)
    period = readable_span(ledger, stated)
    span = times.totals or period
    born = ledger.sums.first_minute(families.OUTCOMES, DATED)
    stop = stated.stop if past.last_minute is None else min(stated.stop, past.last_minute + 1)
    observed = Span(stop if born is None else max(stated.start, born), stop)
    detail = detail_of(ledger, span, observed)
    traffic = traffic_of(ledger, span, detail, past.exact)
    routes = routes_of(ledger, detail.by_scope) if traffic["requests"] else []
    standings = [
        standing_over(ledger, objective, period) if times.chosen else standing(ledger, objective, times.at)
        for objective in profile.objectives
    ]
    incidents = group_alerts(ledger, profile.objectives, past.alerts, times.now)
    rejected = by_name(ledger, families.LINES, [span]).get("rejected")
    degraded = by_name(ledger, families.AMOUNTS, [span]).get("degraded")
    first = ledger.sums.first_minute(families.OUTCOMES, period)
    report = model.Report(
        **traffic,
        service=profile.service,
        at=None if times.at is None else rfc3339(times.at),
        first_request_at=None if first is None else rfc3339(first * MINUTE),
        rejected_lines=rejected.requests if rejected else 0,
        degraded_requests=degraded.requests if degraded else 0,
        probes_among_requests=probed.probes if (probed := probe_share(ledger, span)) else 0,
        cost=cost_of(ledger, profile, span),
        spend=spend_of(ledger, profile, times.last_instant),
        objectives=[objective_of(ledger, profile, stands, times) for stands in standings],
        routes=routes,
        deployments=deployments_of(ledger, span),
        telemetry=telemetry_of(ledger.samples.over(span)),
        period=times.shown(),
    )
    gaps = silences(ledger, profile, observed) if times.period else []
    report.completeness = _completeness(ledger, gaps, report, span, stated, observed, detail)
    report.completeness.source_gaps = past.source_gaps
    if times.period:
        report.steps = steps_of(ledger, profile, observed, detail.by_minute)
        for result, stands in zip(report.objectives, standings, strict=True):
            since = profile.counted_since.get(stands.objective.definition)
            result.window_covered = share_covered(stands.span or period, observed, gaps, since)
            result.burn_down = burn_down(ledger, stands, stop, profile.timezone)
        report.incidents = [
            incident_of(ledger, incident, standings, period, past.explain)
            for incident in during(incidents, period)
        ]
        report.degraded = degraded_of(ledger, period, past.advice)
        report.previous = _previous(ledger, profile, times, incidents, past.exact_before)
    return report


def _completeness(
    ledger: Ledger,
    gaps: Sequence[Span],
    report: model.Report,
    span: Span,
    period: Span,
    observed: Span,
    detail: Detail,
) -> model.Completeness:
    undated = by_name(ledger, families.OUTCOMES, [UNDATED]) if span.start == UNDATED.start else {}
    more = sum(route.requests for route in report.routes) > report.requests
    return model.Completeness(
        lines_read=lines_read(report.requests, report.rejected_lines),
        period_covered=share_covered(period, observed, gaps) if report.period else None,
        covered=as_gap(observed) if report.period and observed.start < observed.stop else None,
        gaps=list(map(as_gap, gaps)),
        undated_requests=sum(sums.requests for sums in undated.values()),
        folded_requests=folded_requests(report.routes),
        breakdown=as_gap(detail.covers) if more else None,
        blind_spots=list(map(blind_spot_of, unseen(ledger, [span]))),
    )


def _previous(
    ledger: Ledger, profile: Profile, times: TimeRange, incidents: Sequence[AlertGroup], exact: Exact
) -> model.Previous | None:
    if times.previous is None:
        return None
    span = readable_span(ledger, times.previous.span)
    if (first := ledger.sums.first_minute(families.OUTCOMES, span)) is None:
        return None
    earlier = (
        standing_over(ledger, objective, readable_span(ledger, times.before(objective)))
        for objective in profile.objectives
    )
    return model.Previous(
        **traffic_of(ledger, span, detail_of(ledger, span, span), exact),
        period=times.shown_previous(),
        first_request_at=rfc3339(first * MINUTE),
        cost_usd=usd_over(ledger, profile, [span])[0],
        objectives=[
            model.EarlierObjective(**result_fields(stands.overall, None), name=stands.objective.name)
            for stands in earlier
        ],
        incidents=len(during(incidents, span)),
    )
