"""The ledger: its tables behind one connection, written in transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from inferslo.config.objectives import RETENTION_SECONDS
from inferslo.ledger.advice import AdviceLog
from inferslo.ledger.alerts import AlertLog
from inferslo.ledger.breakdowns import Breakdowns
from inferslo.ledger.costs.busy import Busy
from inferslo.ledger.costs.hardware_uptime import HardwareUptime
from inferslo.ledger.costs.table import Costs
from inferslo.ledger.kv import KeyValues
from inferslo.ledger.outbox import Outbox
from inferslo.ledger.places import StoredPlaces
from inferslo.ledger.receipts import Receipts
from inferslo.ledger.requests import RequestSamples
from inferslo.ledger.samples import Samples
from inferslo.ledger.series import Series
from inferslo.ledger.sums import DAYS, MINUTES, QUARTER_HOURS, Sums
from inferslo.slo.windows import minute_of
from inferslo.units import DAY, MINUTE

_MIN_DETAIL_SECONDS = 31 * DAY
_SLACK_SECONDS = 4 * DAY  # A quarter may be two days longer than its usual length.


def size_bytes(db: sqlite3.Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    return int(db.execute(query).fetchone()[0])


class _SwappableConnection:
    """Stands between the tables and the connection, so that all can be moved to another one at once."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.use(db)

    def use(self, db: sqlite3.Connection) -> None:
        self.execute, self.executemany = db.execute, db.executemany


class Ledger:
    """Not safe for two threads at once: its owner holds a lock."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._shared = db, _SwappableConnection(db)
        db = cast(sqlite3.Connection, self._shared)
        self.kv = KeyValues(db)
        self.series = Series(db)
        self.places = StoredPlaces(db, self.series)
        self.sums = Sums(db, self.series)
        self.breakdowns = Breakdowns(db)
        self.costs = Costs(db)
        self.hardware_uptime = HardwareUptime(db)
        self.busy = Busy(db)
        self.alerts = AlertLog(db)
        self.advice = AdviceLog(db)
        self.requests = RequestSamples(db)
        self.receipts = Receipts(db)
        self.samples = Samples(db, self.series)
        self.outbox = Outbox(db)

    def move_to(self, db: sqlite3.Connection) -> None:
        """Use another database from now on. Call it outside any transaction."""
        self._db = db
        self._shared.use(db)
        self.breakdowns.forget()
        self.series.forget()
        self.places.forget()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Store everything or nothing. A durable one is on the disk itself when it returns."""
        if durable:
            self._db.execute("PRAGMA synchronous = FULL")
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield
            self._db.execute("COMMIT")
        except BaseException:
            self.breakdowns.forget()
            self.series.forget()
            self.places.forget()
            self._db.rollback()
            raise
        finally:
            if durable:
                self._db.execute("PRAGMA synchronous = NORMAL")

    def try_writing(self) -> None:
        """Write as much as a block of requests does, since a nearly full disk may still take one row."""
        self.kv.set("write_test", os.urandom(2**17))
        self.kv.delete("write_test")

    def size_bytes(self) -> int:
        return size_bytes(self._db)

    @property
    def minutes_kept_from(self) -> int:
        """The first minute that is still there by itself; before it there are quarter hours."""
        return int(self.kv.get("minutes_kept_from") or 0)

    def expire(self, now: float, longest_window_seconds: int) -> None:
        """Coarsen what no window needs by the minute, and drop what is over 400 days old."""
        detail_seconds = max(longest_window_seconds, _MIN_DETAIL_SECONDS) + _SLACK_SECONDS
        detailed_from = minute_of(now - detail_seconds) // DAYS * DAYS
        kept_from = minute_of(now - RETENTION_SECONDS - _SLACK_SECONDS) // DAYS * DAYS
        self.sums.expire(MINUTES, detailed_from)
        self.kv.set("minutes_kept_from", b"%d" % max(detailed_from, self.minutes_kept_from))
        for width in (QUARTER_HOURS, DAYS):
            self.sums.expire(width, kept_from)
        for table in (self.breakdowns, self.costs):
            table.expire(kept_from)
            table.coarsen(detailed_from)
        self.series.expire(kept_from - 2 * DAYS)  # A row of costs or breakdowns may end a day later.
        self.hardware_uptime.expire(kept_from * MINUTE)
        self.busy.expire(kept_from * MINUTE)
        self.samples.expire(now)
        self.outbox.expire(now)
        self.advice.expire(now - RETENTION_SECONDS)
        self.alerts.expire(now - RETENTION_SECONDS)
