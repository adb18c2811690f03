"""Tells the operator of flawed input, without flooding the log and without quoting the input."""

import logging
from collections import Counter

from inferslo.collector.contract import Delivery
from inferslo.units import HOUR, MINUTE

_FIRST_REJECTIONS = 3
_MAX_NOTICES = 200

log = logging.getLogger(__name__)


class InputLog:
    def __init__(self) -> None:
        self._rejected: Counter[tuple[str, str]] = Counter()
        self._shown: Counter[tuple[str, str]] = Counter()
        self._shown_at: dict[tuple[str, str], float] = {}
        self._noticed: set[tuple[str, str]] = set()
        self._noticed_since = 0.0

    def tell(self, delivery: Delivery, now: float) -> None:
        """Log the first few rejections for each reason, then one a minute, and each notice once an hour."""
        source, decoded = delivery.source, delivery.decoded
        self._rejected.update({(source, reason): lines for reason, lines in decoded.rejected.items()})
        for rejection in decoded.rejections:
            key = (source, rejection.reason)
            if self._shown[key] < _FIRST_REJECTIONS or abs(now - self._shown_at[key]) >= MINUTE:
                self._shown[key] += 1
                self._shown_at[key] = now
                place = f"{delivery.origin}:{rejection.line}"
                so_far = f"{self._rejected[key]:,} so far as {rejection.reason}"
                log.warning("%s: line rejected (%s): %s", place, so_far, rejection.message)
        if abs(now - self._noticed_since) >= HOUR:
            self._noticed, self._noticed_since = set(), now
        for notice in decoded.notices:
            if (source, notice.message) not in self._noticed and len(self._noticed) < _MAX_NOTICES:
                self._noticed.add((source, notice.message))
                log.warning("%s: %s", delivery.origin, notice.message)
