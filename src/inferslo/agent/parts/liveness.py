"""Gives the sampler the model servers, starts the probes, and pages when either shows a hang."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import numpy as np
from prometheus_client.metrics_core import Metric

from inferslo.agent.alerts.monitor import Monitor
from inferslo.agent.parts.kv import Note
from inferslo.agent.parts.sampler import Reading, Sampler
from inferslo.agent.parts.uncounted import Uncounted
from inferslo.agent.protocols import AlertSource, MetricSource, RequestListener, StateKeeper, Storage, Ticker
from inferslo.catalogue.servers import STALLED
from inferslo.collector.telemetry.servers import BusyError, ServerGauges, SilenceError
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.probes import Probe
from inferslo.config.schema import Config
from inferslo.config.servers import Addressed, Server
from inferslo.exporters.metrics.exposition import family
from inferslo.ledger.recorder import Entry
from inferslo.records import Mask
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.hung import verdicts
from inferslo.slo.hung.probes import ProbeWatch, Result
from inferslo.slo.hung.servers import ServerWatch
from inferslo.slo.hung.verdicts import Memory
from inferslo.slo.windows import in_maintenance, minute_of

if TYPE_CHECKING:
    from inferslo.collector.probes.client import Measurement

_GLANCE_SECONDS = 2


def configured(
    storage: Storage, config: Config, monitor: Monitor, sampler: Sampler, behind: Callable[[], bool]
) -> list[object]:
    if not (config.servers or config.probes):
        return []
    liveness = Liveness(storage, config, monitor)
    for watched in liveness.servers.values():
        sampler.add(watched.gauges)
    sampler.listen(liveness.hear_reading)
    found: list[object] = [liveness]
    if liveness.servers and any(not objective.synthetic for objective in config.objectives):
        uncounted = Uncounted(storage, [watched.gauges for watched in liveness.servers.values()], behind)
        sampler.listen(uncounted.hear)
        found.append(uncounted)
    if not config.probes:
        return found
    from inferslo.agent.parts.probing.prober import Prober

    return [*found, Prober(storage, config, liveness.hear_probe)]


@dataclass(slots=True)
class _Watched:
    gauges: ServerGauges
    watch: ServerWatch
    probed_at: float = -math.inf
    """When a probe last got tokens out of it."""
    healthy_at: float | None = None
    """When its gauges last showed it idle or making progress. None while they cannot be read."""

    @classmethod
    def of(cls, server: Server, memory: Memory) -> "_Watched":
        gap = 2 * (server.interval + server.timeout)
        watch = ServerWatch(server.hung_after or math.inf, server.longest_request, gap, memory)
        return cls(ServerGauges(server), watch)

    def hear(self, at: float, problem: TelemetryError | None, served_at: float) -> None:
        if problem is None:
            self.watch.answered(at, self.gauges.activities)
            self.healthy_at = self.healthy_at if self.watch.stalled_seconds else at
            return
        self.healthy_at = None
        if isinstance(problem, SilenceError):
            served_at = max(served_at, self.probed_at)
            self.watch.timed_out(at, process_answers=isinstance(problem, BusyError), served_at=served_at)
        else:
            self.watch.failed(at)


class Liveness(RequestListener, Ticker, MetricSource, AlertSource, StateKeeper):
    """Verdicts are kept in the ledger, so after a restart they hold from the first evaluation on.

    Its times are monotonic, so that work from before a step back does not excuse a hang after it.
    """

    def __init__(self, storage: Storage, config: Config, monitor: Monitor) -> None:
        self._storage, self._monitor, self._listed = storage, monitor, config.servers
        self._maintenance = config.shared_maintenance
        self._served_at = self._generated_at = -math.inf
        """When a logged request last succeeded, and when one that shows output did."""
        self._memories: dict[str, Memory] = {}
        self._note = Note(storage, self, "liveness", dict[str, Memory])
        stored = self._note.read() or {}

        def recall(entry: Server | Probe) -> Memory:
            identity = _identity(entry)
            memory = stored.get(identity, Memory())
            self._memories[identity] = (
                memory if entry.hung_after else Memory(memory.worked, None, memory.failing)
            )
            return self._memories[identity]

        self.servers = {server.label: _Watched.of(server, recall(server)) for server in config.servers}
        self._probes = {
            probe.label: ProbeWatch(
                probe.hung_after or math.inf,
                probe.restart_time,
                2 * (probe.interval + probe.timeout),
                recall(probe),
            )
            for probe in config.probes
        }
        self._passed_at: dict[str, float | None] = dict.fromkeys(self._probes)
        """When each probe last passed. None while it fails."""
        self._unlisted = {
            probe.label: _Watched.of(_server_behind(probe), Memory())
            for probe in config.probes
            if probe.kind != "http" and not probe.answered_by(config.servers)
        }

    def save_state(self) -> None:
        self._note.rewrite(verdicts.merged(self._memories, self._note.read() or {}))

    def on_entry(self, entry: Entry, now: float) -> None:
        batch = entry.batch
        if not batch.synthetic:

            def latest(rows: Mask) -> float:
                age = now - self._monitor.aligned(float(batch.ts.max(where=rows, initial=0)), now)
                return self._storage.clock.unstepped() - age

            if batch.ok.any():
                self._served_at = max(self._served_at, latest(batch.ok))
            if (generated := batch.ok & ((batch.output_tokens > 0) | (batch.ttft_seconds > 0))).any():
                self._generated_at = max(self._generated_at, latest(generated))

    def hear_reading(self, reading: Reading) -> None:
        for watched in self.servers.values():
            if watched.gauges.name == reading.source:
                watched.hear(reading.monotonic_at, reading.problem, self._logged_success())

    def hear_probe(self, probe: Probe, measured: "Measurement | None") -> None:
        storage = self._storage
        server = probe.answered_by(self._listed)
        watched = self.servers[server.label] if server else self._unlisted.get(probe.label)
        if watched and not server and measured:
            if measured.result is Result.TIMEOUT:
                _glance(watched, storage.clock.unstepped())
            else:
                watched.watch.forget()
        with storage.lock:
            now, watch = storage.clock.unstepped(), self._probes[probe.label]
            alive_at = self._logged_success() if server else self._served_at
            if measured and measured.status == 200:
                # It stalled after its headers. So do users' streams, and many logs show those as 200.
                alive_at = min(alive_at, self._generated_at)
            alive_at = max(alive_at, watched.watch.alive_at) if watched else alive_at
            if measured is None:
                self._passed_at.pop(probe.label, None)
                watch.paused(now, alive_at=alive_at)
                return
            self._passed_at[probe.label] = now if measured.result is Result.OK else None
            if watched and measured.result is Result.OK and probe.kind != "http":
                watched.probed_at = now
            took, patience = measured.request.latency_seconds or 0, watched.watch.patience if watched else 0
            watch.hear(measured.result, measured.cause, now, took, alive_at=alive_at, patience=patience)

    def on_tick(self, now: float) -> None:
        self._note.save(self._memories)
        healthy_at = self._healthy_at()
        self._monitor.witness(None if healthy_at is None else self._storage.clock.to_wall(healthy_at))

    def _healthy_at(self) -> float | None:
        """Return when every probe and gauge that has ever worked last showed health, if all still do."""
        seen = [at for name, at in self._passed_at.items() if self._probes[name].memory.worked]
        for watched in self.servers.values():
            if watched.watch.memory.worked:
                seen.append(None if watched.watch.memory.hung else watched.healthy_at)
        return min(filter(None, seen)) if seen and all(seen) else None

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> list[Condition]:
        found = verdicts.conditions(
            {name: watched.watch.memory for name, watched in self.servers.items()},
            {name: watch.memory for name, watch in self._probes.items()},
        )
        if found and in_maintenance(self._maintenance, np.array([minute_of(now)]))[0]:
            return [condition for condition in found if condition.key in open_keys]
        return found

    def metrics(self, now: float) -> Iterator[Metric]:
        known = ((name, each.watch) for name, each in self.servers.items() if each.watch.memory.worked)
        yield family(STALLED, (({"server": name}, watch.stalled_seconds) for name, watch in known))

    def _logged_success(self) -> float:
        """With several servers, a log does not say which of them did the work."""
        return self._served_at if len(self.servers) == 1 else -math.inf


def _identity(entry: Addressed) -> str:
    """A URL that was changed has never worked. Credentials and the query stay out of the ledger."""
    return f"{type(entry).__name__} {entry.label} {entry.address}{urlsplit(entry.url).path}"


def _server_behind(probe: Probe) -> Server:
    url = f"{urlsplit(probe.url).scheme}://{probe.address}"
    return Server.model_validate({"url": url, "timeout": f"{min(probe.timeout, _GLANCE_SECONDS):f}s"})


def _glance(watched: _Watched, now: float) -> None:
    """Look for a metrics page behind a probe that timed out: it shows whether the probe was only queueing."""
    problem = None
    try:
        watched.gauges.read(now)
    except TelemetryError as error:
        problem = error
    watched.hear(now, problem, -math.inf)
