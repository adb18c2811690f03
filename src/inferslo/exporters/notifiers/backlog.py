"""One receiver's queue. It lives in memory, so it works without the ledger, which keeps a copy."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from inferslo.exporters.notifiers.wording import digest, is_missed
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import Alert, AlertKey, Severity

MAX_PAST = 1_000
"""The most events and missed alerts to queue. Open alerts, and ends of announced ones, are never dropped."""


class Backlog:
    """The notices that one receiver has yet to get. Not thread-safe: its owner holds a lock."""

    def __init__(
        self, severities: Collection[Severity], identify: Callable[[AlertKey], str], stored: Iterable[Notice]
    ) -> None:
        self._severities = severities
        self._identify = identify
        self._notices: dict[str, Notice] = {}
        self._open: dict[AlertKey, str] = {}
        self._passed_over: set[object] = set()
        self.unsaved: dict[str, Notice | None] = {}
        """Changes that are not yet in the ledger, by id. None is a removed notice."""
        self.dropped = Counter(refused=0, queue_full=0)
        for notice in stored:
            alert = notice.alert
            # A receiver that was told of an alert's start gets its end, even if its severities have changed.
            if alert is None or notice.announced or alert.key.severity in severities:
                self._put(notice)
                if alert is not None and alert.ended_at is None:
                    self._open[alert.key] = notice.id

    def follow(self, open_alerts: Mapping[AlertKey, Alert], ended: Callable[[Alert], Alert]) -> bool:
        """Catch up with the alerts as they are now, and return whether there is something new to send."""
        news = False
        for key, notice_id in list(self._open.items()):
            notice, alert = self._notices[notice_id], open_alerts.get(key)
            assert notice.alert is not None
            if alert is None or alert.started_at != notice.alert.started_at:
                self._put(replace(notice, alert=ended(notice.alert), due=True))
                del self._open[key]
                news = True
            else:  # A message that is held up or repeated goes out with the latest counts.
                self._notices[notice_id] = replace(notice, alert=alert)
        for key, alert in open_alerts.items():
            if key not in self._open and key.severity in self._severities:
                alert_id = self._identify(key)
                self._open[key] = digest(alert_id, alert.started_at)
                self._put(Notice(self._open[key], alert, alert_id))
                news = True
        if news:
            self._trim()
        return news

    def add(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._put(notice)
        self._trim()

    def due(self) -> list[Notice]:
        """Return what is waiting, the most urgent first, and each alert's episodes in order."""
        waiting = [notice for notice in self._notices.values() if notice.due]
        firing = {_topic(notice) for notice in waiting if notice.alert and notice.alert.ended_at is None}
        if all(_topic(notice) in self._passed_over for notice in waiting):
            self._passed_over.clear()
        return sorted(
            waiting, key=lambda n: (_topic(n) in self._passed_over, _urgency(n), _topic(n) not in firing)
        )

    def waiting(self) -> int:
        return sum(notice.due for notice in self._notices.values())

    def idle_seconds(self) -> float | None:
        """Return how long until there is something to send, or None if nothing is queued."""
        return 0 if self.waiting() else None

    def postpone(self, notices: Sequence[Notice]) -> None:
        """After a failed delivery, send the others first, in case the receiver fails only on this one."""
        self._passed_over.update(map(_topic, notices))

    def settle(self, notices: Sequence[Notice], *, accepted: bool) -> None:
        """Mark these as delivered or refused. An alert may have ended while its start was on the way."""
        self._passed_over.clear()
        self.dropped["refused"] += 0 if accepted else len(notices)
        for sent in notices:
            current = self._notices.get(sent.id)
            if current is None:
                continue
            if sent.alert is None or sent.alert.ended_at is not None:
                self._remove(sent.id)
            else:
                self._put(replace(current, announced=accepted, due=self._open.get(sent.alert.key) != sent.id))

    def _trim(self) -> None:
        past = [notice for notice in self._notices.values() if notice.event or is_missed(notice)]
        # The least urgent go first, and of those the oldest.
        for notice in sorted(past, key=_urgency, reverse=True)[: max(len(past) - MAX_PAST, 0)]:
            self._remove(notice.id)
            self.dropped["queue_full"] += 1

    def _put(self, notice: Notice) -> None:
        self._notices[notice.id] = self.unsaved[notice.id] = notice

    def _remove(self, notice_id: str) -> None:
        del self._notices[notice_id]
        self.unsaved[notice_id] = None


def _topic(notice: Notice) -> object:
    """Notices on one topic keep their order."""
    return notice.alert.key if notice.alert else notice.id


def _urgency(notice: Notice) -> int:
    """The agent's own errors come first, as it may be about to exit. Failed requests come last."""
    if notice.alert is None:
        return 0 if "exception" in (notice.event or {}) else 3
    return 1 if notice.alert.key.severity == "page" else 2
