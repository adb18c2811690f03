"""The `spend:` section: budgets of dollars or tokens."""

from inferslo.config.base import Section
from inferslo.slo.spend.budget import SpendBudget


class SpendEntry(Section):
    name: str

    def build(self, timezone: str) -> SpendBudget:
        return SpendBudget(self.name)
