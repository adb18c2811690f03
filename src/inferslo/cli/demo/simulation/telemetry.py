"""What the gauges of the simulated servers, their GPUs and their container would read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inferslo.catalogue import Spec, gpu, host, servers
from inferslo.cli.demo.simulation.server import Running
from inferslo.records import Sample
from inferslo.units import DAY

_GPU_BYTES = 80 * 2**30
_CLOCK_HERTZ = 1.41e9
_PERIODS_PER_SECOND = 10
_POWER_CAPPED_FROM = 0.9
"""A busy GPU sits at its power cap in good health, too."""
_UNCORRECTABLE_XID = "48"

_Reading = tuple[Spec, float, *tuple[str, ...]]


@dataclass(slots=True)
class _Meter:
    """One server's counters that its own state does not keep."""

    running: Running
    busy_when_read: float = 0.0
    stalled_seconds: float = 0.0
    xids: int = 0
    xid_seen_at: float | None = None


class Instruments:
    def __init__(self, running: Sequence[Running], start: float) -> None:
        self._meters = [_Meter(one) for one in running if one.server.local]
        self._start = self._read_at = start
        self._process_started_at = start - DAY
        self._throttled_seconds = 0.0

    def count(self, seconds: float) -> None:
        """Note that this much time passed with the servers in their present health."""
        throttled_share = 0.0
        for meter in self._meters:
            running, faults = meter.running, meter.running.health.faults
            stalled = running.health.hung and (running.batch or running.queue)
            meter.stalled_seconds = meter.stalled_seconds + seconds if stalled else 0.0
            if restart := faults.get("cold_start"):
                self._process_started_at = restart.start
            if quota := faults.get("cpu_throttled"):
                throttled_share = 1 - 1 / quota.strength
            if (fault := faults.get("gpu_fault")) and fault.start != meter.xid_seen_at:
                meter.xids, meter.xid_seen_at = meter.xids + 1, fault.start
        self._throttled_seconds += seconds * throttled_share

    def read(self, now: float) -> Iterator[Sample]:
        readings = list(self._container(now)) if self._meters else []
        for index, meter in enumerate(self._meters):
            readings += [*_server(meter, f"simulated-{index}"), *_gpu(meter, index, now - self._read_at)]
            meter.busy_when_read = meter.running.busy_seconds
        self._read_at = now
        for spec, value, *labels in readings:
            yield Sample(now, spec.name, tuple(zip(spec.labels, labels, strict=True)), float(value))

    def _container(self, now: float) -> Iterator[_Reading]:
        yield host.PROCESS_STARTED, self._process_started_at
        yield host.CGROUP_PERIODS, int((now - self._start) * _PERIODS_PER_SECOND), "server"
        yield host.CGROUP_THROTTLED_PERIODS, int(self._throttled_seconds * _PERIODS_PER_SECOND), "server"
        yield host.CGROUP_THROTTLED, self._throttled_seconds, "server"


def _server(meter: _Meter, name: str) -> Iterator[_Reading]:
    running = meter.running
    yield servers.INFO, 1, name, "simulated"
    yield servers.STALLED, meter.stalled_seconds, name
    for spec, value in (
        (servers.QUEUE_DEPTH, len(running.queue)),
        (servers.RUNNING, len(running.batch)),
        (servers.KV_CACHE, min(max(running.cache_tokens / running.cache_capacity, 0), 1)),
        (servers.PREEMPTIONS, running.preemptions),
        (servers.COMPLETED, running.completed),
        (servers.STEPS, int(running.steps)),
    ):
        yield spec, value, name, running.server.model


def _gpu(meter: _Meter, index: int, seconds: float) -> Iterator[_Reading]:
    uuid, faults = f"GPU-simulated-{index}", meter.running.health.faults
    busy = min((meter.running.busy_seconds - meter.busy_when_read) / seconds, 1) if seconds else 0.0
    heat, capped = faults.get("gpu_throttled"), busy > _POWER_CAPPED_FROM
    # Servers take most of the memory at the start. Under pressure something else has taken the rest.
    used = 0.99 if "memory_pressure" in faults else 0.9
    yield gpu.INFO, 1, uuid, str(index), "Simulated GPU", "simulated"
    for spec, value in (
        (gpu.UP, 1),
        (gpu.LOST, 0),
        (gpu.UTILIZATION, busy),
        (gpu.MEMORY_TOTAL, _GPU_BYTES),
        (gpu.MEMORY_USED, used * _GPU_BYTES),
        (gpu.MEMORY_PRESSURE, used),
        (gpu.TEMPERATURE, 92 if heat else round(45 + 30 * busy)),
        (gpu.POWER, 70 + 330 * busy),
        (gpu.POWER_LIMIT, 400),
        (gpu.THROTTLED, bool(heat) or capped),
    ):
        yield spec, value, uuid
    yield gpu.CLOCK, _CLOCK_HERTZ / (heat.strength if heat else 1.02 if capped else 1), uuid, "sm"
    yield gpu.THROTTLE_REASON, bool(heat), uuid, "hardware_thermal"
    yield gpu.THROTTLE_REASON, capped, uuid, "power_cap"
    yield gpu.ECC_ERRORS, meter.xids, uuid, "uncorrected"
    if meter.xid_seen_at is not None:
        yield gpu.XIDS, meter.xids, uuid, _UNCORRECTABLE_XID
        yield gpu.XID_SEEN, meter.xid_seen_at, uuid, _UNCORRECTABLE_XID
