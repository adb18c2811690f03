"""The replies that routes build as plain dicts, declared for /openapi.json. Tests hold the routes to them."""

from typing import Any, Literal

from msgspec import Struct

from inferslo.advice.advice import Action, Estimate
from inferslo.advice.evidence import Cause
from inferslo.collector.contract import Rejection
from inferslo.slo.alerts import Severity


class Problem(Struct):
    detail: str


class Pushed(Struct):
    accepted: int
    rejected: int
    ignored: int
    duplicate: bool
    errors: list[Rejection]


class Alert(Struct):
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


class Alerts(Struct):
    alerts: list[Alert]
    resolved: list[Alert]


class Advice(Struct):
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


class Finding(Struct):
    cause: Cause
    scope: dict[str, str]
    summary: str
    evidence: dict[str, Any]
    examples: list[str]
    objectives: list[str]


class Override(Struct):
    kind: Literal["force", "veto"]
    action: Action | None
    scope: dict[str, str]
    parameters: dict[str, Any]
    until: str


class Advised(Struct):
    advice: list[Advice]
    diagnosis: list[Finding]
    overrides: list[Override]
    lifted: list[Advice] = []


class Heard(Struct):
    accepted: int
    ignored: int


class Status(Struct):
    """A google.rpc.Status."""

    code: int
    message: str
