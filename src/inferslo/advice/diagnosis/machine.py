"""What the GPU, the container and the server's own gauges did, during the burn and before it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import isnan, nan
from statistics import fmean

from msgspec import Struct

from inferslo.advice.evidence import Cause
from inferslo.catalogue import Spec, gpu, host, servers
from inferslo.records import Labels, Sample
from inferslo.slo.gpu_faults import QUIET_SECONDS, RESET_XIDS
from inferslo.units import MINUTE, format_count, format_duration, format_share

TELEMETRY = frozenset(
    spec.name
    for spec in (
        *(gpu.LOST, gpu.XID_SEEN, gpu.ECC_ERRORS, gpu.THROTTLE_REASON, gpu.CLOCK, gpu.MEMORY_PRESSURE),
        *(host.PROCESS_STARTED, host.CGROUP_PERIODS, host.CGROUP_THROTTLED_PERIODS, host.CGROUP_OOM_KILLS),
        *(servers.QUEUE_DEPTH, servers.KV_CACHE, servers.PREEMPTIONS, servers.STALLED, servers.STEPS),
    )
)

_LEAD_SECONDS = 90
"""A fault may come this long before the first bad request ends, as when clients wait for a timeout."""
_LATELY_SECONDS = MINUTE
_STALLED_SECONDS = 20
_NEVER_HEALTHY = ("hardware_thermal", "software_thermal", "hardware_slowdown", "power_brake")
_SLOWER_CLOCK = 0.85
_FULL_CACHE, _FULL_CACHE_WITH_QUEUE = 0.9, 0.7
_GPU_THROTTLED_SHARE, _GPU_UNTHROTTLED_SHARE = 0.5, 0.2
"""Shares of the readings in which a GPU was throttled."""
_MIN_CPU_THROTTLED_SHARE, _MIN_CPU_THROTTLED_RISE = 0.2, 0.15


class Sign(Struct, frozen=True):
    cause: Cause
    summary: str
    evidence: Mapping[str, float] = {}


class Machine:
    def __init__(
        self, telemetry: Mapping[str, Sequence[Sample]], now: float, since: float, *, older: bool = False
    ) -> None:
        """`older` says that the incident began before `since`, so that no reading is a healthy one."""
        self._telemetry, self._now = telemetry, now
        self._began = now - QUIET_SECONDS if older else since - _LEAD_SECONDS
        self._since = since
        self._lately = max(now - _LATELY_SECONDS, min(since, now - _LATELY_SECONDS / 2))

    @property
    def watched(self) -> bool:
        """Whether a GPU or a model server is read, so that the service is not only a provider's client."""
        return any(self._telemetry.get(spec.name) for spec in (gpu.LOST, gpu.CLOCK, servers.QUEUE_DEPTH))

    def level(self, spec: Spec) -> float:
        """Return a gauge's recent mean in its highest series, or NaN."""
        levels = [self._means(series)[1] for series in self._series(spec)]
        return max((level for level in levels if not isnan(level)), default=nan)

    def progressing(self) -> bool:
        return any(_rise(series, self._now - _LATELY_SECONDS / 2) for series in self._series(servers.STEPS))

    def restarted_at(self) -> float:
        """Return when the serving process started, if that was about when the burn began; or else NaN."""
        starts = [series[-1].value for series in self._series(host.PROCESS_STARTED)]
        return max((at for at in starts if at >= self._since - _LEAD_SECONDS - 3 * MINUTE), default=nan)

    def stall(self) -> Sign | None:
        for series in self._series(servers.STALLED):
            if (seconds := series[-1].value) >= _STALLED_SECONDS and series[-1].ts >= self._lately:
                summary = f"The server has had work and made no progress for {format_duration(seconds)}."
                return Sign("hung", summary, {"stalled_seconds": seconds})
        return None

    def gpu_fault(self) -> Sign | None:
        if any(series[-1].value and series[-1].ts >= self._lately for series in self._series(gpu.LOST)):
            return Sign("gpu_fault", "A GPU is lost to the driver.")
        for series in self._series(gpu.XID_SEEN):
            if (xid := dict(series[-1].labels).get("xid", "")) in RESET_XIDS and series[
                -1
            ].value >= self._began:
                return Sign("gpu_fault", f"A GPU reported XID {xid} ({RESET_XIDS[xid]}).")
        if errors := self._risen(gpu.ECC_ERRORS, kind="uncorrected"):
            summary = f"A GPU had {format_count(round(errors), 'new uncorrected ECC error')}."
            return Sign("gpu_fault", summary, {"uncorrected_ecc_errors": errors})
        return None

    def oom_kills(self) -> Sign | None:
        if kills := self._risen(host.CGROUP_OOM_KILLS, cgroup="server"):
            summary = f"The server's container had {format_count(round(kills), 'out-of-memory kill')}."
            return Sign("memory_pressure", summary, {"oom_kills": kills})
        return None

    def full_cache(self) -> Sign | None:
        usage = self.level(servers.KV_CACHE)
        preempted = sum(_rise(series, self._lately) for series in self._series(servers.PREEMPTIONS))
        queued = preempted or self.level(servers.QUEUE_DEPTH) >= 1
        if isnan(usage) or usage < (_FULL_CACHE_WITH_QUEUE if queued else _FULL_CACHE):
            return None
        summary = f"The KV cache is {format_share(usage, 0)} full"
        summary += (
            f" and the server preempted {format_count(round(preempted), 'request')}." if preempted else "."
        )
        return Sign("memory_pressure", summary, {"kv_cache_ratio": usage, "preempted_requests": preempted})

    def gpu_throttling(self) -> Sign | None:
        for series in self._series(gpu.THROTTLE_REASON):
            labels = dict(series[0].labels)
            reason = labels.get("reason", "")
            if reason != "power_cap" and reason not in _NEVER_HEALTHY:
                continue
            before, lately = self._means(series)
            if isnan(lately) or lately < _GPU_THROTTLED_SHARE:
                continue
            clocks = self._series(gpu.CLOCK, uuid=labels.get("uuid", ""), clock="sm")
            usual_clock, clock = next(map(self._means, clocks), (nan, nan))
            # A busy GPU sits at its power cap in good health, so the clock decides where it is known.
            new = before < _GPU_UNTHROTTLED_SHARE or (isnan(before) and reason in _NEVER_HEALTHY)
            if clock <= _SLOWER_CLOCK * usual_clock or (new and (isnan(clock) or isnan(usual_clock))):
                summary = f"A GPU is throttled ({reason.replace('_', ' ')})"
                if clock < usual_clock:
                    summary += f": its clock fell from {usual_clock / 1e6:,.0f} to {clock / 1e6:,.0f} MHz"
                evidence = {"gpu_clock_hertz": clock, "usual_gpu_clock_hertz": usual_clock}
                return Sign("gpu_throttled", f"{summary}.", evidence)
        return None

    def cpu_throttling(self) -> Sign | None:
        """Only the server's container counts: the agent's own says nothing of it."""
        periods, throttled = (
            next(self._series(spec, cgroup="server"), [])
            for spec in (host.CGROUP_PERIODS, host.CGROUP_THROTTLED_PERIODS)
        )
        before, lately = (
            _rise(throttled, start, stop) / max(_rise(periods, start, stop), 1)
            for start, stop in ((0, self._began), (self._lately, self._now))
        )
        if lately < max(_MIN_CPU_THROTTLED_SHARE, before + _MIN_CPU_THROTTLED_RISE):
            return None
        summary = f"The server's container ran out of CPU quota in {format_share(lately, 0)} of periods."
        return Sign("cpu_throttled", summary, {"cpu_throttled_ratio": lately})

    def _series(self, spec: Spec, **wanted: str) -> Iterator[list[Sample]]:
        by_labels: dict[Labels, list[Sample]] = {}
        for sample in self._telemetry.get(spec.name, ()):
            by_labels.setdefault(sample.labels, []).append(sample)
        return (series for labels, series in by_labels.items() if wanted.items() <= set(labels))

    def _means(self, series: list[Sample]) -> tuple[float, float]:
        """Return a gauge's mean before the burn and lately. Either may be NaN."""
        before = [sample.value for sample in series if sample.ts < self._began]
        lately = [sample.value for sample in series if sample.ts >= self._lately]
        return fmean(before or [nan]), fmean(lately or [nan])

    def _risen(self, spec: Spec, **wanted: str) -> float:
        return sum(_rise(series, self._began) for series in self._series(spec, **wanted))


def _rise(series: list[Sample], start: float, stop: float = float("inf")) -> float:
    """Return how much a counter grew in the readings after `start`. One that fell has started again."""
    return sum(
        after.value - before.value if after.value >= before.value else after.value
        for before, after in pairwise(series)
        if start < after.ts <= stop
    )
