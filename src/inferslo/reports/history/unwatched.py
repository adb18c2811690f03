"""What an agent did not see as it happened: backlogs, for which it raised no alert, and lines it lost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from msgspec import Struct, json

from inferslo.ledger import families
from inferslo.ledger.budgets import line_counts, minute_counts
from inferslo.ledger.store import Ledger
from inferslo.reports.history.troubles import REACH_SECONDS, UNRAISED
from inferslo.slo.alerts import Alert
from inferslo.slo.health import HealthPolicy
from inferslo.slo.objective import Objective
from inferslo.slo.replay import replay
from inferslo.slo.windows import Span
from inferslo.units import MINUTE

_NOTE = "unwatched"
_RUN_UP_MINUTES = REACH_SECONDS["ticket"] // MINUTE
_BURNS_ONLY = HealthPolicy(no_data_severity=None, rejected_severity=None)
_MOST_KEPT = 500
_MOST_GROUP_MINUTES = 600_000
"""For each objective, so that a report stays quick: 10 groups for as long as minutes are kept."""


class Unwatched(Struct):
    backlogs: list[Span] = []
    """Around the bad requests that were read late, oldest first."""
    source_gaps: list[tuple[int, int]] = []
    """Each minute in which unread lines were found to be gone, and how often."""
    source_gaps_total: int = 0

    @classmethod
    def read(cls, ledger: Ledger) -> "Unwatched":
        return json.decode(ledger.note(_NOTE) or b"{}", type=cls)

    def save(self, ledger: Ledger) -> None:
        self.backlogs, self.source_gaps = self.backlogs[-_MOST_KEPT:], self.source_gaps[-_MOST_KEPT:]
        ledger.set_note(_NOTE, json.encode(self))

    def source_gaps_in(self, span: Span) -> int:
        return sum(times for minute, times in self.source_gaps if span.start <= minute < span.stop)

    def alerts(self, ledger: Ledger, objectives: Sequence[Objective], span: Span) -> Iterator[Alert]:
        """Yield the burn alerts that would have fired in a span, had its backlogs been read in time."""
        for objective in objectives:
            known = ledger.series.find(families.verdicts(objective))
            minutes_left = _MOST_GROUP_MINUTES // max(len(known.ids), 1) if known else 0
            for backlog in reversed(self.backlogs):
                stop = min(backlog.stop, span.stop)
                start = max(backlog.start, span.start, ledger.minutes_kept_from)
                start = max(start, stop - minutes_left + _RUN_UP_MINUTES)
                if start < stop:
                    minutes_left -= stop - start + _RUN_UP_MINUTES
                    yield from _replayed(ledger, objective, Span(start, stop))


def merged(spans: Iterable[Span]) -> list[Span]:
    """Join those that are so close that their replays would read the same minutes."""
    found: list[Span] = []
    for span in sorted(spans):
        if found and span.start <= found[-1].stop + _RUN_UP_MINUTES:
            found[-1] = Span(found[-1].start, max(found[-1].stop, span.stop))
        else:
            found.append(span)
    return found


def _replayed(ledger: Ledger, objective: Objective, span: Span) -> Iterator[Alert]:
    """What is open at the end is ended there: if it went on, the agent raised an alert of its own."""
    counts = minute_counts(ledger, objective, Span(span.start - _RUN_UP_MINUTES, span.stop))
    end = float(span.stop * MINUTE)
    no_lines = line_counts(ledger, Span(0, 0))
    for alert in replay([objective], {objective.name: counts}, _BURNS_ONLY, *no_lines, end):
        if (ended_at := alert.ended_at or end) > span.start * MINUTE:
            yield replace(alert, ended_at=ended_at, details={UNRAISED: "true"})
