"""Delivers one receiver's queue, on a thread of its own so that a dead receiver delays no other."""

import logging
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property

import httpx

from inferslo.exporters.notifiers.backlog import Backlog
from inferslo.exporters.notifiers.receiver import BaseReceiver, Result, new_client
from inferslo.units import printable

_FIRST_RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class DeliveryWorker:
    """Sends, retries and rate-limits. The agent's thread calls `step`, and tests call it directly."""

    def __init__(
        self,
        receiver: BaseReceiver,
        backlog: Backlog,
        lock: AbstractContextManager[object],
        save: Callable[[], None],
        surviving: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`lock` guards the backlog, and is never held during a request. `save` stores the backlog."""
        self.receiver = receiver
        self.backlog = backlog
        self.results = Counter(sent=0, failed=0, refused=0)
        self._lock = lock
        self._save = save
        self._surviving = surviving
        self._failures = 0
        self._problem: str | None = None
        self._not_before = self._refilled_at = -math.inf
        self._deadline = math.inf
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"notifier {receiver.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def nudge(self) -> None:
        self._wake.set()

    def finish_by(self, deadline: float) -> None:
        """Send what can be sent by this monotonic time, and then stop."""
        self._deadline = deadline
        self.nudge()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join(max(self._deadline - time.monotonic(), 0))

    def step(self, clock: Callable[[], float] = time.monotonic) -> float | None:
        """Make one delivery if it is time. Return how long to wait, or None if nothing is queued."""
        with self._lock:
            if (idle := self.backlog.idle_seconds()) != 0:
                return idle
            if (early := self._not_before - clock()) > 0:
                return early
            notices = self.receiver.batch(self.backlog.due())
        result = Result("failed", "an unexpected error, which is logged above")
        with self._surviving():
            result = self.receiver.post(self._client, self.receiver.requests(notices))
        with self._lock:
            if result.word == "failed":
                self.backlog.postpone(notices)
            else:
                self.backlog.settle(notices, accepted=result.word == "sent")
                self._save()
        if result.requests:
            self._report(result)
            self._schedule_next(result, clock())
        return 0

    @cached_property
    def _client(self) -> httpx.Client:
        return new_client()

    def _schedule_next(self, result: Result, now: float) -> None:
        pace = self.receiver.PACE
        waits = [result.wait_seconds, pace.gap_seconds * result.requests]
        if result.word == "failed":
            longest = min(_FIRST_RETRY_SECONDS * 2 ** min(self._failures, 10), pace.longest_retry_seconds)
            waits.append(random.uniform(longest / 2, longest))
            self._failures += 1
        else:
            self._failures = 0
            self._refilled_at = max(self._refilled_at, now) + pace.refill_seconds
            waits.append(self._refilled_at - now - (pace.burst - 1) * pace.refill_seconds)
        self._not_before = now + max(waits)

    def _report(self, result: Result) -> None:
        name = printable(self.receiver.name)
        self.results[result.word] += 1
        if result.problem and result.problem != self._problem:
            fate = "It will be tried again" if result.word == "failed" else "The message is dropped"
            log.error("cannot notify %s: %s. %s.", name, result.problem, fate)
        elif self._problem and not result.problem:
            log.info("notifications reach %s again", name)
        self._problem = result.problem

    def _run(self) -> None:
        while True:
            self._wake.clear()
            deadline = self._deadline
            wait: float | None = self.receiver.PACE.longest_retry_seconds
            with self._surviving():
                wait = self.step()
            if deadline < math.inf and (wait is None or time.monotonic() + wait > deadline):
                break
            self._wake.wait(wait)
        if "_client" in vars(self):
            self._client.close()
