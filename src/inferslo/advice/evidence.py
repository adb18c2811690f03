"""What diagnosis is given, and what it finds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from inferslo.advice.sample import Sampled
from inferslo.cost.spend.budget import Unit
from inferslo.records import Labels, Sample
from inferslo.slo.alerts import AlertKey
from inferslo.slo.objective import Objective
from inferslo.units import MINUTE

Cause = Literal[
    "queueing",
    "long_prompts",
    "slow_decode",
    "memory_pressure",
    "gpu_fault",
    "gpu_throttled",
    "cpu_throttled",
    "cold_start",
    "provider_errors",
    "hung",
    "spend",
    "unknown",
]

HARDWARE_COST_KEY = "hardware_usd_per_hour"
"""This key is in a finding's evidence if nearly all the spend is hardware, which no action can save."""

RECENT_SECONDS = 15 * MINUTE
STEP_SECONDS = 10
"""How often the agent and a backtest evaluate."""


class Observation(Struct, frozen=True):
    """Everything that is known at one moment."""

    now: float
    objectives: Sequence[Objective]
    """Those on real traffic."""
    recent: Sampled
    """The requests that ended in the last RECENT_SECONDS, in order of time."""
    baseline: Sampled
    """Requests from the service's latest calm periods, not served degraded. It may be empty."""
    baseline_seconds: float
    """How much time the baseline covers, gaps left out, for its rates."""
    telemetry: Mapping[str, Sequence[Sample]] = {}
    """By metric name, the samples of the last RECENT_SECONDS, in order of time. Any may be absent."""
    alerts: Collection[AlertKey] = ()
    """The alerts that are open."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    cause: Cause
    scope: Labels = ()
    """The route, model, provider or tenant that carries it; empty if the whole service does."""
    summary: str
    """One or two sentences with the numbers, for a page. For `unknown`, what to log to find out."""
    evidence: Mapping[str, float] = field(default_factory=dict)
    """The numbers, by snake_case names that end in their unit."""
    examples: tuple[str, ...] = ()
    """Ids of some of the bad requests."""
    objectives: tuple[str, ...] = ()
    """The objectives that it burns."""
    since: float
    """When it seems to have begun."""
    long_prompt_tokens: int | None = None
    """From this many input tokens on, prompts are what causes it, if some are."""
    alert: AlertKey | None = None
    """For `spend`: the alert that it explains, and the `unit` of that alert's budget."""
    unit: Unit | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "scope": dict(self.scope),
            "summary": self.summary,
            "evidence": dict(self.evidence),
            "examples": list(self.examples),
            "objectives": list(self.objectives),
        }
