"""The alerts that telemetry raises, GPU faults and memory pressure, for the agent and for backtests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
from msgspec import Struct

from inferslo.catalogue import gpu, host
from inferslo.records import Labels, Sample
from inferslo.slo.alerts import Alert, AlertKey, AlertLog, Condition, Severity, group_text
from inferslo.slo.gpu_faults import FORGET_SECONDS, QUIET_SECONDS, GpuFaults
from inferslo.units import MINUTE, format_duration, format_share

RECOVERY_SECONDS = 2 * MINUTE
"""How long a figure must stay under its threshold for the alert to end."""
STALL_SHARE = 0.1
"""Of the time, with every task of a container waiting for memory: it is thrashing."""

_HYSTERESIS = 0.01  # A level that hovers at the threshold is one alert, not many.
_STALLED = (("resource", "memory"), ("kind", "full"))
_OWNERS = {"server": "the server's container", "agent": "the agent's own container"}


class MachinePolicy(Struct, frozen=True):
    """A severity of None turns that alert off."""

    fault_severity: Severity | None = "page"
    pressure_severity: Severity | None = "ticket"
    gpu_memory_share: float = 0.97
    """Above what servers take at start-up, 85% to 95%, with the CUDA context and the driver's reserve."""
    container_memory_share: float = 0.9
    pressure_after_seconds: float = 5 * MINUTE


@dataclass(slots=True)
class Pressure:
    """A memory figure that has reached its threshold and has not yet recovered."""

    group: Labels
    stalled: bool
    since: float
    heard_at: float = 0
    high_at: float = 0
    value: float = 0
    sustained: bool = False


class MachineState(Struct):
    """All that the rules remember, in a form that can be stored across a restart."""

    faults: GpuFaults = msgspec.field(default_factory=GpuFaults)
    strains: dict[str, Pressure] = {}
    dcgm_xids: dict[str, int] = {}
    """By UUID, the code that dcgm-exporter last showed."""


class MachineRules:
    def __init__(self, policy: MachinePolicy, state: MachineState | None = None, now: float = 0) -> None:
        """With a stored `state`, open alerts wait for fresh readings however long the agent was away."""
        self._policy = policy
        self.state = state or MachineState()
        self.state.faults.hold(now)
        self.state.strains = {
            key: replace(strain, heard_at=now) if strain.sustained else strain
            for key, strain in self.state.strains.items()
        }
        self._thresholds = {
            gpu.MEMORY_PRESSURE.name: policy.gpu_memory_share,
            gpu.MIG_MEMORY_PRESSURE.name: policy.gpu_memory_share,
            host.CGROUP_MEMORY_PRESSURE.name: policy.container_memory_share,
            host.CGROUP_STALL.name: STALL_SHARE,
        }

    def observe(self, samples: Sequence[Sample], now: float) -> None:
        self.state.faults.observe(samples, now)
        for sample in samples:
            if sample.name in self._thresholds:
                self._track_pressure(sample, now)

    def shift(self, seconds: float) -> None:
        """Keep everything at the age that it had before the clock stepped."""
        for device in self.state.faults.gpus.values():
            device.heard_at += seconds
            device.error_at += seconds
        if self.state.faults.driver_hung_at is not None:
            self.state.faults.driver_hung_at += seconds
        if self.state.faults.unreadable:
            self.state.faults.unreadable.failed_at += seconds
        for strain in self.state.strains.values():
            strain.since += seconds
            strain.heard_at += seconds
            strain.high_at += seconds

    def conditions(self, now: float) -> list[Condition]:
        strains = self.state.strains
        for key in [key for key, strain in strains.items() if now - strain.heard_at >= FORGET_SECONDS]:
            del strains[key]
        return [*self.state.faults.conditions(now, self._policy.fault_severity), *self._pressures()]

    def _track_pressure(self, sample: Sample, now: float) -> None:
        stalled = sample.name == host.CGROUP_STALL.name
        if stalled and sample.labels[1:] != _STALLED:
            return
        key, strains = f"{sample.name} {group_text(sample.labels)}", self.state.strains
        threshold = self._thresholds[sample.name]
        if key not in strains:
            if sample.value < threshold:
                return
            strains[key] = Pressure(sample.labels[:1] if stalled else sample.labels, stalled, now)
        strain = strains[key]
        strain.heard_at = now
        if sample.value >= threshold - _HYSTERESIS:
            strain.high_at, strain.value = now, sample.value
            lasted = now - strain.since >= self._policy.pressure_after_seconds
            strain.sustained |= lasted and sample.value >= threshold
        elif not strain.sustained or now - strain.high_at >= RECOVERY_SECONDS:
            del strains[key]

    def _pressures(self) -> Iterator[Condition]:
        if (severity := self._policy.pressure_severity) is None:
            return
        for strain in (strain for strain in self.state.strains.values() if strain.sustained):
            labels, share = dict(strain.group), format_share(strain.value, 1)
            if "cgroup" in labels:
                owner, full = _OWNERS[labels["cgroup"]], f"is at {share} of its memory limit"
            else:
                owner, full = self.state.faults.title(labels["uuid"]), f"has {share} of its memory taken"
            if "mig_instance" in labels:
                owner = f"MIG instance {labels['mig_instance']} of {owner}"
            state = f"waits for memory {share} of the time" if strain.stalled else full
            yield Condition(
                AlertKey("memory_pressure", severity, group=strain.group),
                f"{owner} {state}, and has been short of memory for "
                f"{format_duration(strain.high_at - strain.since)}",
                {"stalled" if strain.stalled else "memory_taken": share},
            )


class MachineReplay:
    """Feed it readings in order of time. Alerts are worded as when they started."""

    def __init__(self, policy: MachinePolicy) -> None:
        self._rules = MachineRules(policy)
        self._episodes = AlertLog()
        self._now: float | None = None

    @property
    def alerts(self) -> list[Alert]:
        return self._episodes.alerts

    def add(self, samples: Sequence[Sample], now: float) -> None:
        if self._now is not None:  # Alerts also end in the gaps between readings.
            for waited in range(MINUTE, int(min(now - self._now, QUIET_SECONDS + 2 * MINUTE)), MINUTE):
                self._evaluate(self._now + waited)
        self._now = now
        self._rules.observe(samples, now)
        self._evaluate(now)

    def _evaluate(self, now: float) -> None:
        self._episodes.record(self._rules.conditions(now), now)
