"""A simulated GPU, host, model server and probe. Nothing here reads the machine or the network."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from inferslo.agent.demo.plot import REQUESTS_PER_SECOND, Plot
from inferslo.agent.demo.traffic import MAIN_MODEL
from inferslo.catalogue import Spec, host, probes, servers
from inferslo.collector.telemetry.gpu import THROTTLE_BITS, Gpu
from inferslo.records import Sample

_GIB = 2**30
_CORES, _QUOTA_CORES = 16, 4


class _Moment:
    """Each figure is given as it is when calm, and when overloaded."""

    def __init__(self, plot: Plot, now: float) -> None:
        self.plot, self.now, self.overloaded = plot, now, plot.overloaded(now)
        self._chance = random.Random(now)

    def level(self, calm: float, overloaded: float, noise: float = 0.02) -> float:
        return (overloaded if self.overloaded else calm) * self._chance.uniform(1 - noise, 1 + noise)

    def total(self, calm: float, overloaded: float) -> float:
        """Return the running total of a rate. It follows from the time alone, so any thread may ask."""
        strained = self.plot.overloaded_seconds(self.now)
        return calm * (max(self.now - self.plot.opening, 0) - strained) + overloaded * strained

    def sample(self, spec: Spec, value: float, *labels: str) -> Sample:
        return Sample(self.now, spec.name, tuple(zip(spec.labels, labels, strict=True)), value)


@dataclass(frozen=True, slots=True)
class Simulated:
    name: str
    plot: Plot
    figures: Callable[[_Moment], Iterator[Sample]]
    interval_seconds: float = 15

    def read(self, now: float) -> list[Sample]:
        return list(self.figures(_Moment(self.plot, now)))

    def close(self) -> None:
        pass


def sources(plot: Plot) -> list[Simulated]:
    parts = {"gpu": _gpu, "host": _host, "server": _server, "probe": _probe}
    return [Simulated(f"simulated-{name}", plot, figures) for name, figures in parts.items()]


def _gpu(at: _Moment) -> Iterator[Sample]:
    figures = {
        "up": 1,
        "lost": 0,
        "utilization": at.level(0.55, 0.97),
        "memory_busy": at.level(0.4, 0.78),
        "memory_total": 80 * _GIB,
        "memory_used": at.level(72, 75, noise=0) * _GIB,
        "temperature": round(at.level(61, 76)),
        "power": at.level(240, 392),
        "power_limit": 400,
        "energy": at.total(240, 392),
        "sm_clock": at.level(1410e6, 1380e6, noise=0),
        "throttle_mask": THROTTLE_BITS["power_cap"] if at.overloaded else 0,
        "ecc_corrected": 0,
        "ecc_uncorrected": 0,
    }
    yield from Gpu("GPU-simulated", "0", "Simulated GPU", "simulated", figures).samples(at.now)


def _host(at: _Moment) -> Iterator[Sample]:
    calm, busy = 1.4, 3.1
    yield at.sample(host.CPUS, _CORES)
    yield at.sample(host.CPU_UTILIZATION, at.level(calm, busy) / _CORES)
    yield at.sample(host.CPU_SECONDS, at.total(calm, busy), "busy")
    yield at.sample(host.CPU_SECONDS, at.total(_CORES - calm, _CORES - busy), "idle")
    yield at.sample(host.MEMORY_TOTAL, 128 * _GIB)
    yield at.sample(host.MEMORY_USED, at.level(30, 34, noise=0.005) * _GIB)
    for resource, shares in {"cpu": (0.004, 0.03), "memory": (0, 0), "io": (0.001, 0.001)}.items():
        yield at.sample(host.STALL, at.level(*shares), resource, "some")
        yield at.sample(host.STALL_SECONDS, at.total(*shares), resource, "some")
    held = at.level(0.55, 0.67, noise=0.005)
    yield at.sample(host.CGROUP_INFO, 1, "server", "2", "/simulated")
    container = {
        host.CGROUP_CPU_LIMIT: _QUOTA_CORES,
        host.CGROUP_CPU: at.total(calm, busy),
        host.CGROUP_PERIODS: int(at.total(10, 10)),
        host.CGROUP_THROTTLED_PERIODS: int(at.total(0, 0.4)),
        host.CGROUP_MEMORY_LIMIT: 32 * _GIB,
        host.CGROUP_WORKING_SET: held * 32 * _GIB,
        host.CGROUP_MEMORY_PRESSURE: held,
        host.CGROUP_OOM_KILLS: 0,
    }
    yield from (at.sample(spec, value, "server") for spec, value in container.items())


def _server(at: _Moment) -> Iterator[Sample]:
    # By Little's law, so that the depth agrees with the waits in the log.
    waiting = at.plot.requests_per_second(at.now) * at.plot.queue_wait_seconds(at.now)
    figures = {
        servers.QUEUE_DEPTH: round(at.level(waiting, waiting, noise=0.1)),
        servers.RUNNING: 4 if at.overloaded else round(at.level(2, 2, noise=0.6)),
        servers.KV_CACHE: at.level(0.42, 0.97),
        servers.PREEMPTIONS: int(at.total(0, 0.1)),
        servers.COMPLETED: int(at.total(REQUESTS_PER_SECOND, 1.85 * REQUESTS_PER_SECOND)),
        servers.STEPS: int(at.total(60, 70)),
    }
    yield at.sample(servers.INFO, 1, "simulated", "simulated")
    yield at.sample(servers.STALLED, 0, "simulated")
    yield from (at.sample(spec, value, "simulated", MAIN_MODEL) for spec, value in figures.items())


def _probe(at: _Moment) -> Iterator[Sample]:
    ttft = at.plot.queue_wait_seconds(at.now) + at.level(0.04, 0.04, noise=0.2)
    yield at.sample(probes.RUNS, int(at.total(1 / 15, 1 / 15)), "simulated", "ok")
    yield at.sample(probes.SUCCESS, 1, "simulated")
    yield at.sample(probes.TTFT, ttft, "simulated")
    yield at.sample(probes.DURATION, ttft + 0.1, "simulated")
