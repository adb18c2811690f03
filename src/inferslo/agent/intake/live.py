"""The running agent's use of the ingest pipeline: how live input is dated, and what is logged about it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from inferslo.agent.intake.input_log import InputLog
from inferslo.agent.intake.writer_clocks import WriterClocks
from inferslo.collector.clocks_ahead import FutureHistory
from inferslo.config.schema import Config
from inferslo.ledger.counters import Counters
from inferslo.ledger.ingest.delivery import Delivery
from inferslo.ledger.ingest.notices import lag_notice
from inferslo.ledger.ingest.pipeline import Dated, Pipeline, Recorded
from inferslo.ledger.recorder import Entry
from inferslo.ledger.store import Ledger
from inferslo.records import Floats, Ints
from inferslo.slo.windows import minute_of
from inferslo.units import MINUTE

_UNDATED_BACKLOG_SECONDS = 45 * MINUTE
"""A backlog without usable times may be of any age. This is too old to start a page, under any policy."""


class Intake:
    def __init__(self, ledger: Ledger, config: Config, counters: Counters, clocks: WriterClocks) -> None:
        self.pipeline = Pipeline(ledger, config.objectives, config, LiveDating(clocks), counters)
        self._clocks = clocks
        self._future_history = FutureHistory(config.limits.clock_skew)
        self._input_log = InputLog()

    def observe_attempts(self, delivery: Delivery, now: float) -> None:
        """Learn a writer's lag as its attempts arrive. Once they have been held, they look like history."""
        if times := [batch.ts for batch in delivery.decoded.batches if batch.call_ids]:
            ts = np.concatenate(times)
            arrival = replace(delivery, origin=f"attempts in {delivery.origin}")
            self._clocks.redate(arrival, np.where(ts >= MINUTE, np.minimum(ts, now), np.nan), now)

    def record(self, delivery: Delivery, now: float) -> Recorded:
        """Call it inside a transaction."""
        delivery = self._future_history.correct(delivery, now)
        recorded = self.pipeline.record(delivery, now)
        decoded = replace(delivery.decoded, notices=recorded.notices)
        self._input_log.tell(replace(delivery, decoded=decoded), now)
        return recorded


class LiveDating:
    """No request ends after it is read, and one without a time ended when its line was written."""

    def __init__(self, clocks: WriterClocks) -> None:
        self._clocks = clocks

    def requests(self, delivery: Delivery, times: Sequence[Floats], now: float) -> Iterator[Dated]:
        written_at, remaining = _written_at(delivery, now), delivery.decoded.requests
        for own in times:
            ts, lagging = self._clocks.redate(delivery, np.minimum(own, now), now)
            if delivery.fresh_requests is not None:
                old = ts[: max(remaining - delivery.fresh_requests, 0)]
                old[np.isnan(old)] = min(written_at, now - _UNDATED_BACKLOG_SECONDS)
            ts[np.isnan(ts)] = written_at
            remaining -= len(ts)
            yield Dated(ts, [lag_notice(lagging)] if lagging else ())

    def attempts(self, ts: Floats, now: float) -> Floats:
        return np.fmin(ts, now)

    usage = attempts

    def rejected(self, delivery: Delivery, entries: Sequence[Entry], now: float) -> Ints:
        return entries[-1].minute if entries else np.array([minute_of(_written_at(delivery, now))])


def _written_at(delivery: Delivery, now: float) -> float:
    """Return when the delivery's file was last written, or else now."""
    return now if (delivery.written_at or 0) < MINUTE else min(delivery.written_at or now, now)
