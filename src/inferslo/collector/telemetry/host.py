"""The whole machine. In a container too these figures are the host's: cgroup.py has the container's."""

from pathlib import Path

import psutil

from inferslo.catalogue import host as names
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.collector.telemetry.stalls import stalls
from inferslo.records import Sample

_BUSY = ("user", "nice", "system", "irq", "softirq")  # A guest's time is already in user and nice.


class Host:
    name = "host"

    def __init__(self, interval_seconds: float, proc: Path = Path("/proc")) -> None:
        self.interval_seconds = interval_seconds
        self._pressure = proc / "pressure"
        self._seconds: dict[str, float] = {}

    def read(self, now: float) -> list[Sample]:
        try:
            times, memory = psutil.cpu_times()._asdict(), psutil.virtual_memory()
        except OSError as error:
            raise TelemetryError(f"{error.filename}: {error.strerror}", "mount /proc for the agent") from None
        seconds = {"busy": sum(times.get(mode, 0) for mode in _BUSY)}
        seconds |= {mode: times[mode] for mode in ("idle", "iowait", "steal") if mode in times}
        # The kernel's iowait can step back, which would read as a counter that started again.
        before = self._seconds
        self._seconds = seconds = {mode: max(value, before.get(mode, 0)) for mode, value in seconds.items()}
        passed = sum(seconds.values()) - sum(before.values())
        busy = seconds["busy"] - before.get("busy", 0)
        figures = {
            names.CPUS: psutil.cpu_count(),
            names.CPU_UTILIZATION: min(busy / passed, 1) if before and passed else None,
            names.MEMORY_USED: memory.total - memory.available,
            names.MEMORY_TOTAL: memory.total,
        }
        return [
            *(Sample(now, spec.name, (), value) for spec, value in figures.items() if value is not None),
            *(Sample(now, names.CPU_SECONDS.name, (("mode", mode),), n) for mode, n in seconds.items()),
            *stalls(now, self._pressure, "", (), names.STALL, names.STALL_SECONDS),
        ]

    def close(self) -> None:
        pass
