"""Reads an objective's budgets back from the ledger."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from inferslo.ledger import families
from inferslo.ledger.blind_spots import unseen_by_group
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import ALL_TIME, QUARTER_HOURS
from inferslo.records import Ints, Labels
from inferslo.slo.budget import Budget
from inferslo.slo.counts import Counts, Tally
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span, excluded_spans, trailing
from inferslo.units import HOUR, MINUTE

UNDATED = Span(0, 1)
"""Where a file's requests go if they have no usable time. They belong to every window."""
DATED = Span(UNDATED.stop, ALL_TIME.stop)

_PACE_SECONDS = HOUR


@dataclass(frozen=True, slots=True)
class Standing:
    """One objective's budget and counts at some time."""

    objective: Objective
    span: Span | None
    """None where no request has a time."""
    first_minute: int | None
    """The first minute in the span that judged a request."""
    overall: Budget
    groups: Mapping[Labels, Budget]
    """Empty without `group_by`."""
    with_undated: bool = True


def readable_span(ledger: Ledger, span: Span) -> Span:
    """Widen a span to quarter hours where its minutes have expired."""
    kept_from = ledger.minutes_kept_from
    start = span.start if span.start >= kept_from else span.start // QUARTER_HOURS * QUARTER_HOURS
    stop = span.stop if span.stop >= kept_from else -(-span.stop // QUARTER_HOURS) * QUARTER_HOURS
    return Span(max(start, UNDATED.stop), stop)


def standing(ledger: Ledger, objective: Objective, at: float | None) -> Standing:
    """Judge an objective over its own window, as that is at a time."""
    span = None if at is None else readable_span(ledger, objective.window.span(at))
    return _standing(ledger, objective, span, at, with_undated=True)


def standing_over(ledger: Ledger, objective: Objective, span: Span) -> Standing:
    """Judge an objective as if this span were its window. It has no pace to forecast from."""
    return _standing(ledger, objective, span, None, with_undated=False)


def counted_tally(
    ledger: Ledger, objective: Objective, span: Span, groups: Collection[Labels] | None = None
) -> Tally:
    """Add up a span outside maintenance, for these groups or for all."""
    excluded = excluded_spans(objective.maintenance, span) if span != UNDATED else []
    counted = _less(_tallies(ledger, objective, [span]), _tallies(ledger, objective, excluded))
    kept = [tally for key, tally in counted.items() if groups is None or key in groups]
    return Tally(sum(tally.bad for tally in kept), sum(tally.total for tally in kept))


def _tallies(ledger: Ledger, objective: Objective, spans: Iterable[Span]) -> dict[Labels, Tally]:
    sums = ledger.sums.over(families.verdicts(objective), spans)
    return {key: Tally(int(bad), total) for key, (bad, total) in sums.items()}


def _standing(
    ledger: Ledger, objective: Objective, span: Span | None, at: float | None, *, with_undated: bool
) -> Standing:
    family = families.verdicts(objective)

    def tallies(spans: Iterable[Span]) -> dict[Labels, Tally]:
        return _tallies(ledger, objective, spans)

    def maintained(span: Span) -> dict[Labels, Tally]:
        return tallies(excluded_spans(objective.maintenance, span))

    first = None
    excluded: dict[Labels, Tally] = {}
    recent: dict[Labels, Tally] = {}
    pace_seconds, full = float(_PACE_SECONDS), False
    if span is not None:
        excluded = maintained(span)
        first = ledger.sums.first_minute(family, span)
    if span is not None and at is not None:
        full = ledger.sums.first_minute(family, Span(UNDATED.stop, span.start)) is not None
        pace = Span(max(trailing(_PACE_SECONDS, at).start, first or 0), span.stop)
        recent = _less(tallies([pace]), maintained(pace))
        pace_seconds = max(at - pace.start * MINUTE, MINUTE)
    spans = list(filter(None, (UNDATED if with_undated else None, span)))
    counted = _less(tallies(spans), excluded)
    unseen = unseen_by_group(ledger, objective, spans)

    def budget(keys: list[Labels]) -> Budget:
        tally, left_out, lately = (
            sum((part.get(key, Tally()) for key in keys), Tally()) for part in (counted, excluded, recent)
        )
        blind = [one for key in keys for one in unseen.get(key, ())]
        return Budget(objective, tally, left_out, lately, pace_seconds, full, blind)

    keys = sorted({*counted, *unseen})
    groups = {key: budget([key]) for key in keys} if objective.group_by else {}
    return Standing(objective, span, first, budget(keys), groups, with_undated)


def minute_counts(ledger: Ledger, objective: Objective, span: Span) -> Counts:
    rows = ledger.sums.rows(families.verdicts(objective), span)
    return Counts(rows.keys, rows.key, rows.minute, rows.value.astype("int64"), rows.requests)


def line_counts(ledger: Ledger, span: Span) -> tuple[Ints, Ints, Ints]:
    """Return minutes, with the requests and the rejected lines of each. A minute may repeat."""
    rows = ledger.sums.rows(families.LINES, span)
    rejected = rows.key == (rows.keys.index(families.REJECTED) if families.REJECTED in rows.keys else -1)
    return rows.minute, rows.requests * ~rejected, rows.requests * rejected


def _less(whole: Mapping[Labels, Tally], part: Mapping[Labels, Tally]) -> dict[Labels, Tally]:
    return {key: tally - part[key] if key in part else tally for key, tally in whole.items()}
