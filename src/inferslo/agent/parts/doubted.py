"""Raises a ticket while a source's counts are in doubt, where a command that reads files would refuse."""

from collections.abc import Collection, Iterator

from inferslo.agent.protocols import AlertSource, RequestListener
from inferslo.ledger.recorder import Entry
from inferslo.records import BlindSpot
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.units import HOUR

_KEY = AlertKey("lines_in_doubt", "ticket")
_LASTS_SECONDS = HOUR
"""After the last such request. A rotated log has to show the doubt afresh, and a quiet one is slow to."""


class Doubted(RequestListener, AlertSource):
    """A reload forgets the doubt, since the new configuration may have settled it."""

    def __init__(self) -> None:
        self._latest: tuple[float, BlindSpot] | None = None

    def on_entry(self, entry: Entry, now: float) -> None:
        for spot in entry.batch.blind():
            if spot.hides == "requests":
                self._latest = now, spot

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> Iterator[Condition]:
        if self._latest and abs(now - self._latest[0]) < _LASTS_SECONDS:
            spot = self._latest[1]
            yield Condition(_KEY, f"the counts may be wrong: {spot.reason}; {spot.fix}")
