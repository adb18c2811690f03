"""What the controller remembers between evaluations, and across restarts. The field names are stored."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec import Struct

from inferslo.advice.advice import Advice
from inferslo.advice.control.overrides import Override
from inferslo.advice.evidence import Cause, Finding
from inferslo.advice.remedies.plan import Choice
from inferslo.advice.remedies.situation import Memory
from inferslo.records import Labels

VERSION = 1

Family = Literal["capacity", "outage", "spend"]


def family_of(cause: Cause) -> Family:
    """Causes of one family are easily taken for each other, so they make one incident."""
    if cause in ("gpu_fault", "hung", "provider_errors"):
        return "outage"
    return "spend" if cause == "spend" else "capacity"


class Remedy(Struct, kw_only=True):
    choice: Choice
    advice: list[Advice]
    """One for each of the choice's scopes."""


@dataclass(slots=True, kw_only=True)
class Incident:
    family: Family
    scope: Labels
    memory: Memory
    findings: list[Finding] = field(default_factory=list)
    """The latest for each cause that was named, in the order first named."""
    remedies: list[Remedy] = field(default_factory=list)
    started_at: float
    found_at: float
    """When a cause was last found."""
    planned_at: float = 0.0
    changed_at: float
    """When an action was last added, or a parameter changed."""
    applied: bool = False
    escalated: bool = False
    """Whether what should have been enough proved not to be."""
    strikes: int = 0
    """How many times in a row lifting the advice has brought the incident back."""
    clear_since: float | None = None

    @property
    def choices(self) -> list[Choice]:
        return [remedy.choice for remedy in self.remedies]


@dataclass(frozen=True, slots=True)
class Departure:
    """An incident that ended while its advice was being applied."""

    family: Family
    scope: Labels
    at: float
    strikes: int


class State(Struct, kw_only=True):
    version: int = VERSION
    looked_at: float = 0.0
    """Zero after a restart, which loses the recent requests however short it was."""
    watching_since: float = 0.0
    """When the agent last came back from a gap. What it missed must not pass for calm."""
    incidents: list[Incident] = []
    departures: list[Departure] = []
    overrides: list[Override] = []
    published: list[Advice] = []

    def encoded(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=lambda number: number.item())

    @classmethod
    def decoded(cls, saved: bytes | None) -> "State":
        """Start afresh if the state cannot be read: a live incident is soon found again."""
        try:
            state = msgspec.json.decode(saved or b"{}", type=cls)
        except msgspec.DecodeError:
            return cls()
        state.looked_at = 0.0
        return state if state.version == VERSION else cls()
