"""One continuous-batching server.

Every running request gains one token a step, so a request ends at a known count of steps. That lets the
simulation jump from event to event instead of from token to token.
"""

from collections import deque
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from math import inf, isnan, nan

from inferslo.cli.demo.simulation.incidents import Health
from inferslo.cli.demo.simulation.jobs import Job
from inferslo.records import Outcome

_OK = Outcome.OK.value
_ADMISSION_SHARE = 0.95
"""A prompt is admitted only below this share of the KV cache, which leaves room for replies to grow."""
_REFUSAL_SECONDS = 0.05

Ended = list[float]
"""ENDED_COLUMNS numbers for each job that has ended, in one flat list: the quickest form to hand to NumPy."""
ENDED_COLUMNS = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Server:
    """With the defaults and default sizes it can serve about 6 requests a second."""

    model: str = "llama-3.1-8b"
    provider: str = ""
    slots: int = 16
    queue_limit: int = 256
    prefill_seconds: float = 0.01
    prefill_tokens_per_second: float = 16_000
    step_seconds: float = 0.012
    step_seconds_per_request: float = 0.0003
    kv_cache_tokens: int = 200_000
    preempts: bool = True
    """Whether a request that the KV cache cannot hold waits or is set aside, instead of failing."""
    timeout_seconds: float = 60
    """When clients give up."""
    local: bool = True
    """Whether it has telemetry, as a provider's servers have not."""


class Running:
    """A server's state. Ended jobs are added to `ended`."""

    def __init__(self, server: Server, index: int, now: float, ended: Ended) -> None:
        self.server, self.now, self.health = server, now, Health()
        self.queue: deque[Job] = deque()
        self.batch: list[tuple[float, int, Job]] = []
        self.steps = self.busy_seconds = 0.0
        self.preemptions = self.completed = 0
        self._index, self._ended = index, ended
        self._by_age: deque[Job] = deque()
        self._cache_offset = 0.0

    @property
    def cache_tokens(self) -> float:
        return self._cache_offset + len(self.batch) * self.steps

    @property
    def cache_capacity(self) -> float:
        return self.server.kv_cache_tokens * self.health.cache_factor

    def submit(self, job: Job, now: float) -> None:
        """Take a job. The server must have been advanced to `now`."""
        if job.luck < self.health.refused_share or len(self.queue) >= self.server.queue_limit:
            self.end(job, now + _REFUSAL_SECONDS * (0.5 + job.luck), Outcome.OVERLOADED)
        else:
            self.queue.append(job)
            self._by_age.append(job)

    def end(self, job: Job, at: float, outcome: int, tokens: float = nan) -> None:
        job.done = True
        self._ended.extend(
            (
                at,
                outcome,
                job.arrived_at,
                job.started_at,
                job.first_token_at,
                job.input_tokens,
                tokens,
                self._index,
                job.traffic,
                job.cold,
                job.degraded,
                job.number,
            )
        )

    def advance(self, until: float) -> None:
        """Work up to `until`. A prefill that starts before then is finished, so `now` may pass it."""
        server, health, batch, queue, by_age = self.server, self.health, self.batch, self.queue, self._by_age
        capacity, admitting = self.cache_capacity, not (health.hung or health.loading)
        while True:
            while by_age and by_age[0].done:
                by_age.popleft()
            deadline = by_age[0].arrived_at + server.timeout_seconds if by_age else inf
            if deadline <= self.now:
                self._drop(by_age[0], deadline, Outcome.TIMEOUT)
                continue
            if self.now >= until:
                return
            size = len(batch)
            if queue and admitting and size < server.slots and self._admit(queue[0], capacity):
                continue
            stop = deadline if deadline < until else until
            if not size or health.hung:
                self.now = stop
                continue
            step = (server.step_seconds + server.step_seconds_per_request * size) * health.decode_factor
            finish, full = batch[0][0], (capacity - self._cache_offset) / size
            seconds = max((finish if finish <= full else full) - self.steps, 0.0) * step
            if self.now + seconds > stop:
                self.steps += (stop - self.now) / step
                self.busy_seconds += stop - self.now
                self.now = stop
                continue
            self.steps += seconds / step
            self.busy_seconds += seconds
            self.now += seconds
            if finish <= full:
                job = heappop(batch)[2]
                self._cache_offset -= job.input_tokens - job.first_step
                self.completed += 1
                self.end(job, self.now, _OK, job.output_tokens)
            else:
                self._evict(max(batch, key=lambda entry: entry[1])[2])

    def _admit(self, job: Job, capacity: float) -> bool:
        """Prefill the job, which stalls every decode, or fail it. Return False if it has to wait."""
        server, tokens = self.server, job.input_tokens + job.generated
        fits = self.cache_tokens + tokens <= capacity * _ADMISSION_SHARE
        if not fits and self.batch and server.preempts:
            return False
        self.queue.popleft()
        fresh = isnan(job.started_at)
        if fresh:
            job.started_at, job.cold = self.now, self.health.cold
        if not fits or job.luck < self.health.failed_share:
            self.end(job, self.now + server.prefill_seconds, Outcome.ERROR if fits else Outcome.OOM)
            return True
        seconds = server.prefill_seconds + tokens / server.prefill_tokens_per_second
        seconds *= self.health.prefill_factor * (0.9 + 0.2 * job.luck)
        self.now += seconds
        self.busy_seconds += seconds
        if fresh:
            job.first_token_at = self.now
        job.first_step = self.steps - job.generated
        self._cache_offset += job.input_tokens - job.first_step
        heappush(self.batch, (job.first_step + job.output_tokens - 1, job.number, job))
        return True

    def _evict(self, job: Job) -> None:
        """Free the youngest job's cache. It will be prefilled again, reply so far included."""
        if self.server.preempts and len(self.batch) > 1:
            self._remove(job)
            self.queue.appendleft(job)
            self.preemptions += 1
        else:
            self._drop(job, self.now, Outcome.OOM)

    def _drop(self, job: Job, at: float, outcome: Outcome) -> None:
        self._remove(job)
        if job.first_token_at > at:
            job.first_token_at = nan
        self.end(job, at, outcome, nan if isnan(job.first_token_at) else int(job.generated) + 1)

    def _remove(self, job: Job) -> None:
        others = [entry for entry in self.batch if entry[2] is not job]
        if len(others) == len(self.batch):
            self.queue.remove(job)
            return
        self.batch[:] = others
        heapify(self.batch)
        self._cache_offset -= job.input_tokens - job.first_step
        job.generated = self.steps - job.first_step
