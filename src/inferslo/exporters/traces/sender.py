"""The bounded queue of requests that wait for a span, and the thread that makes and sends them."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from inferslo.exporters.traces.backend import Backend
from inferslo.exporters.traces.sampling import CLASSES, Kept
from inferslo.exporters.traces.spans import SpanMaker, Traced
from inferslo.units import MINUTE

MAX_WAITING = 2048
FLUSH_SECONDS = 3.0

_MAX_BATCH = 128
"""Requests, which make at most 512 spans: the SDK's own batch size."""
_PAUSE_SECONDS = 1.0
_MORE_PAUSES_IF_HEALTHY = 4
_QUIET_SECONDS = 10 * MINUTE

log = logging.getLogger(__name__)


class Sender:
    def __init__(
        self,
        maker: SpanMaker,
        backend: Backend,
        on_exported: Callable[[Sequence[Traced]], None],
        log_errors: Callable[[], AbstractContextManager[None]],
        engine_lock: AbstractContextManager[object],
    ) -> None:
        """`engine_lock` is held while making each span, so that a scrape does not compete for the GIL."""
        self._maker, self._backend, self._engine_lock = maker, backend, engine_lock
        self._on_exported, self._log_errors = on_exported, log_errors
        self._waiting: dict[str, deque[Kept]] = {kind: deque() for kind in CLASSES}
        self._results: Counter[tuple[str, str]] = Counter()
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="traces", daemon=True)
        self._failure_logged = False
        self._failure_logged_at = -math.inf

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Send what is waiting, for a few seconds at most."""
        with self._changed:
            self._stopping.set()
            self._changed.notify()
        self._thread.join(FLUSH_SECONDS)
        if self._thread.is_alive():
            self._report("no answer before the agent stopped")
        with self._changed:
            for waiting in self._waiting.values():
                waiting.clear()
        self._backend.close()

    def add(self, requests: Sequence[Kept]) -> None:
        """Never blocks. A full queue drops the oldest request of the least wanted class."""
        with self._changed:
            for kept in requests:
                self._waiting[kept.kind].append(kept)
            for _ in range(self._count() - MAX_WAITING):
                dropped = next(filter(None, reversed(self._waiting.values()))).popleft()
                self._results[dropped.kind, "queue_full"] += 1
            self._changed.notify()

    def results(self) -> dict[tuple[str, str], int]:
        """Return how many requests of each class had each result."""
        with self._changed:
            return dict(self._results)

    def _count(self) -> int:
        return sum(map(len, self._waiting.values()))

    def _run(self) -> None:
        while requests := self._next():
            result = "send_failed"
            with self._log_errors():
                result = "exported" if self._send(requests) else result
            with self._changed:
                self._results.update((kept.kind, result) for kept in requests)
            # The first failure goes at once, in time for its alert. Those that follow share an export.
            if len(requests) < _MAX_BATCH:
                self._pause()

    def _pause(self) -> None:
        """An export costs far more than a span in it, so healthy requests wait longer for company."""
        self._stopping.wait(_PAUSE_SECONDS)
        with self._changed:
            self._changed.wait_for(self._is_send_due, _MORE_PAUSES_IF_HEALTHY * _PAUSE_SECONDS)

    def _is_send_due(self) -> bool:
        count = self._count()
        return self._stopping.is_set() or count >= _MAX_BATCH or count > len(self._waiting["healthy"])

    def _next(self) -> list[Kept]:
        """Wait for requests. Return none only when stopping."""
        with self._changed:
            self._changed.wait_for(lambda: self._count() or self._stopping.is_set())
            size = min(self._count(), _MAX_BATCH)
            return [next(filter(None, self._waiting.values())).popleft() for _ in range(size)]

    def _send(self, requests: Sequence[Kept]) -> bool:
        made = []
        for kept in requests:
            with self._engine_lock:
                made.append(self._maker.make(kept))
        problem = self._backend.send([span for _, spans in made for span in spans])
        if problem is None:
            self._on_exported([traced for traced, _ in made])
        self._report(problem)
        return problem is None

    def _report(self, problem: str | None) -> None:
        """Say once that the backend is failing, and once that it is back, even if it flaps."""
        address = self._backend.address
        if problem is None and self._failure_logged:
            log.info("spans reach %s again", address)
            self._failure_logged = False
        elif (
            problem
            and not self._failure_logged
            and time.monotonic() - self._failure_logged_at >= _QUIET_SECONDS
        ):
            advice = "check the endpoint, its protocol and its headers. Requests are still counted"
            log.warning("cannot send spans to %s (%s); %s", address, problem, advice)
            self._failure_logged, self._failure_logged_at = True, time.monotonic()
