"""Groups alerts into incidents: a page and the ticket before or after it are one event to callers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from inferslo.advice.advisor import EXPLAINED_KINDS
from inferslo.ledger.store import Ledger
from inferslo.records import Labels
from inferslo.reports.history.burn_times import burn_span
from inferslo.slo.alerts import Alert, Severity
from inferslo.slo.objective import Objective
from inferslo.slo.traffic import refused, stopped
from inferslo.slo.windows import Span, minute_of
from inferslo.units import DAY, HOUR, MINUTE

LOOKBACK_SECONDS: dict[Severity, int] = {"page": 6 * HOUR, "ticket": 3 * DAY}
"""How long before an alert its incident may have begun: the longest window of the usual tiers."""
UNRAISED = "unraised"
"""A detail of an alert that nobody got, because its requests were read too late."""

_SERVICE_KINDS = (*EXPLAINED_KINDS, "probe_failing", stopped.KIND, refused.KIND)
"""The kinds of alert that are about the service. Any other is an incident only if it pages."""
_JOIN_SECONDS = 10 * MINUTE
_LONG_TICKET_SECONDS = 12 * HOUR
_MAX_MEASURED = 100
"""How many of an objective's incidents get exact times. That is slow, so older ones keep their alerts'."""


@dataclass(frozen=True, slots=True)
class AlertGroup:
    """The alerts of one incident, and when it began and ended."""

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

    def joined(self, other: "AlertGroup") -> "AlertGroup":
        alerts = sorted((*self.alerts, *other.alerts), key=lambda alert: alert.started_at)
        return AlertGroup(tuple(alerts), min(self.start, other.start), max(self.stop, other.stop))


def group_alerts(
    ledger: Ledger, objectives: Sequence[Objective], alerts: Iterable[Alert], now: float
) -> list[AlertGroup]:
    """Return the incidents, oldest first. An alert that ended after `now` is still open."""
    subjects: dict[tuple[str, str | None, Labels], list[AlertGroup]] = defaultdict(list)
    for alert in sorted(alerts, key=lambda alert: alert.started_at):
        key = alert.key
        if key.kind in _SERVICE_KINDS or (key.severity == "page" and key.kind != "advice"):
            stop = math.inf if alert.ended_at is None or alert.ended_at > now + MINUTE else alert.ended_at
            subject = (key.kind, key.objective, () if key.kind == "burn" else key.group)
            subjects[subject].append(AlertGroup((alert,), alert.began_at, stop))
    by_name = {objective.name: objective for objective in objectives}
    found: list[AlertGroup] = []
    for (kind, name, _), incidents in subjects.items():
        if kind == "burn" and name in by_name:
            apart = (_joined(one for one in incidents if one.severity == level) for level in LOOKBACK_SECONDS)
            in_order = sorted((one for part in apart for one in part), key=lambda one: one.start)
            found += _joined(_with_burn_times(ledger, by_name[name], in_order, now))
        else:
            found += _joined(incidents)
    return sorted(found, key=lambda one: one.start)


def _with_burn_times(
    ledger: Ledger, objective: Objective, incidents: list[AlertGroup], now: float
) -> Iterator[AlertGroup]:
    """Replace the alerts' times by those of the burn itself."""
    yield from incidents[:-_MAX_MEASURED]
    before: AlertGroup | None = None
    for incident in incidents[-_MAX_MEASURED:]:
        earliest = incident.start - LOOKBACK_SECONDS[incident.severity]
        if before and not before.groups & incident.groups:
            before = None
        if before:
            earliest = max(earliest, min(before.stop, incident.start))
        within = Span(minute_of(earliest), minute_of(max(min(incident.stop, now), incident.start)) + 1)
        burn = burn_span(ledger, objective, incident.groups, within, -minute_of(-incident.start))
        if burn:
            stop = incident.stop if math.isinf(incident.stop) else burn.stop * MINUTE
            before = replace(incident, start=burn.start * MINUTE, stop=stop)
        elif before and incident.start - before.alerts[-1].started_at < LOOKBACK_SECONDS[incident.severity]:
            # Nothing new burned before it fired, so it carries on from the alert before it.
            within = Span(minute_of(before.start), within.stop)
            burn = burn_span(ledger, objective, incident.groups, within, -minute_of(-incident.start))
            stop = max(burn.stop * MINUTE, before.stop) if burn else before.stop
            start = min(before.stop, incident.start)
            before = replace(incident, start=start, stop=math.inf if math.isinf(incident.stop) else stop)
        else:
            before = incident
        yield before


def _joined(incidents: Iterable[AlertGroup]) -> list[AlertGroup]:
    joined: list[AlertGroup] = []
    for incident in sorted(incidents, key=lambda one: one.start):
        if (
            joined
            and incident.start <= joined[-1].stop + _JOIN_SECONDS
            and not _has_long_ticket(joined[-1], incident)
        ):
            joined[-1] = joined[-1].joined(incident)
        else:
            joined.append(incident)
    return joined


def _has_long_ticket(*pair: AlertGroup) -> bool:
    """Whether just one is a long-running ticket. It is kept apart, or it would hide the outages within it."""
    tickets = [one for one in pair if one.severity == "ticket"]
    return len(tickets) == 1 and _LONG_TICKET_SECONDS < tickets[0].stop - tickets[0].start < math.inf
