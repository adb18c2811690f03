"""Runs the steps of a load test, one after another."""

import asyncio
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from inferslo.planning.loadtest.sender import Done, Sender
from inferslo.planning.loadtest.steps import Bounds, Size, Step
from inferslo.records import Outcome

LATE_SECONDS = 0.05
_TICK_SECONDS = 0.02


@dataclass(slots=True)
class StepRun:
    """What happened in one step."""

    step: Step
    done: list[Done] = field(default_factory=list)
    started_at: float = field(default_factory=time.time)
    started: float = field(default_factory=time.perf_counter)
    elapsed_seconds: float = 0.0
    in_flight: int = 0
    held: int = 0
    """Requests that waited for a place under the bound on those in flight."""
    ticks: int = 0
    late_ticks: int = 0
    most_lag_seconds: float = 0.0
    began_busy: bool = False
    stopped_by: str | None = None


class Runner:
    def __init__(self, sender: Sender, size: Size, bounds: Bounds, show: Callable[[StepRun], None]) -> None:
        self._sender, self._size, self._bounds, self._show = sender, size, bounds, show
        self._started_in_sweep = 0
        self.cold: Done | None = None
        self.warm: Done | None = None
        self.runs: list[StepRun] = []
        self.interrupted = False

    def run(self, steps: Sequence[Step]) -> None:
        """Return early on SIGINT or SIGTERM, keeping what was measured."""
        asyncio.run(self._until_signal(steps))

    async def _until_signal(self, steps: Sequence[Step]) -> None:
        work = asyncio.create_task(self._run(steps))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        with suppress(asyncio.CancelledError):
            await work
        self.interrupted = work.cancelled()
        if self.interrupted and self.runs and not self.runs[-1].elapsed_seconds:
            self.runs[-1].stopped_by = "an interruption"
            self.runs[-1].elapsed_seconds = time.perf_counter() - self.runs[-1].started

    async def _run(self, steps: Sequence[Step]) -> None:
        try:
            self.cold = await self._sender.first(self._size)
            self.warm = await self._alone()
            self._sender.write(self.warm.request)
            # Only now, so that the cold and the warm request are of one size.
            self._sender.prompts.calibrate(self._size.input_tokens, self.cold.request.input_tokens)
            for step in steps:
                quiet = not self.runs or await self._wait_until_idle(self.runs[-1])
                self.runs.append(run := StepRun(step, began_busy=not quiet))
                await self._step(run)
                # An idle connection holds one of some servers' threads.
                await self._sender.hang_up()
                if run.stopped_by:
                    break
        finally:
            await self._sender.hang_up()

    async def _alone(self) -> Done:
        done: list[Done] = []
        await self._sender.send(self._size, time.perf_counter(), done)
        return done[0]

    async def _wait_until_idle(self, last: StepRun) -> bool:
        """Wait for the server to go idle. It may still be working on requests that we gave up on."""
        if all(one.request.outcome in (Outcome.OK, Outcome.INVALID) for one in last.done):
            return True
        usual = 2 * ((self.warm and self.warm.request.latency_seconds) or 0) + LATE_SECONDS
        give_up = time.perf_counter() + 2 * self._sender.target.timeout
        while time.perf_counter() < give_up:
            request = (await self._alone()).request
            if request.outcome is Outcome.OK and (request.latency_seconds or 0) <= usual:
                return True
            await asyncio.sleep(min(1, self._sender.target.timeout / 4))
        return False

    async def _step(self, run: StepRun) -> None:
        watch = asyncio.create_task(self._watch_lag(run))
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(run.step.concurrency or 0):
                    tasks.create_task(self._keep_asking(run))
                await self._dispatch(run, tasks)
        finally:
            watch.cancel()
        elapsed = time.perf_counter() - run.started
        run.elapsed_seconds = elapsed if run.stopped_by else max(elapsed, run.step.seconds)

    async def _dispatch(self, run: StepRun, tasks: asyncio.TaskGroup) -> None:
        places, full_until = asyncio.Semaphore(self._bounds.in_flight), 0.0
        for offset, size in run.step.arrivals:
            due = run.started + offset
            await asyncio.sleep(max(due - time.perf_counter(), 0))
            full = places.locked()
            await places.acquire()
            full_until = time.perf_counter() if full else full_until
            run.held += full or due < full_until
            tasks.create_task(self._send(run, size, due)).add_done_callback(lambda _: places.release())

    async def _keep_asking(self, run: StepRun) -> None:
        while (now := time.perf_counter()) < run.started + run.step.seconds and not run.stopped_by:
            self._started_in_sweep += 1
            run.stopped_by = self._bounds.passed(
                self._started_in_sweep, self._started_in_sweep * sum(self._size)
            )
            if not run.stopped_by:
                await self._send(run, self._size, now)

    async def _send(self, run: StepRun, size: Size, due: float) -> None:
        run.in_flight += 1
        try:
            await self._sender.send(size, due, run.done)
        finally:
            run.in_flight -= 1
            self._sender.write(run.done[-1].request)

    async def _watch_lag(self, run: StepRun) -> None:
        """Measure event-loop lag. A late timer means that requests were sent, and replies read, late too."""
        while True:
            due = run.started + run.ticks * _TICK_SECONDS
            if (ahead := due - time.perf_counter()) > 0:
                await asyncio.sleep(ahead)
                self._show(run)
            lag = time.perf_counter() - due
            run.ticks += 1
            run.late_ticks += lag > LATE_SECONDS
            run.most_lag_seconds = max(run.most_lag_seconds, lag)
