"""The points of a report's charts."""

from itertools import pairwise

from inferslo.ledger import families
from inferslo.ledger.breakdown_parts import Timed
from inferslo.ledger.breakdowns import HOURS, Detail
from inferslo.ledger.budgets import UNDATED, Standing, counted_tally, readable_span
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import DAYS
from inferslo.reports import model
from inferslo.reports.cost import usd_over
from inferslo.slo.counts import Tally
from inferslo.slo.objective import FAILURES
from inferslo.slo.periods import step_edges, step_minutes
from inferslo.slo.windows import Span
from inferslo.units import MINUTE, rfc3339

_FAILED = {outcome.word for outcome in FAILURES}


def chart_step(ledger: Ledger, span: Span) -> int:
    """Return a step in minutes. Where minutes have expired, nothing is known of less than an hour."""
    kept_from = ledger.minutes_kept_from
    return step_minutes(span, HOURS if kept_from and span.start < kept_from + DAYS else 1)


def detail_of(ledger: Ledger, span: Span, charted: Span) -> Detail:
    """Read a span's breakdown, at the resolution that a chart of its part `charted` needs."""
    return ledger.breakdowns.detail(span, by_minute=chart_step(ledger, charted) < HOURS)


def steps_of(ledger: Ledger, profile: Profile, span: Span, by_minute: Timed) -> list[model.Step]:
    if span.start >= span.stop:
        return []
    spans = [Span(*pair) for pair in pairwise(step_edges(span, chart_step(ledger, span), profile.timezone))]
    steps = []
    readable = [readable_span(ledger, one) for one in spans]
    for one, read, usd in zip(spans, readable, usd_over(ledger, profile, readable), strict=True):
        outcomes = {
            key[0][1]: sums.requests for key, sums in ledger.sums.over(families.OUTCOMES, [read]).items()
        }
        # An hour's sketch may lie in its first minute, which is before a first step that starts later.
        sketched = Span(0 if one is spans[0] else one.start, one.stop)
        cells = by_minute.timed(sketched).overall()
        steps.append(
            model.Step(
                start=rfc3339(one.start * MINUTE),
                end=rfc3339(one.stop * MINUTE),
                requests=sum(outcomes.values()),
                failed=sum(count for word, count in outcomes.items() if word in _FAILED),
                latency_seconds=model.Percentiles(*cells.percentiles("latency") or ()),
                ttft_seconds=model.Percentiles(*cells.percentiles("ttft") or ()),
                cost_usd=usd,
            )
        )
    return steps


def burn_down(ledger: Ledger, stands: Standing, stop: int, timezone: str) -> list[model.BudgetPoint]:
    """Follow an objective from the first request that it judged in its window, up to the minute `stop`."""
    objective, whole = stands.objective, stands.overall.tally
    if stands.span is None or stands.first_minute is None or not whole.total:
        return []
    span = Span(stands.first_minute, max(min(stands.span.stop, stop), stands.first_minute + 1))
    edges = step_edges(span, chart_step(ledger, span), timezone)
    allowed = objective.allowance * whole.total

    def point(minute: int, tally: Tally) -> model.BudgetPoint:
        remaining = float(1 - tally.bad / allowed)
        return model.BudgetPoint(
            at=rfc3339(minute * MINUTE), good=tally.good, total=tally.total, budget_remaining=remaining
        )

    points = [point(span.start, Tally())]
    so_far = counted_tally(ledger, objective, UNDATED) if stands.with_undated else Tally()
    for start, end in pairwise(edges[:-1]):
        so_far += counted_tally(ledger, objective, Span(start, end))
        points.append(point(end, so_far))
    return [*points, point(span.stop, whole)]
