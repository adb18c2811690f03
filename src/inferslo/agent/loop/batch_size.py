"""How much of a backlog goes into one transaction: much for speed, but not so much that scrapes are late."""

from collections.abc import Sequence
from itertools import groupby

from inferslo.collector.contract import Delivery
from inferslo.collector.tail import Follower
from inferslo.records import Labels

_ENOUGH_REQUESTS, _MAX_BLOCKS = 28_000, 4
_MANY_SCOPES, _ENOUGH_WITH_MANY = 100, 8_000
"""With many series a scrape is slow by itself, and has less time to wait for a batch."""
_SIP_BYTES, _LONG_BACKLOG_BYTES = 2**15, 2**23
_FEW_NEW_SCOPES, _MAX_SCOPES = 30, 1_000


class BatchSize:
    def __init__(self) -> None:
        self._scopes: set[Labels] = set()
        self._sipping = True
        """A new route or model is slow to store and to show, so a backlog starts slowly while they come."""

    def saw(self, scopes: Sequence[Labels]) -> None:
        before = len(self._scopes)
        if before < _MAX_SCOPES:
            self._scopes.update(scopes)
        self._sipping &= len(self._scopes) - before > _FEW_NEW_SCOPES

    def poll(self, follower: Follower, now: float) -> list[Delivery]:
        """Join a few blocks, since much of the cost of recording is the same for any batch."""
        deliveries = list(follower.poll(now, _SIP_BYTES if self._sipping else None))
        if self._sipping and follower.behind and any(one.decoded.requests for one in deliveries):
            unread = sum(health.unread_bytes for health in follower.health())
            if unread > _LONG_BACKLOG_BYTES:
                return deliveries
        enough = _ENOUGH_REQUESTS if 0 < len(self._scopes) <= _MANY_SCOPES else _ENOUGH_WITH_MANY
        for _ in range(_MAX_BLOCKS - 1):
            if not follower.behind or sum(one.decoded.requests for one in deliveries) >= enough:
                break
            deliveries += follower.poll(now)
        return [Delivery.joined(list(run)) for _, run in groupby(deliveries, lambda one: one.origin)]
