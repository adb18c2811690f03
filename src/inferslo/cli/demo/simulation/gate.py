"""The client's side of a concurrency limit: requests wait here before the server sees them."""

from inferslo.cli.demo.simulation.jobs import Handling, Job
from inferslo.cli.demo.simulation.server import Running
from inferslo.records import Outcome

_POLL_SECONDS = 0.02


class Gate:
    def __init__(self, running: Running) -> None:
        self.running = running
        self.held: dict[Handling, list[Job]] = {}
        self._lanes: dict[str, list[Job]] = {}
        self._now = running.now

    def arrive(self, job: Job, handling: Handling) -> None:
        """Send the job on, or hold it. The gate must have been advanced to its arrival."""
        self._now = job.arrived_at
        if handling not in self.held and self._has_room(handling):
            self._send(job, handling)
        else:
            job.degraded = True
            self.held.setdefault(handling, []).append(job)
            self._release()

    def advance(self, until: float) -> None:
        while self.held and self._now + _POLL_SECONDS <= until:
            self._now += _POLL_SECONDS
            self.running.advance(self._now)
            self._release()
        self.running.advance(until)

    def _release(self) -> None:
        for handling, jobs in list(self.held.items()):
            patience = min(handling.max_hold_seconds, self.running.server.timeout_seconds)
            outcome = Outcome.OVERLOADED if patience == handling.max_hold_seconds else Outcome.TIMEOUT
            while jobs and jobs[0].arrived_at + patience <= self._now:
                self.running.end(jobs.pop(0), self._now, outcome)
            while jobs and self._has_room(handling):
                self._send(jobs.pop(0), handling)
            if not jobs:
                del self.held[handling]

    def _has_room(self, handling: Handling) -> bool:
        if handling.concurrency is None:
            return True
        if not handling.lane:
            return len(self.running.queue) + len(self.running.batch) < handling.concurrency
        lane = self._lanes[handling.lane] = [j for j in self._lanes.get(handling.lane, ()) if not j.done]
        return len(lane) < handling.concurrency

    def _send(self, job: Job, handling: Handling) -> None:
        if handling.lane and handling.concurrency is not None:
            self._lanes[handling.lane].append(job)
        self.running.submit(job, self._now)
