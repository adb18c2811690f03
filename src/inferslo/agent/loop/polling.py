"""The agent's heartbeat: read what is new, store it with its position, evaluate the alerts."""

import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.handover import Inputs
from inferslo.agent.intake.losses import check_pipe, mark_pipe, record_gap
from inferslo.agent.loop.batch_size import BatchSize
from inferslo.agent.loop.poll_wait import PollWait
from inferslo.agent.loop.retention import Retention
from inferslo.agent.protocols import MetricSource, RequestListener, Service
from inferslo.catalogue import self_health as names
from inferslo.collector.clocks_ahead import ClocksAhead
from inferslo.collector.contract import Delivery, Input, SourceHealth
from inferslo.collector.stdin import Stdin
from inferslo.collector.tail import FRESH_REQUESTS, DamagedCheckpointError, Follower
from inferslo.config.sources import STDIN
from inferslo.exporters.metrics.counters import stored_counter
from inferslo.exporters.metrics.exposition import family
from inferslo.ledger.database import DamageError
from inferslo.ledger.recorder import Entry
from inferslo.units import MINUTE

POLL_SECONDS = 0.7
"""A line has to show within a second."""
GATHER_SECONDS = 3.0
"""Recording costs much the same for one line as for hundreds, so they gather unless a scrape comes."""
RETRY_SECONDS = 2.0
EVALUATE_SECONDS = 2.0

_SCRAPE_WAITS_SECONDS = 0.1
_FINISHING_SECONDS = 1.0
_LOSSES_FOUND_SECONDS = 2 * MINUTE
"""What is found missing so soon after a start was lost while the agent was down."""
_POSITIONS = "positions"


