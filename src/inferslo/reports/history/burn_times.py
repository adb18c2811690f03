"""When the burn behind an alert really began and ended. The alert fires later, and clears later."""

from collections.abc import Collection

import numpy as np

from inferslo.advice.onset import log_likelihood_ratio
from inferslo.ledger import families
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import MINUTES, QUARTER_HOURS
from inferslo.records import Floats, Labels
from inferslo.slo.grouping import sum_by
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span, in_maintenance


def burn_span(
    ledger: Ledger, objective: Objective, groups: Collection[Labels], within: Span, fired: int
) -> Span | None:
    """Search `within` for a burn that was under way before the minute `fired`. None if there is none."""
    counts, allowance = _Counts(ledger, objective, groups, within), float(objective.allowance)

    def onset() -> int | None:
        """Return the likeliest start: the one from which the bad share is hardest to put down to chance."""
        minute, bad, total = counts.between(within.start, fired)[:, ::-1]
        bad, total = np.cumsum(bad), np.cumsum(total)
        if not (bad > allowance * total).any():
            return None
        return int(minute[np.argmax(log_likelihood_ratio(bad / total, total, allowance))])

    def last(start: int) -> int:
        """The minute after which the budget recovers."""
        minute, bad, total = counts.between(start, within.stop)
        return int(minute[np.argmax(np.cumsum(bad - allowance * total))]) if len(minute) else start

    for edge in (*within, fired):
        counts.refine(edge)
    if (start := onset()) is None:
        return None
    counts.refine(start)
    start = onset() or start
    counts.refine(last(start))
    stop = last(start)
    return Span(start, stop + (MINUTES if stop >= ledger.minutes_kept_from else QUARTER_HOURS))


class _Counts:
    """Bad and total by the quarter hour, and by the minute where that has been asked for."""

    def __init__(
        self, ledger: Ledger, objective: Objective, groups: Collection[Labels], within: Span
    ) -> None:
        self._ledger, self._objective, self._groups = ledger, objective, groups
        self._table = self._read(within, QUARTER_HOURS)

    def between(self, start: int, stop: int) -> Floats:
        return self._table[:, slice(*np.searchsorted(self._table[0], (start, stop)))]

    def refine(self, minute: int) -> None:
        quarter = minute // QUARTER_HOURS * QUARTER_HOURS
        span = Span(quarter - QUARTER_HOURS, quarter + 2 * QUARTER_HOURS)
        if span.start >= self._ledger.minutes_kept_from:
            before, after = np.searchsorted(self._table[0], span)
            parts = (self._table[:, :before], self._read(span, MINUTES), self._table[:, after:])
            self._table = np.concatenate(parts, axis=1)

    def _read(self, span: Span, width: int) -> Floats:
        rows = self._ledger.sums.rows(families.verdicts(self._objective), span, width)
        wanted = np.array([key in self._groups for key in rows.keys], dtype=np.bool_)[rows.key]
        wanted &= (rows.requests > 0) & ~in_maintenance(self._objective.maintenance, rows.minute)
        minute, _, sums = sum_by(rows.minute[wanted], rows.value[wanted], rows.requests[wanted])
        return np.array([minute, *sums], dtype=np.float64)
