"""How the ingest pipeline dates the lines of saved files."""

from collections.abc import Iterator, Sequence

import numpy as np

from inferslo.ledger.budgets import UNDATED
from inferslo.ledger.ingest.delivery import Delivery
from inferslo.ledger.ingest.pipeline import Dated
from inferslo.ledger.recorder import Entry
from inferslo.records import Floats, Ints
from inferslo.units import MINUTE


class FileDating:
    """A line keeps its own time. One without goes in the first minute of 1970, which no replay reads."""

    def __init__(self, budgets_until: float | None) -> None:
        """Requests after `budgets_until` count in totals only."""
        self._budgets_until = budgets_until
        self._latest_minutes: Ints = np.array([UNDATED.start])

    def requests(self, delivery: Delivery, times: Sequence[Floats], now: float) -> Iterator[Dated]:
        for own in times:
            ts = self.attempts(own, now)
            yield Dated(ts, in_budgets=None if self._budgets_until is None else ts <= self._budgets_until)

    def attempts(self, ts: Floats, now: float) -> Floats:
        if len(known := ts[~np.isnan(ts)]):
            self._latest_minutes = (known / MINUTE).astype(np.int64)
        return self.usage(ts, now)

    def usage(self, ts: Floats, now: float) -> Floats:
        return np.where(np.isnan(ts), UNDATED.start * MINUTE, ts)

    def rejected(self, delivery: Delivery, entries: Sequence[Entry], now: float) -> Ints:
        return self._latest_minutes

    def end_block(self) -> None:
        """If the next block has only rejected lines, they go in the minute of this one's last request."""
        self._latest_minutes = self._latest_minutes[-1:]
