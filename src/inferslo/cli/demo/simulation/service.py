"""Traffic, servers and incidents together, advanced through time."""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inferslo.cli.demo.simulation.gate import Gate
from inferslo.cli.demo.simulation.incidents import Incident, health
from inferslo.cli.demo.simulation.jobs import Handling, Hook, Job
from inferslo.cli.demo.simulation.server import ENDED_COLUMNS, Ended, Running, Server
from inferslo.cli.demo.simulation.telemetry import Instruments
from inferslo.cli.demo.simulation.workload import Arrivals, Traffic
from inferslo.records import Batch, Floats, LabelColumn, Sample

_SPAN_SECONDS = 60
_FLAG_VALUES = ("false", "true")


class Simulation:
    """The same seed gives the same arrivals, whatever the hook does and however time is stepped."""

    def __init__(
        self,
        traffic: Sequence[Traffic],
        servers: Sequence[Server] = (Server(),),
        incidents: Sequence[Incident] = (),
        *,
        seed: int = 0,
        start: float = 0.0,
        hook: Hook | None = None,
    ) -> None:
        self.now, self.hook = start, hook
        self._ended: Ended = []
        self._servers, self._incidents = servers, incidents
        self._gates = [Gate(Running(one, index, start, self._ended)) for index, one in enumerate(servers)]
        self._homes = [self._find(kind.model, kind.provider) for kind in traffic]
        self._traffic = [
            replace(kind, model=home.running.server.model, provider=home.running.server.provider)
            for kind, home in zip(traffic, self._homes, strict=True)
        ]
        self._arrivals = Arrivals(self._traffic, incidents, seed)
        self._edges = sorted({edge for incident in incidents for edge in incident.edges()})
        self._pending: deque[Job] = deque()
        self._span_end = start
        self._instruments = Instruments([gate.running for gate in self._gates], start)

    def run_until(self, until: float) -> Batch:
        """Return the requests that ended since the last call, in order of time."""
        while self.now < until:
            if self.now >= self._span_end:
                self._open_span()
            self._run(min(until, self._span_end))
        ended = np.array(self._ended, dtype=np.float64).reshape(-1, ENDED_COLUMNS)
        ended = ended[np.argsort(ended[:, 0], kind="stable")]
        due = ended[:, 0] <= until
        self._ended[:] = ended[~due].ravel().tolist()
        return self._batch(ended[due])

    def telemetry(self) -> list[Sample]:
        """Read the local servers, their GPUs and their container, as they are now."""
        return list(self._instruments.read(self.now))

    def _open_span(self) -> None:
        next_edge = bisect_right(self._edges, self.now)
        self._span_end = min([self.now + _SPAN_SECONDS, *self._edges[next_edge : next_edge + 1]])
        self._pending.extend(self._arrivals.between(self.now, self._span_end))
        for gate in self._gates:
            server = gate.running.server
            labels = {"model": server.model, "provider": server.provider}
            gate.running.health = health((one for one in self._incidents if one.strikes(labels)), self.now)

    def _run(self, until: float) -> None:
        pending, homes, hook = self._pending, self._homes, self.hook
        while pending and pending[0].arrived_at <= until:
            job = pending.popleft()
            gate = homes[job.traffic]
            gate.advance(job.arrived_at)
            if hook and (handling := hook(job)):
                self._degrade(job, handling, gate)
            else:
                gate.running.submit(job, job.arrived_at)
        for gate in self._gates:
            gate.advance(until)
        self._instruments.count(until - self.now)
        self.now = until

    def _degrade(self, job: Job, handling: Handling, home: Gate) -> None:
        gate = self._find(handling.model, handling.provider) if handling.model or handling.provider else home
        tokens = min(job.output_tokens, handling.max_output_tokens or job.output_tokens)
        job.degraded = gate is not home or tokens < job.output_tokens
        job.output_tokens = tokens
        gate.advance(job.arrived_at)
        gate.arrive(job, handling)

    def _find(self, model: str, provider: str) -> Gate:
        for gate, server in zip(self._gates, self._servers, strict=True):
            if model in ("", server.model) and provider in ("", server.provider):
                return gate
        raise ValueError(f"no server has model {model!r} and provider {provider!r}; add one to `servers`")

    def _batch(self, ended: Floats) -> Batch:
        ts, outcome, arrived, started, first_token, input_tokens, output_tokens, *whole = ended.T.copy()
        server, traffic, cold, degraded, numbers = (column.astype(np.int64) for column in whole)
        labels = {
            name: LabelColumn(codes, [getattr(owner, name) for owner in owners])
            for codes, owners, names in (
                (traffic, self._traffic, ("route", "tenant", "priority")),
                (server, self._servers, ("model", "provider")),
            )
            for name in names
            if any(getattr(owner, name) for owner in owners)
        }
        labels["cold_start"] = LabelColumn(cold, _FLAG_VALUES)
        labels["degraded"] = LabelColumn(degraded, _FLAG_VALUES)
        unknown = np.full(len(ts), np.nan)
        return Batch(
            outcome=outcome.astype(np.uint8),
            ts=ts,
            latency_seconds=ts - arrived,
            ttft_seconds=first_token - arrived,
            queue_wait_seconds=started - arrived,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cached_input_tokens=unknown,
            cache_write_tokens=unknown,
            cost_usd=unknown,
            attempts=unknown,
            labels=labels,
            request_ids=[f"req-{number}" for number in numbers.tolist()],
        )
