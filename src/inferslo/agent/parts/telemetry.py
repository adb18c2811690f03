"""Gives the sampler the machine's sources, and the engine their alerts."""

import os
from collections.abc import Collection, Iterator

from inferslo.agent.clock import StepListener
from inferslo.agent.parts.kv import Note
from inferslo.agent.parts.sampler import Reading, Sampler
from inferslo.agent.protocols import AlertSource, Service, StateKeeper, Storage, Ticker
from inferslo.collector.telemetry.cgroup import Cgroup
from inferslo.collector.telemetry.dcgm import Dcgm
from inferslo.collector.telemetry.host import Host
from inferslo.collector.telemetry.nvml import Nvml
from inferslo.collector.telemetry.process import ServingProcess
from inferslo.collector.telemetry.source import DriverHangError, NothingToReadError, TelemetrySource
from inferslo.config.telemetry import Telemetry
from inferslo.slo.alerts import AlertKey, Condition
from inferslo.slo.machine import MachineRules, MachineState
from inferslo.units import printable


def configured(storage: Storage, settings: Telemetry, sampler: Sampler) -> list[object]:
    alerts = MachineAlerts(storage, settings)
    sampler.listen(alerts.hear)
    for source in _sources(settings, alerts.rules.state):
        sampler.add(source)
    return [alerts]


def _sources(settings: Telemetry, state: MachineState) -> Iterator[TelemetrySource]:
    interval, gpu, host = settings.interval, settings.gpu, settings.host
    if gpu.enabled and gpu.dcgm_url:
        node = os.environ.get("NODE_NAME") or os.uname().nodename
        yield Dcgm(gpu.dcgm_url, interval, gpu.only, gpu.dcgm_token, node=node, last_xids=state.dcgm_xids)
    elif gpu.enabled:
        yield Nvml(interval, gpu.only, {known.index: uuid for uuid, known in state.faults.gpus.items()})
    if host.enabled:
        yield Host(interval)
        if host.process or host.pid_file:
            yield (server := ServingProcess(interval, host.process, host.pid_file))
            yield Cgroup(interval, host.cgroup, lambda now: server.find(now).pid)
        else:
            yield Cgroup(interval, host.cgroup)


class MachineAlerts(Service, Ticker, AlertSource, StateKeeper, StepListener):
    """Keeps the rules' memory in the ledger, since the driver has no history of XIDs to ask again."""

    def __init__(self, storage: Storage, settings: Telemetry) -> None:
        self._storage = storage
        self._note = Note(storage, self, "machine", MachineState)
        self._heard = False
        self.rules = MachineRules(settings.policy(), self._note.read(), storage.clock())

    def hear(self, reading: Reading) -> None:
        self._heard = True
        self.rules.observe(reading.samples, reading.at)
        if reading.source not in (Nvml.name, Dcgm.name):
            return
        faults = self.rules.state.faults
        if isinstance(reading.problem, NothingToReadError | None):
            faults.driver_hung_at = faults.unreadable = None
        else:
            faults.fail(printable(str(reading.problem)), reading.at, from_driver=reading.source == Nvml.name)
        if isinstance(reading.problem, DriverHangError):
            faults.driver_hung_at = reading.at

    def save_state(self) -> None:
        if stored := self._note.read():
            self.rules.state.faults.recall(stored.faults)
        self._note.rewrite(self.rules.state)

    def on_clock_step(self, seconds: float, now: float) -> None:
        self.rules.shift(seconds)

    def on_tick(self, now: float) -> None:
        if self._heard:
            self._note.save(self.rules.state)
        self._heard = False

    def stop(self) -> None:
        with self._storage.lock:
            self.on_tick(self._storage.clock())

    def conditions(self, now: float, open_keys: Collection[AlertKey]) -> list[Condition]:
        return self.rules.conditions(now)
