"""Alerts as episodes: each has one identity, one start and one end, whatever raised it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from inferslo.records import Labels
from inferslo.units import rfc3339

Severity = Literal["page", "ticket"]


def group_text(group: Labels) -> str:
    """Spell a group as one value: `model=llama,route=/chat`."""
    return ",".join(f"{name}={value}" for name, value in group)


@dataclass(frozen=True, slots=True)
class AlertKey:
    """An alert's identity. Nothing that changes during an incident belongs here."""

    kind: str
    """`burn`, `no_data` and so on. Each kind has a runbook of that name."""
    severity: Severity
    objective: str | None = None
    group: Labels = ()
    trigger: str | None = None
    """Tells apart the alerts of one spend budget, which is named in `objective`: `80%`, `burn` and so on."""

    @property
    def name(self) -> str:
        """The `alertname` label: `InfersloNoData` for `no_data`."""
        return "Inferslo" + self.kind.title().replace("_", "")

    @property
    def subject(self) -> str:
        """What the alert is about, in words: `latency (model=llama) burn`."""
        group = f"({group_text(self.group)})" if self.group else ""
        return " ".join(filter(None, (self.objective, group, self.kind.replace("_", " "), self.trigger)))


@dataclass(frozen=True, slots=True)
class Condition:
    """Something that is wrong right now."""

    key: AlertKey
    summary: str
    """One line for someone just woken, with counts."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Further figures by snake_case name; they become annotations."""


@dataclass(frozen=True, slots=True)
class Alert:
    """One unbroken episode of a condition."""

    key: AlertKey
    started_at: float
    ended_at: float | None
    summary: str
    details: Mapping[str, str] = field(default_factory=dict)

    @property
    def began_at(self) -> float:
        """When the incident began, if the details say so, and else when the alert did."""
        since = self.details.get("since")
        return min(datetime.fromisoformat(since).timestamp(), self.started_at) if since else self.started_at

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.key.kind,
            "objective": self.key.objective,
            "group": dict(self.key.group) or None,
            "trigger": self.key.trigger or None,
            "severity": self.key.severity,
            "started_at": rfc3339(self.started_at),
            "ended_at": None if self.ended_at is None else rfc3339(self.ended_at),
            "summary": self.summary,
            "details": dict(self.details),
        }


class Episodes:
    """Turns what is wrong at each moment into alerts that start once and end once."""

    def __init__(self, still_open: Iterable[Alert] = ()) -> None:
        self.open = {alert.key: alert for alert in still_open}

    def update(
        self, conditions: Iterable[Condition], now: float, frozen: Collection[str] = ()
    ) -> list[Alert]:
        """Return the alerts that start or end now. Open alerts of the `frozen` kinds stay as they are."""
        current = {condition.key: condition for condition in conditions}
        changes = []
        for key in [key for key in self.open if key not in current and key.kind not in frozen]:
            alert = self.open.pop(key)
            changes.append(replace(alert, ended_at=max(now, alert.started_at)))
        for key, condition in current.items():
            before = self.open.get(key)
            started_at = before.started_at if before else now
            self.open[key] = Alert(key, started_at, None, condition.summary, condition.details)
            if before is None:
                changes.append(self.open[key])
        return changes


class AlertLog(Episodes):
    """Episodes that also keeps every alert, worded as when it started, for a backtest."""

    def __init__(self) -> None:
        super().__init__()
        self._alerts: dict[tuple[AlertKey, float], Alert] = {}

    @property
    def alerts(self) -> list[Alert]:
        return list(self._alerts.values())

    def record(self, conditions: Iterable[Condition], now: float) -> None:
        for change in self.update(conditions, now):
            episode = (change.key, change.started_at)
            self._alerts[episode] = replace(self._alerts.get(episode, change), ended_at=change.ended_at)