class Loop(Service, RequestListener, MetricSource):
    """Tests call `step`; the agent lets a thread do so."""

    def __init__(self, engine: Engine, inputs: Inputs | None = None) -> None:
        self._engine = engine
        sources = engine.config.sources
        self._files = [source for source in sources if source.path != STDIN]
        self._follower = self._resume()
        self._stdin = [Stdin(source, engine.make_decoder) for source in sources if source.path == STDIN][:1]
        self._piped: list[Delivery] = []
        self._pipe_open: bool | None = None
        """What the ledger has been told of standard input in this run."""
        self._piped_lost = False
        self._down_since = engine.monitor.last_request_at
        self._ahead = ClocksAhead(self._files, engine.make_decoder, engine.config.limits.clock_skew)
        self._starting = True
        self._batch_size = BatchSize()
        self._hurrying_since: float | None = None
        self._astray = False
        """Whether the follower has read past what is stored."""
        self._gaps_stored: Counter[str] = Counter()
        self.health: list[SourceHealth] = []
        self._evaluated_at = self._upkeep_at = -float("inf")
        longest_window = max((each.window.seconds for each in engine.objectives), default=0)
        self._retention = Retention(engine.ledger, engine.clock, longest_window)
        self._poll_wait, self._gathering = PollWait(), False
        self._thread: threading.Thread | None = None
        self.stepped_at: float | None = None
        """By the monotonic clock."""
        if inputs:
            self._take_over(inputs)

    def start(self) -> None:
        self._poll_wait = PollWait()
        self._thread = threading.Thread(target=self._run, name="loop", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._halt()
        self._follower.suspend()

    def drain(self, seconds: float) -> None:
        """Stop polling, read what is waiting for so long at most, and evaluate the alerts a last time."""
        self._halt()
        deadline = time.monotonic() + seconds
        # Even a short read may have left a writer waiting, and a pipe cannot be read again later.
        quiet_rounds = 0
        while quiet_rounds < 2 and time.monotonic() < deadline:
            self._evaluated_at = -float("inf") if quiet_rounds else self._evaluated_at
            quiet_rounds = 0 if self.step() == 0 else quiet_rounds + 1

    def close(self) -> None:
        self._halt()
        self._follower.close()

    def open_inputs(self) -> Inputs:
        """Return what the run after a reload needs in order to read on. Call it after `drain`."""
        stdin = self._stdin[0].unfinished() if self._stdin else None
        stored = not (self._astray or self._piped_lost or self._pipe_open is None)
        return Inputs(self._follower.open_logs(), stdin, stored, None if self._starting else self._paths())

    def rewind(self) -> None:
        """Go back to the stored positions, since a write has failed or the ledger is another."""
        self._follower.suspend()
        (follower := self._resume()).succeed(self._follower)
        self._follower, self._gaps_stored, self._astray = follower, Counter(), False

    def _paths(self) -> list[bytes]:
        return [os.fsencode(source.path) for source in self._files]

    def _take_over(self, inputs: Inputs) -> None:
        self._follower.adopt(inputs.logs, astray=not inputs.stored)
        self._starting = inputs.caught_up_with != self._paths()
        if inputs.stored:  # Otherwise the ledger says whether piped lines were lost.
            self._pipe_open = bool(inputs.stdin and not inputs.stdin.ended)
        if inputs.stdin and self._stdin:
            source = next(source for source in self._engine.config.sources if source.path == STDIN)
            self._piped = [self._stdin[0].resume(inputs.stdin, source, self._engine.make_decoder)]

    def recount(self, seconds: float) -> None:
        """Catch up for so long at most, from positions that have gone back. Piped lines are missing."""
        self._starting = True
        self._piped_lost |= bool(self._stdin)
        self._down_since = self._engine.monitor.last_request_at
        deadline = time.monotonic() + seconds
        while self._read(self._engine.clock.unstepped()) and time.monotonic() < deadline:
            pass

    def step(self) -> float:
        """Do one round, and return how long to wait before the next."""
        self._engine.check_clock()
        engine, now = self._engine, self._engine.clock.unstepped()
        wait = self._try_reading()
        if wait == RETRY_SECONDS and engine.ledger_problem:
            wait = self._try_reading()  # The fallback ledger may just have taken over.
        with engine.log_errors("upkeep"):
            engine.tidy()
        since = now if self._hurrying_since is None else self._hurrying_since
        self._hurrying_since = since if wait == 0 else None
        # Under heavy traffic each pause leaves more than one round takes. That is no backlog: let it be read.
        finishing = wait == 0 and now - since < _FINISHING_SECONDS
        if now - self._evaluated_at >= EVALUATE_SECONDS and not finishing:
            self._evaluated_at = now
            with engine.log_errors("alerts"):
                engine.evaluate(behind=wait == 0 or (wait == RETRY_SECONDS and bool(engine.ledger_problem)))
            with engine.log_errors("upkeep"):
                self.health = [health for one in self._inputs for health in one.health()]
                self._upkeep(now)
        self.stepped_at = time.monotonic()
        return wait

    def freshen(self) -> None:
        """Have the lines that are gathering counted. Hold no lock."""
        self._poll_wait.cut_short(POLL_SECONDS, _SCRAPE_WAITS_SECONDS)

    def on_entry(self, entry: Entry, now: float) -> None:
        self._batch_size.saw(entry.scopes)

    def metrics(self, now: float) -> Iterator[Metric]:
        sources = [({"source": health.source}, health) for health in self.health]
        yield family(names.SOURCE_UP, ((key, float(health.problem is None)) for key, health in sources))
        yield family(names.SOURCE_FILES, ((key, health.files) for key, health in sources))
        yield family(names.SOURCE_UNREAD, ((key, health.unread_bytes) for key, health in sources))
        for spec in (names.READ, names.REJECTED, names.IGNORED, names.NOTICES, names.SOURCE_GAPS):
            yield stored_counter(self._engine.counters, spec)

    @property
    def _inputs(self) -> list[Input]:
        return [self._follower, *self._stdin]

    def _run(self) -> None:
        wait = self.step()
        while self._poll_wait.take(GATHER_SECONDS if self._gathering and wait == POLL_SECONDS else wait):
            wait = self.step()

    def _try_reading(self) -> float:
        with self._engine.log_errors("reading"):
            return 0 if self._read(self._engine.clock.unstepped()) else POLL_SECONDS
        return RETRY_SECONDS

    def _halt(self) -> None:
        self._poll_wait.end()
        if self._thread and self._thread.is_alive():
            self._thread.join()

    def _resume(self) -> Follower:
        with self._engine.lock:
            positions = self._engine.ledger.kv.get(_POSITIONS)
        try:
            return Follower(self._files, self._engine.make_decoder, positions)
        except DamagedCheckpointError as error:
            raise DamageError(str(error)) from None

    def _read(self, now: float) -> bool:
        """Store a bounded part of each input, and return whether more is waiting."""
        engine = self._engine
        if self._pipe_open is None:
            with engine.lock:
                check_pipe(engine, engine.monitor.last_request_at)
            self._pipe_open = False
        if not self._piped:  # What a failed transaction left here exists nowhere else.
            self._piped = [delivery for stdin in self._stdin for delivery in stdin.poll(now)]
        try:
            if self._astray:
                self.rewind()
            read = self._batch_size.poll(self._follower, now)
            deliveries = [*(self._ahead.correct(one, engine.clock()) for one in read), *self._piped]
            behind = any(one.behind for one in self._inputs)
            if self._starting:
                fresh = 0 if behind else FRESH_REQUESTS
                deliveries = [replace(delivery, fresh_requests=fresh) for delivery in deliveries]
            self._store(deliveries)
        except Exception as error:
            if not isinstance(error, sqlite3.Error):
                self._piped_lost |= bool(self._piped)
                self._piped = []
            self._follower.suspend()
            self._astray = True
            raise
        self._piped = []
        self._starting &= behind
        # A pipe would fill up, and hold up its writer.
        self._gathering = any(one.decoded.requests > 1 for one in deliveries) and not self._stdin
        return behind

    def _store(self, deliveries: list[Delivery]) -> None:
        """Count them in one transaction with the positions, and with what has been lost."""
        engine, positions = self._engine, self._follower.checkpoint()
        pipe_open = any(not stdin.ended for stdin in self._stdin)
        if not (deliveries or positions is not None or self._piped_lost or pipe_open != self._pipe_open):
            return
        gaps = self._follower.gaps - self._gaps_stored
        just_started = engine.clock() - engine.first_started_at < _LOSSES_FOUND_SECONDS
        with engine.transaction():
            for delivery in deliveries:
                engine.record(delivery)
            if positions is not None:
                engine.ledger.kv.set(_POSITIONS, positions)
            for source, times in gaps.items():
                record_gap(engine, source, self._down_since if just_started else None, times)
            if self._piped_lost:
                record_gap(engine, STDIN, self._down_since)
            if self._piped_lost or pipe_open != self._pipe_open:
                mark_pipe(engine, is_open=pipe_open)
        self._gaps_stored += gaps
        self._pipe_open, self._piped_lost = pipe_open, False

    def _upkeep(self, now: float) -> None:
        if now - self._upkeep_at < MINUTE:
            return
        engine = self._engine
        self._upkeep_at = now
        with engine.transaction():
            engine.ledger.receipts.expire(engine.clock())
            self._retention.tick()
