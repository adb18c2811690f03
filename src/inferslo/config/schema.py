"""The whole configuration file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from inferslo.config.access import Access
from inferslo.config.advice import AdviceSection
from inferslo.config.alerting import Alerting
from inferslo.config.base import (
    Address,
    FaultInsideError,
    FilePath,
    Section,
    TimeZone,
    split_address,
    suggest,
)
from inferslo.config.choices import refuse_repeats
from inferslo.config.cost import CostSection
from inferslo.config.document import Document, Location
from inferslo.config.limits import Limits
from inferslo.config.maintenance import MaintenanceEntry
from inferslo.config.notifiers import Notifier
from inferslo.config.objectives import DEFAULT_OBJECTIVES, PROBE_OBJECTIVE, ObjectiveEntry
from inferslo.config.otlp import Otlp
from inferslo.config.plan import PlanSection
from inferslo.config.probes import Probe
from inferslo.config.servers import Server, check_labels
from inferslo.config.sources import Reading, Source
from inferslo.config.spend import SpendEntry
from inferslo.config.telemetry import Telemetry
from inferslo.config.traces import Traces
from inferslo.cost.spend.budget import SpendBudget
from inferslo.errors import UsageError
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Maintenance


def _plain_path(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class Config(Section):
    service: str = Field(default="inference", min_length=1, max_length=100)
    """The name on alerts, metrics and reports."""
    listen: Address = "127.0.0.1:9821"
    access: Access = Field(default_factory=Access)
    state: FilePath | None = None
    """The state folder. By default one for each service, in $XDG_STATE_HOME/inferslo."""
    timezone: TimeZone | None = None
    """The default for calendar windows, maintenance, and log times that carry no zone."""
    sources: tuple[Annotated[Source, BeforeValidator(_plain_path)], ...] = ()
    push: Reading = Field(default_factory=Reading)
    objective_entries: tuple[ObjectiveEntry, ...] | None = Field(default=None, alias="objectives")
    maintenance: tuple[MaintenanceEntry, ...] = ()
    cost: CostSection = Field(default_factory=CostSection)
    spend: tuple[SpendEntry, ...] = ()
    plan: PlanSection = Field(default_factory=PlanSection)
    alerting: Alerting = Field(default_factory=Alerting)
    advice: AdviceSection = Field(default_factory=AdviceSection)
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
        refuse_repeats(
            (entry.name for entry in entries or ()), "two objectives are named {}; give each its own name"
        )
        return entries

    @field_validator("spend")
    @classmethod
    def _distinct_budgets(cls, entries: tuple[SpendEntry, ...]) -> tuple[SpendEntry, ...]:
        refuse_repeats(
            (entry.name for entry in entries), "two spend budgets are named {}; give each its own name"
        )
        return entries

    @field_validator("notifiers")
    @classmethod
    def _distinct_notifiers(cls, notifiers: tuple[Notifier, ...]) -> tuple[Notifier, ...]:
        refuse_repeats(
            (notifier.name for notifier in notifiers), "two notifiers are named {}; give each its own name"
        )
        return notifiers

    @field_validator("alerting", "traces")
    @classmethod
    def _links_hold_no_password(cls, section: Section) -> Section:
        for key in ("external_url", "runbook_url", "url_template"):
            if "@" in urlsplit(getattr(section, key, None) or "").netloc:
                message = "this link is shown in alerts, so it may hold no user name or password; remove them"
                raise FaultInsideError(message, key)
        return section

    @field_validator("servers")
    @classmethod
    def _distinct_servers(cls, servers: tuple[Server, ...]) -> tuple[Server, ...]:
        check_labels(servers)
        return servers

    @field_validator("probes")
    @classmethod
    def _probes_fit(cls, probes: tuple[Probe, ...], info: ValidationInfo) -> tuple[Probe, ...]:
        check_labels(probes)
        # A section that has a fault of its own is missing from `info.data`.
        servers, entries = info.data.get("servers"), info.data.get("objective_entries") or ()
        for index, probe in enumerate(probes):
            if probe.server is not None and servers is not None and not probe.answered_by(servers):
                advice = (
                    suggest(probe.server, (s.label for s in servers)) if servers else "add it to `servers:`"
                )
                raise FaultInsideError(f"no server is named {probe.server}; {advice}", index, "server")
        name_taken = any(entry.name == PROBE_OBJECTIVE.name for entry in entries)
        if probes and name_taken and all(entry.traffic == "real" for entry in entries):
            raise ValueError(
                f"the objective named {PROBE_OBJECTIVE.name} judges real traffic; "
                "add `traffic: probes` to it, or rename it"
            )
        return probes

    @property
    def objectives(self) -> tuple[Objective, ...]:
        """The objectives in force, built anew on each call. Probes always have one."""
        timezone = self.timezone or "UTC"
        written = [entry.build(timezone, self.maintenance) for entry in self.objective_entries or ()]
        defaults = list(DEFAULT_OBJECTIVES) if self.objective_entries is None else []
        if self.probes and not any(objective.synthetic for objective in written):
            defaults.append(PROBE_OBJECTIVE)
        return (*written, *(replace(each, maintenance=self.shared_maintenance) for each in defaults))

    @property
    def spend_budgets(self) -> tuple[SpendBudget, ...]:
        return tuple(entry.build(self.timezone or "UTC", self.cost.machines) for entry in self.spend)

    @property
    def shared_maintenance(self) -> tuple[Maintenance, ...]:
        return tuple(entry.build(self.timezone or "UTC") for entry in self.maintenance)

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
        scheme = self.access.scheme
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
