"""The JSON replies that routes build as dicts, declared for /openapi.json. Tests hold the routes to them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from inferslo.advice.advice import Action, Estimate
from inferslo.advice.evidence import Cause
from inferslo.slo.alerts import Severity


@dataclass
class Problem:
    detail: str


@dataclass
class Alert:
    kind: str
    objective: str | None
    group: dict[str, str] | None
    trigger: str | None
    severity: Severity
    started_at: str
    ended_at: str | None
    summary: str
    details: dict[str, str]
    runbook_url: str


@dataclass
class Alerts:
    alerts: list[Alert]
    resolved: list[Alert]


@dataclass
class Advice:
    action: Action | None
    cause: Cause
    scope: dict[str, str]
    parameters: dict[str, Any]
    reason: str
    exit_condition: str
    estimate: Estimate | None
    forced: bool
    started_at: str
    ended_at: str | None


@dataclass
class Finding:
    cause: Cause
    scope: dict[str, str]
    summary: str
    evidence: dict[str, Any]
    examples: list[str]
    objectives: list[str]


@dataclass
class Override:
    kind: Literal["force", "veto"]
    action: Action | None
    scope: dict[str, str]
    parameters: dict[str, Any]
    until: str


@dataclass
class Advised:
    advice: list[Advice]
    diagnosis: list[Finding]
    overrides: list[Override]
    lifted: list[Advice] = field(default_factory=list)


@dataclass
class Heard:
    accepted: int
    ignored: int


@dataclass
class Status:
    """A google.rpc.Status."""

    code: int
    message: str
