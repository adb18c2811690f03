"""What each spend budget has used, by the minute."""

from collections.abc import Mapping, Sequence

from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Rows
from inferslo.records import Batch, Ints, Mask
from inferslo.slo.spend.budget import SpendBudget


def record_spend(
    ledger: Ledger,
    budgets: Sequence[SpendBudget],
    batch: Batch,
    minute: Ints,
    in_budgets: Mask | None,
    most_groups: int,
) -> Mapping[str, Rows]:
    """Write a priced batch, and return what it added, by budget name."""
    return {}
