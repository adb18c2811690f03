"""The spend alerts that a filled ledger would have raised."""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from inferslo.cost.spend.budget import SpendBudget
from inferslo.cost.spend.replay import Amounts, replay
from inferslo.cost.spend.usage import Quantity
from inferslo.ledger.budgets import DATED
from inferslo.ledger.costs.spend import StoredUsage, place_of
from inferslo.ledger.profile import Profile
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Rows
from inferslo.records import Labels
from inferslo.slo.alerts import Alert


def spend_alerts(ledger: Ledger, profile: Profile, start: float, end: float) -> list[Alert]:
    alerts = []
    for budget in profile.spend:
        families = {place_of(budget, quantity)[0] for quantity in get_args(Quantity)}
        rows = {family: ledger.sums.rows(family, DATED) for family in families}
        usage = StoredUsage(ledger, budget)
        groups = ((group, _amounts(budget, rows, group)) for group in usage.groups)
        alerts += replay(budget, groups, _amounts(budget, rows, None), usage.rents, start, end)
    return alerts


def _amounts(budget: SpendBudget, stored: Mapping[str, Rows], group: Labels | None) -> Amounts:
    """Return one group's, or with None those of all."""
    found = {}
    for quantity in get_args(Quantity):
        family, field = place_of(budget, quantity)
        rows = stored[family]
        mine = np.array([group in (None, key) for key in rows.keys], dtype=np.bool_)[rows.key]
        found[quantity] = (
            rows.minute[mine],
            (rows.requests if field else rows.value)[mine].astype(np.float64),
        )
    return found
