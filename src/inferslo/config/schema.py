"""The whole configuration file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from inferslo.config.alerting import Alerting
from inferslo.config.base import Address, FaultInsideError, FilePath, Section, TimeZone, split_address
from inferslo.config.document import Document, Location
from inferslo.config.limits import Limits
from inferslo.config.maintenance import MaintenanceEntry
from inferslo.config.notifiers import Notifier
from inferslo.config.objectives import DEFAULT_OBJECTIVES, ObjectiveEntry
from inferslo.config.otlp import Otlp
from inferslo.config.probes import Probe
from inferslo.config.servers import Server
from inferslo.config.sources import Reading, Source
from inferslo.config.telemetry import Telemetry
from inferslo.config.traces import Traces
from inferslo.errors import UsageError
from inferslo.slo.objective import Objective


def _plain_path(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class Config(Section):
    service: str = Field(default="inference", min_length=1, max_length=100)
    listen: Address = "127.0.0.1:9821"
    state: FilePath | None = None
    timezone: TimeZone | None = None
    """The default for calendar windows, maintenance, and log times that carry no zone."""
    sources: tuple[Annotated[Source, BeforeValidator(_plain_path)], ...] = ()
    push: Reading = Field(default_factory=Reading)
    objective_entries: tuple[ObjectiveEntry, ...] | None = Field(default=None, alias="objectives")
    maintenance: tuple[MaintenanceEntry, ...] = ()
    alerting: Alerting = Field(default_factory=Alerting)
    notifiers: tuple[Notifier, ...] = ()
    otlp: Otlp = Field(default_factory=Otlp)
    traces: Traces = Field(default_factory=Traces)
    telemetry: Telemetry = Field(default_factory=Telemetry)
    servers: tuple[Server, ...] = ()
    probes: tuple[Probe, ...] = ()
    limits: Limits = Field(default_factory=Limits)

    _file: Path | None = None

    def model_post_init(self, context: Any) -> None:
        self._file = (context or {}).get("file")

    def fault(self, location: Location, message: str) -> UsageError:
        """Return an error that was found after loading, with the file and line of its setting."""
        if self._file is None:
            return UsageError(message)
        return UsageError(Document.read(self._file).fault(location, message)[1])

    @field_validator("objective_entries")
    @classmethod
    def _distinct_names(cls, entries: tuple[ObjectiveEntry, ...] | None) -> tuple[ObjectiveEntry, ...] | None:
        names = [entry.name for entry in entries or ()]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise FaultInsideError(
                    f"two objectives are named {name}; give each its own name", index, "name"
                )
        return entries

    @property
    def objectives(self) -> tuple[Objective, ...]:
        """The objectives in force, built anew on each call."""
        timezone = self.timezone or "UTC"
        if self.objective_entries is not None:
            return tuple(entry.build(timezone, self.maintenance) for entry in self.objective_entries)
        maintenance = tuple(entry.build(timezone) for entry in self.maintenance)
        return tuple(replace(objective, maintenance=maintenance) for objective in DEFAULT_OBJECTIVES)

    @property
    def state_folder(self) -> Path:
        home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
        return Path(self.state) if self.state else Path(home) / "inferslo"

    @property
    def default_instance(self) -> str:
        return f"{os.uname().nodename}:{split_address(self.listen)[1]}"

    @property
    def agent_url(self) -> str:
        """Where people reach this agent, without a final slash."""
        if self.alerting.external_url:
            return self.alerting.external_url.rstrip("/")
        host, port = split_address(self.listen)
        host = os.uname().nodename if host in ("0.0.0.0", "::") else host
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
