"""Dates, judges and stores what a source delivered, and says what was wrong with it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from msgspec import Struct

from inferslo.catalogue.requests import ATTEMPTS
from inferslo.catalogue.self_health import IGNORED, NOTICES, READ, REJECTED
from inferslo.config.schema import Config
from inferslo.ledger.attempts import TARGETS, record_attempts
from inferslo.ledger.counters import Counters
from inferslo.ledger.ingest.delivery import Delivery, Notice
from inferslo.ledger.ingest.notices import entry_notices, future_notice
from inferslo.ledger.recorder import Entry, Recorder
from inferslo.ledger.store import Ledger
from inferslo.records import Batch, Floats, Ints, Mask, Request
from inferslo.slo.objective import Objective
from inferslo.units import MINUTE


class Dated(Struct, frozen=True):
    ts: Floats
    """The time under which each row of a batch is stored. Every row has one."""
    notices: Sequence[Notice] = ()
    in_budgets: Mask | None = None
    """The rows that spend budgets; the others count in totals only. None is all."""


class Dating(Protocol):
    """Chooses times, which is all that differs between live input and saved files.

    It is given each row's own time, or NaN if that is missing, zero or too far in the future.
    """

    def requests(self, delivery: Delivery, times: Sequence[Floats], now: float) -> Iterable[Dated]:
        """Date each of the delivery's batches that is not empty."""

    def attempts(self, ts: Floats, now: float) -> Floats: ...

    def usage(self, ts: Floats, now: float) -> Floats: ...

    def rejected(self, delivery: Delivery, entries: Sequence[Entry], now: float) -> Ints:
        """Return the minutes over which to spread rejected lines, which have no time of their own."""


class Recorded(Struct, frozen=True):
    entries: list[Entry]
    """One for each batch that was not empty."""
    notices: list[Notice]
    """The decoder's, and then those from dating and judging."""
    rejected_minutes: Ints
    """The minute under which each rejected line was stored."""


class Pipeline:
    """Call its methods inside a ledger transaction. Attempts are joined into calls before `record`."""

    def __init__(
        self,
        ledger: Ledger,
        objectives: Sequence[Objective],
        config: Config,
        dating: Dating,
        counters: Counters | None = None,
    ) -> None:
        """Only the agent passes `counters`, since nothing scrapes a report's temporary ledger."""
        self._ledger, self._limits = ledger, config.limits
        self._dating, self._counters = dating, counters
        self._recorder = Recorder(ledger, objectives, config)
        self.pricer = self._recorder.pricer

    def record(self, delivery: Delivery, now: float) -> Recorded:
        decoded = delivery.decoded
        batches = list(filter(len, decoded.batches))
        dates = self._dating.requests(delivery, [self._usable_times(batch, now) for batch in batches], now)
        entries, notices = [], list(decoded.notices)
        for batch, dated in zip(batches, dates, strict=True):
            if future := int(np.count_nonzero(batch.ts > now + self._limits.clock_skew)):
                notices.append(future_notice(future, self._limits))
            entry = self._recorder.record(replace(batch, ts=dated.ts), dated.in_budgets, delivery.source)
            if self._counters:
                self._counters.observe(entry, now)
            notices += [*dated.notices, *entry_notices(entry, self._limits)]
            entries.append(entry)
        rejected = _spread(decoded.rejected.total(), self._dating.rejected(delivery, entries, now))
        if len(rejected):
            self._recorder.record_rejected(rejected)
        if self._counters:
            _count_lines(self._counters, delivery, notices)
        return Recorded(entries, notices, rejected)

    def record_attempts(self, batch: Batch, now: float) -> None:
        """Count the rows that have a call id, by provider, model and deployment. They spend no budget."""
        ts = self._dating.attempts(self._usable_times(batch, now), now)
        added = record_attempts(self._ledger, batch, ts, self._limits.combinations)
        if self._counters:
            self._counters.add(ATTEMPTS, {tuple(value for _, value in key): n for key, n in added.items()})
            self._counters.drop_unlisted(TARGETS, [ATTEMPTS])

    def record_usage(self, rows: Sequence[Request], now: float) -> None:
        """Add tokens and cost that belong to no request of their own, such as a failed attempt's."""
        if not rows:
            return
        batch = Batch.of(rows)
        ts = self._dating.usage(self._usable_times(batch, now), now)
        priced, scopes = self._recorder.record_usage(replace(batch, ts=ts))
        if self._counters:
            self._counters.observe_usage(priced, scopes)

    def _usable_times(self, batch: Batch, now: float) -> Floats:
        # Writers put zero where they have no time.
        return np.where((batch.ts >= MINUTE) & (batch.ts <= now + self._limits.clock_skew), batch.ts, np.nan)


def _count_lines(counters: Counters, delivery: Delivery, notices: Sequence[Notice]) -> None:
    source, decoded = delivery.source, delivery.decoded
    noticed: Counter[tuple[str, ...]] = Counter()
    for notice in notices:
        noticed[source, notice.kind] += notice.count
    counters.add(NOTICES, noticed)
    counters.add(READ, {(source,): decoded.requests})
    counters.add(IGNORED, {(source,): decoded.ignored})
    counters.add(REJECTED, {(source, reason): lines for reason, lines in decoded.rejected.items()})


def _spread(lines: int, minutes: Ints) -> Ints:
    """Return a minute for each of so many lines, evenly from these."""
    return minutes[np.arange(lines) * len(minutes) // max(lines, 1)]
