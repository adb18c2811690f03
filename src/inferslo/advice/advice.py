"""A recommendation, as applications and people receive it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec

from inferslo.advice.evidence import Cause
from inferslo.records import Labels
from inferslo.slo.alerts import group_text
from inferslo.units import rfc3339

_TIMES = ("started_at", "ended_at")

Action = Literal[
    "cap_output_tokens",
    "smaller_model",
    "disable_streaming",
    "queue_noncritical",
    "isolate_long_prompts",
    "limit_concurrency",
    "fail_over",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """What an action is expected to do, and its price. None is unknown."""

    summary: str
    """As in "p95 7.9 s to about 2.4 s; shortens 31% of replies"."""
    p95_before_seconds: float | None = None
    p95_after_seconds: float | None = None
    affected_share: float | None = None
    saved_share: float | None = None
    """For the cause `spend`: of what the requests in its scope spend."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """One episode of one recommendation. Action, scope and start identify it; the rest may be revised."""

    action: Action | None
    """None says that a cause was found and no allowed action would help."""
    cause: Cause
    scope: Labels = ()
    """The requests to apply it to: those with all of these labels."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    reason: str
    exit_condition: str
    estimate: Estimate | None = None
    forced: bool = False
    started_at: float
    ended_at: float | None = None

    @property
    def episode(self) -> tuple[Action | Cause, Labels, float]:
        return self.action or self.cause, self.scope, self.started_at

    @property
    def title(self) -> str:
        """As in `cap_output_tokens (max_output_tokens 256) for route=/chat`."""
        given = [f"{name} {_spell(value)}" for name, value in self.parameters.items() if value is not None]
        unset = [name for name, value in self.parameters.items() if value is None]
        if unset and not any(self.parameters.get(name) for name in ("fallback", "model")):
            given.append(f"no {unset[0]} configured")
        values = ", ".join(given)
        scope = f"for {group_text(self.scope)}" if self.scope else ""
        action = self.action or f"no action for the cause {self.cause}"
        return " ".join(filter(None, (action, values and f"({values})", scope)))

    @property
    def offer(self) -> str:
        """The title with the expected effect."""
        return f"{self.title}: {self.estimate.summary}." if self.estimate else f"{self.title}."

    @property
    def sentence(self) -> str:
        return f"{self.offer} {self.reason}"

    @classmethod
    def from_json(cls, shown: Mapping[str, Any]) -> "Advice":
        times = {key: shown[key] and datetime.fromisoformat(shown[key]).timestamp() for key in _TIMES}
        return msgspec.convert({**shown, **times, "scope": list(shown["scope"].items())}, cls)

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self),
            "scope": dict(self.scope),
            "started_at": rfc3339(self.started_at),
            "ended_at": None if self.ended_at is None else rfc3339(self.ended_at),
        }


def _spell(value: object) -> str:
    return " or ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
