"""The `telemetry:` section: the GPUs, the host and the container, and their alerts."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from inferslo.config.base import FilePath, HttpUrl, Seconds, Section, Share, as_list
from inferslo.config.choices import SeverityOrOff, plain_switch, unless_off
from inferslo.config.secrets import Secret
from inferslo.slo.machine import MachinePolicy

_DEFAULT = MachinePolicy()


def _interval(seconds: float) -> float:
    if not 1 <= seconds <= 60:
        raise ValueError("samples are kept by the minute; write an interval from 1s to 1m")
    return seconds


def _gpu(text: str) -> str:
    if not re.fullmatch(r"\d{1,3}|GPU-[\w-]+", text):
        raise ValueError("write a GPU's index, or its UUID as `nvidia-smi -L` shows it: GPU-…")
    return text


class Gpu(Section):
    enabled: bool = True
    dcgm_url: HttpUrl | None = None
    """Read this dcgm-exporter instead of the driver."""
    dcgm_token: Secret | None = None
    only: Annotated[tuple[Annotated[str, AfterValidator(_gpu)], ...], BeforeValidator(as_list)] = ()
    """The GPUs that this service uses, where the agent sees others too."""


class Host(Section):
    enabled: bool = True
    process: str | None = Field(default=None, min_length=1)
    """The serving program's name, such as vllm or llama-server."""
    pid_file: FilePath | None = None
    cgroup: FilePath | None = None
    """The server's cgroup folder. By default that of the serving process, or else the agent's own."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.process and self.pid_file:
            raise ValueError("process and pid_file both name the serving process; keep one of them")
        return self


class GpuFault(Section):
    severity: SeverityOrOff = "page"


class MemoryPressure(Section):
    severity: SeverityOrOff = "ticket"
    gpu: Share = _DEFAULT.gpu_memory_share
    container: Share = _DEFAULT.container_memory_share
    after: Seconds = _DEFAULT.pressure_after_seconds


class Telemetry(Section):
    interval: Annotated[Seconds, AfterValidator(_interval)] = 10
    gpu: Annotated[Gpu, BeforeValidator(plain_switch)] = Field(default_factory=Gpu)
    host: Annotated[Host, BeforeValidator(plain_switch)] = Field(default_factory=Host)
    gpu_fault: GpuFault = Field(default_factory=GpuFault)
    memory_pressure: MemoryPressure = Field(default_factory=MemoryPressure)

    def policy(self) -> MachinePolicy:
        fault, pressure = self.gpu_fault, self.memory_pressure
        return MachinePolicy(
            fault_severity=unless_off(fault.severity),
            pressure_severity=unless_off(pressure.severity),
            gpu_memory_share=pressure.gpu,
            container_memory_share=pressure.container,
            pressure_after_seconds=pressure.after,
        )
