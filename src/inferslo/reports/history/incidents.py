"""Incidents as a report lists them: when, why, and how much of the budget each took."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from inferslo.advice.advice import Advice
from inferslo.ledger import families
from inferslo.ledger.budgets import Standing, counted_tally, readable_span
from inferslo.ledger.store import Ledger
from inferslo.records import Outcome
from inferslo.reports import model
from inferslo.reports.history.alert_groups import UNRAISED, AlertGroup
from inferslo.slo.alerts import Alert
from inferslo.slo.counts import Tally
from inferslo.slo.objective import Objective
from inferslo.slo.traffic import refused, stopped
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE, format_count, rfc3339

Explainer = Callable[[AlertGroup], Mapping[str, str]]
"""Gives an incident's `cause` and `diagnosis`, if it can."""


def during(alert_groups: Iterable[AlertGroup], span: Span) -> list[AlertGroup]:
    return [one for one in alert_groups if one.start < span.stop * MINUTE and one.stop > span.start * MINUTE]


def as_recorded(advice: Sequence[Advice]) -> Explainer:
    """Explain by what the agent said at the time: in the alerts, or else in advice."""

    def explain(incident: AlertGroup) -> Mapping[str, str]:
        pages_first = sorted(incident.alerts, key=lambda alert: alert.key.severity != "page")
        said = [alert.details for alert in pages_first if "cause" in alert.details]
        if incident.alerts[0].key.kind == "burn":
            said += [
                {"cause": one.cause, "diagnosis": one.reason}
                for one in advice
                if incident.start <= one.started_at <= incident.stop
                and one.cause != "spend"
                and not one.forced
            ]
        return min(said, key=lambda details: details["cause"] == "unknown", default={})

    return explain


def incident_of(
    ledger: Ledger, incident: AlertGroup, standings: Sequence[Standing], period: Span, explain: Explainer
) -> model.Incident:
    """Count only the part that lies in the period."""
    first, groups = incident.alerts[0], incident.groups
    summary, bad, spent = first.summary, None, None
    stands = next((one for one in standings if one.objective.name == first.key.objective), None)
    if stands and first.key.kind == "burn":
        objective = stands.objective
        span = Span(minute_of(incident.start), -minute_of(-min(incident.stop, period.stop * MINUTE)))
        tally = counted_tally(ledger, objective, _overlap(span, period), groups)
        if tally.total:
            summary, bad = _summary(objective, tally), tally.bad
            summary += f", in {len(groups):,} groups" if len(groups) > 1 else ""
        budget = (
            stands.groups.get(first.key.group) if len(groups) == 1 and first.key.group else stands.overall
        )
        if stands.span and budget and budget.tally.total:
            in_window = counted_tally(ledger, objective, _overlap(span, stands.span), groups)
            allowed = objective.allowance * budget.tally.total
            spent = float(in_window.bad / allowed) if in_window.total else None
    elif first.key.kind == stopped.KIND:
        summary = (
            "No request was logged, at a time when the service should be busy. The silence is in no budget"
        )
    elif first.key.kind == refused.KIND:
        span = Span(minute_of(incident.start), -minute_of(-min(incident.stop, period.stop * MINUTE)))
        summary = _refusals(ledger, first, readable_span(ledger, _overlap(span, period)))
    details = explain(incident)
    raised = [alert for alert in incident.alerts if UNRAISED not in alert.details]
    return model.Incident(
        kind=first.key.kind,
        severity=incident.severity,
        objective=first.key.objective,
        group=(dict(first.key.group) or None) if len(groups) == 1 else None,
        started_at=rfc3339(min(incident.start, first.started_at)),
        alerted_at=rfc3339(raised[0].started_at) if raised else None,
        ended_at=None if math.isinf(incident.stop) else rfc3339(incident.stop),
        summary=summary,
        cause=details.get("cause"),
        diagnosis=details.get("diagnosis"),
        bad_requests=bad,
        budget_spent=spent,
    )


def _summary(objective: Objective, tally: Tally) -> str:
    slow = f"{'was' if tally.bad == 1 else 'were'} too slow"
    fault = {"availability": "failed", "latency": slow, "goodput": f"failed or {slow}"}[objective.kind]
    judged = format_count(tally.total, "probe" if objective.synthetic else "request")
    return f"{tally.bad:,} of {judged} {fault}"


def _refusals(ledger: Ledger, alert: Alert, span: Span) -> str:
    outcomes = {key[0][1]: sums.requests for key, sums in ledger.sums.over(families.OUTCOMES, [span]).items()}
    scope = "".join(
        f" for {name}={alert.details[name]}" for name in ("route", "model") if name in alert.details
    )
    return (
        f"Traffic{scope} that used to succeed was refused: {outcomes.get(Outcome.INVALID.word, 0):,} of the "
        f"service's {format_count(sum(outcomes.values()), 'request')} got a 4xx. "
        "The refusals are in no budget"
    )


def _overlap(one: Span, other: Span) -> Span:
    return Span(max(one.start, other.start), min(one.stop, other.stop))
