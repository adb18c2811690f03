"""What the agent did not see live: backlogs that it read too late to alert on, and lines that it lost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from msgspec import Struct, json

from inferslo.ledger import families
from inferslo.ledger.budgets import counted_tally, line_counts, readable_span
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import DAYS, QUARTER_HOURS
from inferslo.reports.history.alert_groups import LOOKBACK_SECONDS, UNRAISED
from inferslo.slo.alerts import Alert, AlertKey, Severity
from inferslo.slo.counts import Counts, Tally
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.replay import replay
from inferslo.slo.windows import Span
from inferslo.units import MINUTE

_KV_KEY = "unwatched"
_WARM_UP_MINUTES = LOOKBACK_SECONDS["ticket"] // MINUTE
_BURNS_ONLY = HealthPolicy(no_data_severity=None, stopped_severity=None, rejected_severity=None)
_MAX_KEPT = 500
_WEEK_MINUTES = 7 * DAYS
_MAX_GROUP_WEEKS = 60
"""For each objective, so that a report stays quick."""


class Outage(Struct):
    """Traffic that stopped or was refused, and was over by the time that the agent read of it."""

    kind: str
    severity: Severity
    started_at: float
    ended_at: float
    details: dict[str, str]

    def alert(self) -> Alert:
        key, details = AlertKey(self.kind, self.severity), {**self.details, UNRAISED: "true"}
        return Alert(key, self.started_at, self.ended_at, "", details)


class Unwatched(Struct):
    backlogs: list[Span] = []
    """Around the bad requests that were read late, oldest first."""
    source_gaps: list[tuple[int, int]] = []
    """As `losses`, without the first minute. Only stored ledgers have these."""
    losses: list[tuple[int, int, int]] = []
    """The first and last minute that lost requests may be from, and how many losses that was."""
    outages: list[Outage] = []

    @classmethod
    def read(cls, ledger: Ledger) -> "Unwatched":
        return json.decode(ledger.kv.get(_KV_KEY) or b"{}", type=cls)

    def save(self, ledger: Ledger) -> None:
        self.backlogs, self.outages = self.backlogs[-_MAX_KEPT:], self.outages[-_MAX_KEPT:]
        if len(self.losses) > _MAX_KEPT:  # The oldest are joined, so that none is forgotten.
            firsts, lasts, times = zip(*self.losses[:2], strict=True)
            self.losses[:2] = [(min(firsts), max(lasts), sum(times))]
        ledger.kv.set(_KV_KEY, json.encode(self))

    def source_gaps_in(self, span: Span) -> int:
        losses = [*((minute, minute, times) for minute, times in self.source_gaps), *self.losses]
        return sum(times for first, last, times in losses if first < span.stop and last >= span.start)


class Replays:
    """The burn alerts that backlogs would have raised.

    Reuse one instance: it caches them for later reports.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Objective, Span, Tally], list[Alert]] = {}

    def alerts(
        self, ledger: Ledger, objective: Objective, backlogs: Sequence[Span], span: Span
    ) -> list[Alert]:
        groups = ledger.series.find(families.verdicts(objective))
        if len(self._known) > _MAX_KEPT:
            self._known.clear()
        found: list[Alert] = []
        for week in islice(
            _weeks(backlogs, span), _MAX_GROUP_WEEKS // max(len(groups.ids), 1) if groups else 0
        ):
            piece = readable_span(ledger, week)
            # More of these minutes may yet be read.
            key = (objective, piece, counted_tally(ledger, objective, _with_warm_up(piece)))
            if key not in self._known:
                self._known[key] = list(_replayed(ledger, objective, piece))
            found += self._known[key]
        return found


def merged(spans: Iterable[Span]) -> list[Span]:
    """Join spans that are so close that their replays would read the same minutes."""
    found: list[Span] = []
    for span in sorted(spans):
        if found and span.start <= found[-1].stop + _WARM_UP_MINUTES:
            found[-1] = Span(found[-1].start, max(found[-1].stop, span.stop))
        else:
            found.append(span)
    return found


def _weeks(backlogs: Sequence[Span], span: Span) -> Iterator[Span]:
    """Cut backlogs into weeks, latest first. A week takes little memory, and its bounds never move."""
    for backlog in reversed(backlogs):
        stop = min(backlog.stop, span.stop)
        for start in reversed(range(backlog.start, stop, _WEEK_MINUTES)):
            if (piece := Span(start, min(start + _WEEK_MINUTES, stop))).stop > span.start:
                yield piece


def _with_warm_up(span: Span) -> Span:
    return Span(span.start - _WARM_UP_MINUTES, span.stop)


def _replayed(ledger: Ledger, objective: Objective, span: Span) -> Iterator[Alert]:
    """Yield a span's burn alerts.

    An open one ends with the span: the next week or a live alert continues it.
    """
    counts = _counts(ledger, objective, _with_warm_up(span))
    end = float(span.stop * MINUTE)
    no_lines = line_counts(ledger, Span(0, 0))
    for alert in replay([objective], {objective.name: counts}, _BURNS_ONLY, *no_lines, end):
        if (ended_at := alert.ended_at or end) > span.start * MINUTE:
            yield replace(alert, ended_at=ended_at, details={UNRAISED: "true"})


def _counts(ledger: Ledger, objective: Objective, span: Span) -> Counts:
    """Where minutes have expired, a quarter hour's requests count in its first."""
    family, kept_from = (
        families.verdicts(objective),
        min(max(ledger.minutes_kept_from, span.start), span.stop),
    )
    old = ledger.sums.rows(family, Span(span.start, kept_from), QUARTER_HOURS)
    new = ledger.sums.rows(family, Span(kept_from, span.stop))
    columns = ((rows.key, rows.minute, rows.value.astype(np.int64), rows.requests) for rows in (old, new))
    return Counts(new.keys, *map(np.concatenate, zip(*columns, strict=True)))
