"""Reads an objective's budgets back from the ledger."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from inferslo.ledger import families
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import QUARTER_HOURS
from inferslo.records import Ints, Labels
from inferslo.slo.budget import Budget
from inferslo.slo.counts import Counts, Tally
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span, excluded_spans, trailing
from inferslo.units import HOUR, MINUTE

UNDATED = Span(0, 1)
"""Where a file's requests go if they have no usable time. They belong to every window."""

_PACE_SECONDS = HOUR


@dataclass(frozen=True, slots=True)
class Standing:
    """How one objective stands at some time."""

    objective: Objective
    span: Span | None
    """None where no request has a time."""
    first_minute: int | None
    """The first minute in the span that judged a request."""
    overall: Budget
    groups: Mapping[Labels, Budget]
    """Empty without `group_by`."""


def readable_span(ledger: Ledger, span: Span) -> Span:
    """Widen a span to quarter hours where its minutes have expired."""
    kept_from = ledger.minutes_kept_from
    start = span.start if span.start >= kept_from else span.start // QUARTER_HOURS * QUARTER_HOURS
    stop = span.stop if span.stop >= kept_from else -(-span.stop // QUARTER_HOURS) * QUARTER_HOURS
    return Span(max(start, UNDATED.stop), stop)


def standing(ledger: Ledger, objective: Objective, at: float | None) -> Standing:
    family = families.verdicts(objective)

    def tallies(spans: Iterable[Span]) -> dict[Labels, Tally]:
        return {key: Tally(int(bad), total) for key, (bad, total) in ledger.sums.over(family, spans).items()}

    def maintained(span: Span) -> dict[Labels, Tally]:
        return tallies(excluded_spans(objective.maintenance, span))

    span = first = None
    excluded: dict[Labels, Tally] = {}
    recent: dict[Labels, Tally] = {}
    pace_seconds, full = float(_PACE_SECONDS), False
    if at is not None:
        span = readable_span(ledger, objective.window.span(at))
        excluded = maintained(span)
        first = ledger.sums.first_minute(family, span)
        full = ledger.sums.first_minute(family, Span(UNDATED.stop, span.start)) is not None
        pace = Span(max(trailing(_PACE_SECONDS, at).start, first or 0), span.stop)
        recent = _less(tallies([pace]), maintained(pace))
        pace_seconds = max(at - pace.start * MINUTE, MINUTE)
    counted = _less(tallies([UNDATED] if span is None else [UNDATED, span]), excluded)

    def budget(keys: list[Labels]) -> Budget:
        tally, left_out, lately = (
            sum((part.get(key, Tally()) for key in keys), Tally()) for part in (counted, excluded, recent)
        )
        return Budget(objective, tally, left_out, lately, pace_seconds, full)

    groups = {key: budget([key]) for key in sorted(counted)} if objective.group_by else {}
    return Standing(objective, span, first, budget(list(counted)), groups)


def minute_counts(ledger: Ledger, objective: Objective, span: Span) -> Counts:
    rows = ledger.sums.rows(families.verdicts(objective), span)
    return Counts(rows.keys, rows.key, rows.minute, rows.value.astype("int64"), rows.requests)


def line_counts(ledger: Ledger, span: Span) -> tuple[Ints, Ints, Ints]:
    """Return minutes, with the requests and the rejected lines of each. A minute may repeat."""
    rows = ledger.sums.rows(families.LINES, span)
    rejected = rows.key == (rows.keys.index(families.REJECTED) if families.REJECTED in rows.keys else -1)
    return rows.minute, rows.requests * ~rejected, rows.requests * rejected


def _less(whole: Mapping[Labels, Tally], part: Mapping[Labels, Tally]) -> dict[Labels, Tally]:
    return {key: tally - part.get(key, Tally()) for key, tally in whole.items()}
