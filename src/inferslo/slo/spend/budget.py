"""What may be spent."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SpendBudget:
    name: str
