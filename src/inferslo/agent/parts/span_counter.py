"""Stores the spans of each export, and counts their calls once these are over."""

from collections import Counter

import numpy as np

from inferslo.agent.protocols import Storage
from inferslo.collector.contract import Delivery
from inferslo.collector.findings import notify
from inferslo.collector.otlp.counting import Counted
from inferslo.collector.otlp.export import HOW_TO_MARK, Columns, Export
from inferslo.collector.otlp.holding import HeldSpans
from inferslo.collector.otlp.hops import Hops
from inferslo.config.schema import Config
from inferslo.ledger.ingest.pipeline import Pipeline

SOURCE = "otlp"

_UNRELATED_BEFORE_NOTICE = 100
"""A server's start-up alone makes a dozen spans."""


class SpanCounter:
    def __init__(self, storage: Storage, config: Config, pipeline: Pipeline, hops: Hops) -> None:
        self._storage, self._config, self._pipeline = storage, config, pipeline
        self.held = HeldSpans(storage.ledger, config.otlp)
        self.held.hops = hops
        self.results: Counter[str] = Counter()
        """What became of each span that is not still held."""
        self._has_seen_request = False

    def store(self, export: Export) -> int:
        """Put its requests' spans on the disk, and return how many of them had been sent before."""
        storage, spans, decoded = self._storage, export.requests, export.decoded
        columns = Columns(export, self._config.otlp, self._config.limits.label_length) if spans else None
        results, parts = Counter(export.others), []
        with storage.lock:
            with storage.transaction(durable=bool(spans)):
                now = storage.clock()
                if columns:
                    new = np.array([storage.ledger.receipts.claim(b"span " + one.key, now) for one in spans])
                    checks = int(np.count_nonzero(new & columns.housekeeping))
                    decoded.ignored += checks
                    results.update(retried=len(spans) - int(new.sum()), housekeeping=checks)
                    rows = new & ~columns.housekeeping
                    parts = columns.parts(rows, decoded)
                    if any(part.call_id for part in parts):
                        self._pipeline.record_attempts(columns.batch.take(np.flatnonzero(rows)), now)
                self._has_seen_request |= bool(spans)
                unrelated = self.results["unrelated"] + results["unrelated"]
                if not self._has_seen_request and unrelated >= _UNRELATED_BEFORE_NOTICE:
                    notify(decoded, "no_requests", f"no span so far is a call to a model; {HOW_TO_MARK}")
                storage.record(Delivery(SOURCE, SOURCE, decoded))
                results += self._record(self.held.add(parts, export.hops, now), now)
            self.results += results
        return results["retried"]

    def release(self, *, asked: bool) -> None:
        storage = self._storage
        with storage.lock:
            if self.held.is_due(now := storage.clock(), asked=asked):
                with storage.transaction():
                    results = self._record(self.held.release(now, asked=asked), now)
                self.results += results

    def _record(self, counted: Counted, now: float) -> Counter[str]:
        if counted.results:
            self._pipeline.record_usage(counted.usage, now)
            self._storage.record(Delivery(SOURCE, SOURCE, counted.decoded()))
        return counted.results
