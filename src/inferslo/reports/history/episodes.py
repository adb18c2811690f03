"""Gathers alerts into troubles: a page and the ticket before or after it are one to whoever was served."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from inferslo.advice.advisor import EXPLAINED_KINDS
from inferslo.ledger.store import Ledger
from inferslo.records import Labels
from inferslo.reports.history.extent import extent
from inferslo.slo.alerts import Alert, Severity
from inferslo.slo.objective import Objective
from inferslo.slo.traffic import refused, stopped
from inferslo.slo.windows import Span, minute_of
from inferslo.units import DAY, HOUR, MINUTE

REACH_SECONDS: dict[Severity, int] = {"page": 6 * HOUR, "ticket": 3 * DAY}
"""How long before an alert its trouble may have begun: the longest window of the usual tiers."""
UNRAISED = "unraised"
"""A detail of an alert that nobody got, because its requests were read too late."""

_TICKETS = (*EXPLAINED_KINDS, "probe_failing", stopped.KIND, refused.KIND)
"""The kinds that are about the service. Any other counts only where it was made to page."""
_JOIN_SECONDS = 10 * MINUTE
_CHRONIC_SECONDS = 12 * HOUR
_MAX_MEASURED = 100
"""For each objective. Measuring takes time, so earlier ones keep their alerts' times."""


@dataclass(frozen=True, slots=True)
class Trouble:
    alerts: tuple[Alert, ...]
    """Of one kind and objective, oldest first."""
    start: float
    stop: float
    """Infinite while an alert is open."""

    @property
    def severity(self) -> Severity:
        return "page" if any(alert.key.severity == "page" for alert in self.alerts) else "ticket"

    @property
    def groups(self) -> set[Labels]:
        return {alert.key.group for alert in self.alerts}

    def joined(self, other: "Trouble") -> "Trouble":
        alerts = sorted((*self.alerts, *other.alerts), key=lambda alert: alert.started_at)
        return Trouble(tuple(alerts), min(self.start, other.start), max(self.stop, other.stop))


def troubles_of(
    ledger: Ledger, objectives: Sequence[Objective], alerts: Iterable[Alert], now: float
) -> list[Trouble]:
    """Return them oldest first. An alert that ended after `now` is still open."""
    subjects: dict[tuple[str, str | None, Labels], list[Trouble]] = defaultdict(list)
    for alert in sorted(alerts, key=lambda alert: alert.started_at):
        key = alert.key
        if key.kind in _TICKETS or (key.severity == "page" and key.kind != "advice"):
            stop = math.inf if alert.ended_at is None or alert.ended_at > now + MINUTE else alert.ended_at
            subject = (key.kind, key.objective, () if key.kind == "burn" else key.group)
            subjects[subject].append(Trouble((alert,), alert.began_at, stop))
    by_name = {objective.name: objective for objective in objectives}
    found: list[Trouble] = []
    for (kind, name, _), troubles in subjects.items():
        if kind == "burn" and name in by_name:
            apart = (_joined(one for one in troubles if one.severity == level) for level in REACH_SECONDS)
            in_order = sorted((one for part in apart for one in part), key=lambda one: one.start)
            found += _joined(_measured(ledger, by_name[name], in_order, now))
        else:
            found += _joined(troubles)
    return sorted(found, key=lambda one: one.start)


def _measured(ledger: Ledger, objective: Objective, troubles: list[Trouble], now: float) -> Iterator[Trouble]:
    """Replace the alerts' times by those of the burn itself."""
    yield from troubles[:-_MAX_MEASURED]
    before: Trouble | None = None
    for trouble in troubles[-_MAX_MEASURED:]:
        earliest = trouble.start - REACH_SECONDS[trouble.severity]
        if before and not before.groups & trouble.groups:
            before = None
        if before:
            earliest = max(earliest, min(before.stop, trouble.start))
        within = Span(minute_of(earliest), minute_of(max(min(trouble.stop, now), trouble.start)) + 1)
        burn = extent(ledger, objective, trouble.groups, within, -minute_of(-trouble.start))
        if burn:
            stop = trouble.stop if math.isinf(trouble.stop) else burn.stop * MINUTE
            before = replace(trouble, start=burn.start * MINUTE, stop=stop)
        elif before and trouble.start - before.alerts[-1].started_at < REACH_SECONDS[trouble.severity]:
            # Nothing new burned before it fired, so it carries on from the alert before it.
            within = Span(minute_of(before.start), within.stop)
            burn = extent(ledger, objective, trouble.groups, within, -minute_of(-trouble.start))
            stop = max(burn.stop * MINUTE, before.stop) if burn else before.stop
            start = min(before.stop, trouble.start)
            before = replace(trouble, start=start, stop=math.inf if math.isinf(trouble.stop) else stop)
        else:
            before = trouble
        yield before


def _joined(troubles: Iterable[Trouble]) -> list[Trouble]:
    joined: list[Trouble] = []
    for trouble in sorted(troubles, key=lambda one: one.start):
        if joined and trouble.start <= joined[-1].stop + _JOIN_SECONDS and not _chronic(joined[-1], trouble):
            joined[-1] = joined[-1].joined(trouble)
        else:
            joined.append(trouble)
    return joined


def _chronic(*pair: Trouble) -> bool:
    """A slow burn that goes on for days must not swallow the outages within it."""
    tickets = [one for one in pair if one.severity == "ticket"]
    return len(tickets) == 1 and _CHRONIC_SECONDS < tickets[0].stop - tickets[0].start < math.inf
