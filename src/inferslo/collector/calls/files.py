"""Joins the calls of whole files, which may be named in any order."""

from collections.abc import Iterator

from inferslo.collector.calls.attempts import Origin
from inferslo.collector.calls.joiner import Joiner
from inferslo.collector.calls.output import Joined
from inferslo.ledger.pricing.pricer import Pricer
from inferslo.records import Batch

_LOOKAHEAD_ROWS = 100_000
"""Lines are joined so many at a time, so that a success finds an attempt that is read after it."""


class FileJoiner:
    def __init__(self, pricer: Pricer) -> None:
        self._joiner = Joiner(pricer)
        self._waiting: list[tuple[Origin, Batch]] = []
        self._rows = 0

    def add(self, source: str, batch: Batch) -> Iterator[Joined]:
        if batch.call_ids is None:
            yield Joined([(Origin(source), batch)], [], 0)
            return
        self._waiting.append((Origin(source), batch))
        self._rows += len(batch)
        if self._rows >= _LOOKAHEAD_ROWS:
            yield self._join()

    def finish(self) -> Iterator[Joined]:
        yield self._join()
        yield self._joiner.finish()

    def _join(self) -> Joined:
        batches, self._waiting, self._rows = self._waiting, [], 0
        return self._joiner.add(batches, now=0)
