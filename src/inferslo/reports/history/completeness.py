"""How much of a period the figures rest on."""

from collections.abc import Iterable

import numpy as np

from inferslo.ledger import families
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import DAYS, MINUTES, QUARTER_HOURS
from inferslo.records import OTHER
from inferslo.reports import model
from inferslo.slo.gaps import gaps_in
from inferslo.slo.windows import Span, in_maintenance
from inferslo.units import MINUTE, rfc3339

_MOST_MINUTES = 40 * DAYS
_MOST_SLOTS = 3_000 * DAYS
"""One stray timestamp can make a log span decades."""


def coverage(ledger: Ledger, profile: Profile, period: Span, observed: Span) -> tuple[float, list[model.Gap]]:
    """Return the share of `period` that lies in `observed` and in no gap, and the gaps."""
    if observed.start >= observed.stop:
        return 0.0, []
    observed = Span(max(observed.start, observed.stop - _MOST_SLOTS), observed.stop)
    fine = observed.start >= ledger.minutes_kept_from and observed.stop - observed.start <= _MOST_MINUTES
    width = MINUTES if fine else QUARTER_HOURS
    rows = ledger.sums.rows(families.LINES, Span(observed.start // width * width, observed.stop), width)
    requests = np.array([key == families.REQUESTS for key in rows.keys], dtype=np.bool_)[rows.key]
    minutes = np.arange(*observed)
    schedules = {objective.maintenance for objective in profile.objectives} or {()}
    excused = np.all([in_maintenance(schedule, minutes) for schedule in schedules], axis=0)
    heard = np.maximum(rows.minute[requests], observed.start)
    gaps = gaps_in(observed, heard, rows.requests[requests], width, excused) if len(heard) else [observed]
    covered = len(minutes) - sum(gap.stop - gap.start for gap in gaps)
    return covered / (period.stop - period.start), [stretch(gap) for gap in gaps]


def stretch(span: Span) -> model.Gap:
    return model.Gap(start=rfc3339(span.start * MINUTE), end=rfc3339(span.stop * MINUTE))


def folded_requests(routes: Iterable[model.Route]) -> int:
    return sum(one.requests for one in routes if one.route == one.model == OTHER)


def lines_read(requests: int, rejected: int) -> float | None:
    return requests / (requests + rejected) if requests + rejected else None
