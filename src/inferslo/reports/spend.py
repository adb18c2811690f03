"""How the spend budgets stand. The field names are JSON keys, and None is unknown."""

from typing import Literal

from msgspec import Struct

from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger


class Spent(Struct, kw_only=True):
    state: Literal["within", "at_risk", "exceeded", "no_data"]
    """`at_risk` if the forecast is over the limit."""
    spent: float | None
    budget_remaining: float | None
    """A share of the limit, and negative beyond it."""
    forecast: float | None
    """For the end of the period."""
    exhausted_at: str | None
    """When the limit was reached, or is forecast to be."""
    uncounted_requests: int
    """Those without a price, or for a budget of tokens, without a count."""


class SpendGroup(Spent, kw_only=True):
    group: dict[str, str]


class SpendResult(Spent, kw_only=True):
    name: str
    unit: Literal["usd", "tokens"]
    limit: float
    """For each group, if there are groups."""
    period: str
    """Such as "month" or "day in Europe/Berlin"."""
    period_start: str | None
    period_end: str | None
    match: dict[str, list[str]]
    groups: list[SpendGroup]


def spend_of(ledger: Ledger, profile: Profile, at: float | None) -> list[SpendResult]:
    """Report on the periods that hold `at`, which is None if no request has a time."""
    return []
