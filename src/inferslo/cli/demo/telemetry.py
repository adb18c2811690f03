"""The simulator's gauges, with a host and a probe that follow them. Nothing here reads the machine."""

from collections.abc import Iterator

from inferslo.catalogue import Spec, gpu, host, probes, servers
from inferslo.cli.demo.simulation import Simulation
from inferslo.records import Sample

_GIB = 2**30
_CORES, _QUOTA_CORES = 16, 4
_PROBE_TTFT_SECONDS, _PROBE_DECODE_SECONDS = 0.02, 0.03

_Reading = tuple[Spec, float, *tuple[str, ...]]


class SimulatedTelemetry:
    """Read it on the thread that runs the simulation."""

    name = "simulated"
    interval_seconds = 15.0

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._read_at = self._started_at = simulation.now
        self._busy_seconds = 0.0
        self._completed = 0.0

    def read(self, now: float) -> list[Sample]:
        samples = self._simulation.telemetry()
        value = {sample.name: sample.value for sample in samples}
        uuid = next(dict(sample.labels)["uuid"] for sample in samples if sample.name == gpu.UP.name)
        busy, completed = value[gpu.UTILIZATION.name], value[servers.COMPLETED.name]
        seconds = now - self._read_at
        # A probe waits until those ahead of it have been served.
        wait = value[servers.QUEUE_DEPTH.name] * seconds / max(completed - self._completed, 1)
        self._busy_seconds += busy * seconds
        self._read_at, self._completed = now, completed
        readings = [(gpu.MEMORY_BUSY, 0.8 * busy, uuid), *self._host(busy), *self._probe(wait)]
        return samples + [
            Sample(now, spec.name, tuple(zip(spec.labels, labels, strict=True)), float(figure))
            for spec, figure, *labels in readings
        ]

    def close(self) -> None:
        pass

    def _total(self, idle: float, busy: float) -> float:
        """Return the running total of a rate that lies between these two, by how busy the GPU is."""
        return idle * (self._read_at - self._started_at) + (busy - idle) * self._busy_seconds

    def _host(self, busy: float) -> Iterator[_Reading]:
        cpu_seconds, held = self._total(0.5, 3), 0.55 + 0.1 * busy
        yield host.CPUS, _CORES
        yield host.CPU_SECONDS, cpu_seconds, "busy"
        yield host.CPU_SECONDS, self._total(_CORES, _CORES) - cpu_seconds, "idle"
        yield host.MEMORY_TOTAL, 128 * _GIB
        yield host.MEMORY_USED, (12 + held * 32) * _GIB
        for resource, shares in {"cpu": (0.002, 0.03), "memory": (0, 0), "io": (0.001, 0.001)}.items():
            yield host.STALL_SECONDS, self._total(*shares), resource, "some"
        yield host.CGROUP_INFO, 1, "server", "2", "/simulated"
        container = {
            host.CGROUP_CPU_LIMIT: _QUOTA_CORES,
            host.CGROUP_CPU: cpu_seconds,
            host.CGROUP_MEMORY_LIMIT: 32 * _GIB,
            host.CGROUP_WORKING_SET: held * 32 * _GIB,
            host.CGROUP_MEMORY_PRESSURE: held,
            host.CGROUP_OOM_KILLS: 0,
        }
        yield from ((spec, figure, "server") for spec, figure in container.items())

    def _probe(self, wait_seconds: float) -> Iterator[_Reading]:
        ttft = wait_seconds + _PROBE_TTFT_SECONDS
        yield probes.RUNS, self._total(1, 1) // self.interval_seconds, "simulated", "ok"
        yield probes.SUCCESS, 1, "simulated"
        yield probes.TTFT, ttft, "simulated"
        yield probes.DURATION, ttft + _PROBE_DECODE_SECONDS, "simulated"
