"""For how long the service ran degraded, and was advised to."""

from collections.abc import Sequence

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.ledger import families
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import DAYS, MINUTES, QUARTER_HOURS
from inferslo.records import Ints, Labels
from inferslo.reports import model
from inferslo.slo.windows import Span
from inferslo.units import MINUTE, rfc3339

_DEGRADED: Labels = (("amount", "degraded"),)


def degraded_of(ledger: Ledger, span: Span, advice: Sequence[Advice] | None) -> model.Degraded:
    """`advice` is oldest first, and None where no agent was there to give any."""
    start, stop = span.start * MINUTE, span.stop * MINUTE
    modes, advised, counted_to = [], 0.0, float(start)
    for one in advice or ():
        if one.action is None:
            continue
        ended_at = min(one.ended_at or stop, stop)
        advised += max(ended_at - max(one.started_at, counted_to), 0)
        counted_to = max(counted_to, ended_at)
        modes.append(
            model.Mode(
                action=one.action,
                cause=one.cause,
                title=one.title,
                started_at=rfc3339(one.started_at),
                ended_at=None if one.ended_at is None else rfc3339(one.ended_at),
            )
        )
    return model.Degraded(
        served_seconds=_served_minutes(ledger, span) * MINUTE,
        advised_seconds=None if advice is None else round(advised, 3),
        modes=modes,
    )


def _served_minutes(ledger: Ledger, span: Span) -> int:
    """Read the minutes of those days only that have some. An expired minute counts as its quarter hour."""

    def starts(within: Span, width: int) -> Ints:
        rows = ledger.sums.rows(families.AMOUNTS, within, width)
        return rows.minute[np.array([key == _DEGRADED for key in rows.keys], dtype=np.bool_)[rows.key]]

    minutes = 0
    for day in starts(Span(span.start // DAYS * DAYS, span.stop), DAYS).tolist():
        width = MINUTES if day >= ledger.minutes_kept_from else QUARTER_HOURS
        minutes += width * len(starts(Span(max(day, span.start), min(day + DAYS, span.stop)), width))
    return minutes
