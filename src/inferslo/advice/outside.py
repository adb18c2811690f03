"""Alerts from outside that ask the advisor to act, although its own requests may look fine."""

from dataclasses import dataclass

from inferslo.advice.advice import Action
from inferslo.advice.evidence import Cause, Finding
from inferslo.records import Labels
from inferslo.slo.alerts import AlertKey


@dataclass(frozen=True, slots=True, kw_only=True)
class OutsideAlert:
    name: str
    since: float
    until: float
    """It lapses then, in case its resolution is never delivered."""
    scope: Labels = ()
    objective: str | None = None
    cause: Cause | None = None
    action: Action | None = None
    """The degraded mode that the alert asks for by name."""
    spend: AlertKey | None = None
    """Set if it is the fleet's alert on a spend budget, of which one replica sees only a part."""

    def finding(self) -> Finding:
        """Return the alert's own account as a finding, for when this agent's requests show no cause."""
        told = "and names this cause" if self.cause else "but this agent's own requests show no cause"
        return Finding(
            cause=self.cause or "unknown",
            scope=self.scope,
            summary=f"The outside alert {self.name} is firing, {told}.",
            objectives=(self.objective,) if self.objective else (),
            since=self.since,
        )
