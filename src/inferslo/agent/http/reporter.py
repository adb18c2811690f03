"""The running agent's reports, and what it must note for them that no sum tells."""

import sqlite3
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from inferslo.agent.engine import Engine
from inferslo.agent.http import backlog_outages
from inferslo.errors import UsageError
from inferslo.ledger import database
from inferslo.ledger.counters import LATE_SECONDS
from inferslo.ledger.recorder import Entry
from inferslo.ledger.store import Ledger
from inferslo.reports.history.unwatched import Replays, Unwatched, merged
from inferslo.reports.time_arguments import TimeArguments
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE

if TYPE_CHECKING:
    from inferslo.reports.model import Report


class Reporter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._one_at_a_time = threading.Lock()
        self._replays = Replays()
        self._backlogs: list[Span] = []
        self._read_late: Span | None = None
        """From the first to the last minute read late, until they have been searched for outages."""
        self._searched_at = 0.0

    def report(self, asked: TimeArguments) -> "Report":
        """Read through a connection of its own, since scrapes and alerts wait for the engine's lock."""
        from inferslo.reports.build import asked_report

        engine = self._engine
        with self._one_at_a_time:
            # While the ledger has a problem the file is behind. Any error recurs below, if it is real.
            if engine.ledger_problem is None:
                with suppress(UsageError, sqlite3.Error), database.readable(engine.config.state_folder) as db:
                    return asked_report(Ledger(db), engine.profile, engine.clock(), asked, self._replays)
            with engine.lock:
                return asked_report(engine.ledger, engine.profile, engine.clock(), asked, self._replays)

    def add(self, entry: Entry, now: float) -> None:
        if (first := int(entry.minute.min())) < minute_of(now - LATE_SECONDS):
            known = self._read_late or Span(first, first)
            self._read_late = Span(min(known.start, first), max(known.stop, int(entry.minute.max()) + 1))
        for counts in entry.counts.values():
            bad = counts.minute[counts.bad > 0]
            if len(bad) and bad.min() < minute_of(now - LATE_SECONDS):
                self._backlogs = merged([*self._backlogs, Span(int(bad.min()), int(bad.max()) + 1)])

    def save(self, now: float) -> None:
        engine = self._engine
        # A writer that always lags must not cost a search at every tick.
        late = None if engine.behind or 0 < abs(now - self._searched_at) < MINUTE else self._read_late
        if not (self._backlogs or late):
            return
        unwatched = Unwatched.read(engine.ledger)
        unwatched.backlogs = merged([*unwatched.backlogs, *self._backlogs])
        if late:
            unwatched.outages = backlog_outages.updated(unwatched.outages, engine, late, now)
        with engine.transaction():
            unwatched.save(engine.ledger)
        self._backlogs = []
        if late:
            self._read_late, self._searched_at = None, now
