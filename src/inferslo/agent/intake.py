"""Writes what a source delivered to the ledger, in the running agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inferslo.agent.input_log import InputLog
from inferslo.agent.writer_clocks import WriterClocks
from inferslo.catalogue.self_health import IGNORED, NOTICES, READ, REJECTED
from inferslo.collector.clocks_ahead import FutureHistory
from inferslo.collector.contract import Delivery
from inferslo.collector.input_warnings import entry_notices, future_notice, lag_notice, spread
from inferslo.config.limits import Limits
from inferslo.exporters.metrics.counters import Counters
from inferslo.ledger.recorder import Entry, Recorder
from inferslo.records import Ints
from inferslo.slo.windows import minute_of
from inferslo.units import MINUTE

_UNDATED_BACKLOG_SECONDS = 45 * MINUTE
"""A backlog without usable times may be of any age. This is too old to start a page, under any policy."""


class Intake:
    def __init__(self, recorder: Recorder, counters: Counters, limits: Limits, clocks: WriterClocks) -> None:
        self._recorder = recorder
        self._counters = counters
        self._limits = limits
        self._clocks = clocks
        self._future_history = FutureHistory(limits.clock_skew)
        self._input_log = InputLog()

    def observe_attempts(self, delivery: Delivery, now: float) -> None:
        """Learn a writer's lag as its attempts arrive. Once they have been held, they look like history."""
        if times := [batch.ts for batch in delivery.decoded.batches if batch.call_ids]:
            ts = np.concatenate(times)
            arrival = replace(delivery, origin=f"attempts in {delivery.origin}")
            self._clocks.redate(arrival, np.where(ts >= MINUTE, np.minimum(ts, now), np.nan), now)

    def take(self, delivery: Delivery, now: float) -> list[Entry]:
        """Record a delivery, inside a transaction."""
        delivery = self._future_history.correct(delivery, now)
        decoded, source = delivery.decoded, delivery.source
        written_at, unread = _written(delivery, now), decoded.requests
        entries, notices = [], list(decoded.notices)
        for batch in filter(len, decoded.batches):
            latest = now + self._limits.clock_skew
            if future := int(np.count_nonzero(batch.ts > latest)):
                notices.append(future_notice(future, self._limits))
            # A request cannot have ended after it was read, and a zero is no time at all.
            ts = np.where((batch.ts >= MINUTE) & (batch.ts <= latest), np.minimum(batch.ts, now), np.nan)
            ts, lagging = self._clocks.redate(delivery, ts, now)
            if lagging:
                notices.append(lag_notice(lagging))
            if delivery.fresh_requests is not None:
                old = ts[: max(unread - delivery.fresh_requests, 0)]
                old[np.isnan(old)] = min(written_at, now - _UNDATED_BACKLOG_SECONDS)
            ts[np.isnan(ts)] = written_at
            unread -= len(batch)
            entry = self._recorder.record(replace(batch, ts=ts), source=source)
            self._counters.observe(entry, now)
            notices += entry_notices(entry, self._limits)
            entries.append(entry)
        self._recorder.record_rejected(rejected_minutes(delivery, entries, now))
        noticed: Counter[tuple[str, ...]] = Counter()
        for notice in notices:
            noticed[source, notice.kind] += notice.count
        self._counters.add(NOTICES, noticed)
        self._counters.add(READ, {(source,): decoded.requests})
        self._counters.add(IGNORED, {(source,): decoded.ignored})
        self._counters.add(REJECTED, {(source, reason): lines for reason, lines in decoded.rejected.items()})
        self._input_log.tell(replace(delivery, decoded=replace(decoded, notices=notices)), now)
        return entries


def rejected_minutes(delivery: Delivery, entries: Sequence[Entry], now: float) -> Ints:
    near = entries[-1].minute if entries else np.array([minute_of(_written(delivery, now))])
    return spread(delivery.decoded.rejected.total(), near)


def _written(delivery: Delivery, now: float) -> float:
    """Return the time for lines that have none: when their file was last written, or else now."""
    return now if (delivery.written_at or 0) < MINUTE else min(delivery.written_at or now, now)
