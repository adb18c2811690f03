"""How complete a period's data is: its gaps, and the share that is covered."""

from collections.abc import Iterable

import numpy as np

from inferslo.ledger import families
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import DAYS, MINUTES, QUARTER_HOURS
from inferslo.records import OTHER
from inferslo.reports import model
from inferslo.slo.gaps import gaps_in
from inferslo.slo.windows import Span, in_maintenance, minute_of
from inferslo.units import MINUTE, rfc3339

_MAX_MINUTES = 40 * DAYS
_MAX_SLOTS = 3_000 * DAYS
"""One stray timestamp can make a log span decades."""


def silences(ledger: Ledger, profile: Profile, observed: Span) -> list[Span]:
    """Return the gaps in traffic that are too long to be chance."""
    if observed.start >= observed.stop:
        return []
    observed = Span(max(observed.start, observed.stop - _MAX_SLOTS), observed.stop)
    fine = observed.start >= ledger.minutes_kept_from and observed.stop - observed.start <= _MAX_MINUTES
    width = MINUTES if fine else QUARTER_HOURS
    rows = ledger.sums.rows(families.LINES, Span(observed.start // width * width, observed.stop), width)
    requests = np.array([key == families.REQUESTS for key in rows.keys], dtype=np.bool_)[rows.key]
    minutes = np.arange(*observed)
    schedules = {objective.maintenance for objective in profile.objectives} or {()}
    excused = np.all([in_maintenance(schedule, minutes) for schedule in schedules], axis=0)
    heard = np.maximum(rows.minute[requests], observed.start)
    return gaps_in(observed, heard, rows.requests[requests], width, excused) if len(heard) else [observed]


def share_covered(span: Span, observed: Span, gaps: Iterable[Span] = (), since: float | None = None) -> float:
    """Return the share of `span` that lies in `observed`, after the time `since` and in none of the gaps."""
    start, stop = max(span.start, observed.start, minute_of(since or 0)), min(span.stop, observed.stop)
    silent = sum(max(min(gap.stop, stop) - max(gap.start, start), 0) for gap in gaps)
    return max(stop - start - silent, 0) / max(span.stop - span.start, 1)


def as_gap(span: Span) -> model.Gap:
    return model.Gap(start=rfc3339(span.start * MINUTE), end=rfc3339(span.stop * MINUTE))


def folded_requests(routes: Iterable[model.Route]) -> int:
    return sum(one.requests for one in routes if one.route == one.model == OTHER)


def lines_read(requests: int, rejected: int) -> float | None:
    return requests / (requests + rejected) if requests + rejected else None
