"""The queues of an Alertmanager cluster.

An Alertmanager keeps alerts only in memory, lets them expire, and waits before it notifies anyone. So open
alerts are sent again and again, and acceptance alone does not prove that a receiver behind it has heard.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from inferslo.exporters.notifiers.backlog import Backlog
from inferslo.exporters.notifiers.wording import alert_of, is_missed
from inferslo.ledger.outbox import Notice
from inferslo.slo.alerts import AlertKey, Severity
from inferslo.units import MINUTE

RENEW_SECONDS = 30
REPEAT_END_SECONDS = 5 * MINUTE
"""How long an end is repeated, in case Alertmanager restarted before it had passed that on."""
PASSED_ON_SECONDS = MINUTE
"""An alert that an instance has held this long is past the default `group_wait` of 30 s."""


class Cluster:
    """What the instances share, so that an alert which reached one is not sent to another as missed.

    Its owner holds a lock.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        """`clock` is monotonic."""
        self.clock = clock
        self.backlogs: list[InstanceBacklog] = []
        self._ends: dict[str, tuple[float, Notice]] = {}

    def add_ends(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._ends.setdefault(notice.id, (self.clock() + REPEAT_END_SECONDS, notice))

    def recent_ends(self) -> dict[str, Notice]:
        """Return, by id and in order of delivery, the ends that some instance has lately accepted."""
        now = self.clock()
        self._ends = {key: end for key, end in self._ends.items() if end[0] > now}
        return {key: notice for key, (_, notice) in self._ends.items()}

    def reconcile(self) -> None:
        """Call it whenever the queues have followed the alerts, before any of them is sent."""
        delivered = self.recent_ends()
        heard = {notice.id for backlog in self.backlogs for notice in backlog.ends() if notice.announced}
        for backlog in self.backlogs:
            backlog.learn(delivered, heard)


class InstanceBacklog(Backlog):
    """Every delivery holds all the open alerts and the recent ends."""

    def __init__(
        self,
        severities: Collection[Severity],
        identify: Callable[[AlertKey], str],
        stored: Iterable[Notice],
        cluster: Cluster,
    ) -> None:
        super().__init__(severities, identify, stored)
        self._cluster = cluster
        self._renew_at = -math.inf
        self._held_since: dict[str, float] = {}
        """For the open alerts that it has accepted, and may not have passed on yet."""
        self._delayed = {notice.id for notice in self._notices.values() if not notice.announced}
        """These count as announced only once they are passed on, since little of them may be left."""
        cluster.backlogs.append(self)

    def idle_seconds(self) -> float | None:
        if self.waiting():
            return 0
        if self._notices or self._cluster.recent_ends():
            return max(self._renew_at - self._cluster.clock(), 0)
        return None

    def due(self) -> list[Notice]:
        ends = self._cluster.recent_ends()
        return [*ends.values(), *(notice for notice in self._notices.values() if notice.id not in ends)]

    def ends(self) -> list[Notice]:
        return [notice for notice in self._notices.values() if alert_of(notice).ended_at is not None]

    def learn(self, delivered: Collection[str], heard: Collection[str]) -> None:
        """Take in, by id, the ends that any instance has accepted and the episodes that any has announced."""
        for notice in self.ends():
            if notice.id in delivered:
                self._remove(notice.id)
                self._renew_at = -math.inf
            elif notice.id in heard and is_missed(notice):
                self._put(replace(notice, announced=True))

    def postpone(self, notices: Sequence[Notice]) -> None:
        """The instance may have restarted, so what it had yet to pass on counts as unannounced again."""
        for notice in list(self._notices.values()):
            if self._held_since.pop(notice.id, None) is not None:
                self._put(replace(notice, announced=False))
            if not self._notices[notice.id].announced:
                self._delayed.add(notice.id)

    def settle(self, notices: Sequence[Notice], *, accepted: bool) -> None:
        now = self._cluster.clock()
        self._renew_at = now + RENEW_SECONDS
        for notice in notices:
            if notice.id in self._notices and not notice.announced:
                self._held_since.setdefault(notice.id, now)
        for key, since in list(self._held_since.items()):
            if now - since >= PASSED_ON_SECONDS:
                del self._held_since[key]
                self._delayed.discard(key)
        super().settle(notices, accepted=accepted)
        for key in self._delayed & self._notices.keys():
            self._put(replace(self._notices[key], announced=False))
        if accepted:
            self._cluster.add_ends(notice for notice in notices if alert_of(notice).ended_at is not None)

    def _remove(self, notice_id: str) -> None:
        super()._remove(notice_id)
        self._held_since.pop(notice_id, None)
        self._delayed.discard(notice_id)
