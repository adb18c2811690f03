"""Holds finished lines, and delivers them from a background thread."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from inferslo.instrument.destinations import (
    Destination,
    LineBatch,
    RefusedError,
    Target,
    Unusable,
    destination,
    spell,
)
from inferslo.instrument.safety import warn

MAX_WAITING = 20_000
EXIT_SECONDS = 2.0

_MAX_IN_PARCEL = 1_000
_HELD_CHECK_SECONDS = 0.25
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
# The agent remembers a key for 10 minutes. A later attempt could count the lines twice.
_GIVE_UP_SECONDS = 9 * 60

HeldLine = Callable[[bool | None], bytes]
"""Spells a failed attempt's line, given whether a retry follows it."""


class Outbox:
    def __init__(self, target: Destination) -> None:
        self._target = target
        self.start_afresh()

    def start_afresh(self) -> None:
        """Also called in a forked child, which has no thread and must leave its parent's lines alone."""
        # The garbage collector can call put() in the middle of another put(). SimpleQueue allows that.
        self._queue: SimpleQueue[bytes] = SimpleQueue()
        self._held: dict[HeldLine, float] = {}
        self._started = threading.Lock()
        self._counting = threading.RLock()
        self._hurry = threading.Event()
        self._next_check = 0.0
        self._taken = self._settled = self.dropped = 0

    def put(self, line: bytes) -> None:
        """Never waits."""
        with self._counting:
            if room := self._taken - self._settled < MAX_WAITING:
                self._taken += 1
                self._queue.put(line)
        if not room:
            self._drop(1, f"{MAX_WAITING:,} are already waiting for {self._target.name}")
        self._start()

    def hold(self, line: HeldLine, seconds: float) -> Callable[[bool], None]:
        """Keep a line back for this long at most, and return what releases it sooner."""
        self._held[line] = time.monotonic() + seconds
        if len(self._held) > MAX_WAITING:
            self._release(line, None)
        elif self._queue.empty():
            self._queue.put(b"")  # Wakes the thread, which sleeps for good while nothing is held.
        self._start()
        return partial(self._release, line)

    def flush(self, deadline: float) -> bool:
        self._release_due(float("inf"))
        goal = self._taken
        if self._settled < goal:
            self._hurry.set()
        while self._settled < goal and time.monotonic() < deadline:
            time.sleep(0.002)
        return self._settled >= goal

    @property
    def waiting(self) -> int:
        return self._taken - self._settled

    def _release(self, line: HeldLine, will_retry: bool | None) -> None:
        with self._counting:  # A flush must not pass between the two steps.
            if self._held.pop(line, None) is not None:
                self.put(line(will_retry))

    def _release_due(self, now: float) -> None:
        with self._counting:
            for line, due in self._held.copy().items():
                if due <= now:
                    self._release(line, None)

    def _start(self) -> None:
        if not self._started.acquire(blocking=False):
            return
        try:
            threading.Thread(target=self._run, name="inferslo-outbox", daemon=True).start()
        except RuntimeError:
            self._started.release()
            raise
        # multiprocessing ends its children without running atexit.
        if workers := sys.modules.get("multiprocessing.util"):
            workers.Finalize(None, _flush_at_exit, exitpriority=0)

    def _run(self) -> None:
        while True:
            lines = [self._next_line()]
            if self._target.linger_seconds and self._queue.qsize() < _MAX_IN_PARCEL:
                self._pause(self._target.linger_seconds)
            lines += [self._queue.get() for _ in range(min(self._queue.qsize(), _MAX_IN_PARCEL - 1))]
            batch = LineBatch(b"".join(lines))
            try:
                self._deliver(batch)
            except Exception as error:
                why = str(error) if isinstance(error, RefusedError) else type(error).__name__
                self._drop(batch.unsent.count(b"\n"), why)
            self._settled += len(lines) - lines.count(b"")

    def _next_line(self) -> bytes:
        while True:
            if (now := time.monotonic()) >= self._next_check:
                self._next_check = now + _HELD_CHECK_SECONDS
                self._release_due(now)
            with suppress(Empty):
                if line := self._queue.get(timeout=_HELD_CHECK_SECONDS if self._held else None):
                    return line

    def _deliver(self, batch: LineBatch) -> None:
        pause, give_up = _FIRST_PAUSE_SECONDS, time.monotonic() + _GIVE_UP_SECONDS
        while True:
            try:
                return self._target.deliver(batch)
            except OSError as error:
                problem = f"cannot write to {self._target.name} ({error.strerror or error})"
            if time.monotonic() >= give_up:
                raise RefusedError(problem)
            warn("%s; trying again. To send lines elsewhere, set INFERSLO_DESTINATION", problem)
            self._pause(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _pause(self, seconds: float) -> None:
        if self._hurry.wait(seconds):
            self._hurry.clear()

    def _drop(self, lines: int, why: str) -> None:
        with self._counting:
            self.dropped += lines
        warn("request lines are being dropped (%d so far): %s", self.dropped, why)


_outboxes: dict[str, Outbox] = {}


def outbox_for(target: Target) -> Outbox:
    text = spell(target)
    if text not in _outboxes:
        # Raising here would fail requests: Starlette builds its middleware when the first one comes.
        if isinstance(found := destination(text), Unusable):
            warn(found.problem)
        _outboxes.setdefault(text, Outbox(found))
    return _outboxes[text]


def flush(timeout: float = 5.0) -> bool:
    """Wait up to `timeout` seconds for the lines so far to leave. Return False if some still wait."""
    deadline = time.monotonic() + timeout
    return sum(not outbox.flush(deadline) for outbox in list(_outboxes.values())) == 0


def dropped_lines() -> int:
    """Return how many lines this process has given up on."""
    return sum(outbox.dropped for outbox in list(_outboxes.values()))


_exited_in: set[int] = set()


def flush_or_warn() -> None:
    if not flush(EXIT_SECONDS):
        waiting = sum(outbox.waiting for outbox in list(_outboxes.values()))
        warn("stopping with %d request lines undelivered", waiting)


def _flush_at_exit() -> None:
    # Several hooks lead here, and a dead agent must delay the exit only once.
    if os.getpid() not in _exited_in:
        _exited_in.add(os.getpid())
        flush_or_warn()


def _after_fork() -> None:
    for outbox in _outboxes.values():
        outbox.start_afresh()


atexit.register(_flush_at_exit)
os.register_at_fork(after_in_child=_after_fork)
