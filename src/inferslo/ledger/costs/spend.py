"""What each spend budget has used, by the minute."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from inferslo.cost.spend.budget import SpendBudget
from inferslo.cost.spend.usage import QUARTER, HardwareSpan, Quantity
from inferslo.ledger.budgets import DATED
from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Rows, Sum
from inferslo.records import Batch, Floats, Ints, Labels, Mask
from inferslo.slo.grouping import sum_by
from inferslo.slo.matching import matching
from inferslo.slo.places import Traffic
from inferslo.slo.windows import Span

_LEAST_AMOUNT = 1e-9
"""So that a group whose requests have no price still has a claim to a place."""


def place_of(budget: SpendBudget, quantity: Quantity) -> tuple[str, int]:
    """Return the family that holds a quantity, whatever the limit or period, and the field of its sums."""
    family = "spend" if quantity in ("amount", "counted") else "spend_uncounted"
    return f"{family}:{budget.definition}", int(quantity in ("counted", "uncounted"))


def record_spend(
    ledger: Ledger,
    budgets: Sequence[SpendBudget],
    batch: Batch,
    minute: Ints,
    in_budgets: Mask | None,
    most_groups: int,
    hosted: Mask,
) -> Mapping[str, Rows]:
    """Write a priced batch, and return what it added, by budget name. `hosted` rows ran on paid hardware."""
    if batch.synthetic:
        return {}
    written: dict[str, Rows] = {}
    for budget in {budget.definition: budget for budget in budgets}.values():
        mine = matching(budget.match, batch) & (True if in_budgets is None else in_budgets)
        amount, whole = _amounts(budget, batch, hosted)
        counted, uncounted = place_of(budget, "amount")[0], place_of(budget, "uncounted")[0]
        group, wanted = batch.combinations(budget.group_by)
        traffic = Traffic(group[mine], minute[mine], amount[mine] + _LEAST_AMOUNT)
        groups = ledger.places.admit(counted, wanted, traffic, most_groups, [uncounted])
        cells = minute * len(groups) + group
        columns = (cells, amount, whole, ~whole & batch.ok)
        keys, requests, (spent, known, missed_ok) = sum_by(
            *(columns if mine.all() else (c[mine] for c in columns))
        )
        minutes, group = np.divmod(keys, len(groups))
        rows = written[budget.definition] = Rows(groups, group, minutes, spent, known.astype(np.int64))
        missed = Rows(groups, group, minutes, missed_ok, requests - rows.requests)
        for family, part in ((counted, rows), (uncounted, missed)):
            some = (part.requests > 0) | (part.value.astype(np.float64) > 0)
            ledger.sums.add(
                family, Rows(groups, group[some], minutes[some], part.value[some], part.requests[some])
            )
    return {budget.name: written[budget.definition] for budget in budgets}


def _amounts(budget: SpendBudget, batch: Batch, hosted: Mask) -> tuple[Floats, Mask]:
    """Return what each request is known to have used, and whether that is all of it."""
    if budget.unit == "tokens":
        # An embedding has no output to count.
        return np.fmax(batch.input_tokens, 0) + np.fmax(batch.output_tokens, 0), batch.input_tokens >= 0
    whole = batch.cost_usd >= 0
    for _, machine in budget.hardware:
        whole |= matching(machine.match, batch) & hosted
    return np.fmax(batch.cost_usd, 0), whole


class StoredUsage:
    """A budget's usage as the ledger has it. Each span is read once, so make another after a write."""

    def __init__(
        self,
        ledger: Ledger,
        budget: SpendBudget,
        earlier: "StoredUsage | None" = None,
        without: Iterable[Labels] = (),
    ) -> None:
        """What `earlier` has read is taken over, unless it has been told to `forget` it."""
        self._sums, self._budget = ledger.sums, budget
        family = place_of(budget, "amount")[0]
        found = ledger.series.find(family)
        charges = ((budget.payer(charge.hardware), charge) for charge in ledger.hardware_uptime.charges())
        self.rents = [
            HardwareSpan(g, c.start, c.stop, c.hardware.usd_per_hour) for g, c in charges if g is not None
        ]
        payers = [*(group for group, _ in budget.hardware), *(rent.group for rent in self.rents)]
        named = set(found.ids if found else ()).difference(without)
        self.groups: list[Labels] = sorted({*named, *payers}) if budget.group_by else [()]
        self.first_minute = ledger.sums.first_minute(family, DATED)
        self._earlier = earlier._read if earlier and earlier.groups == self.groups else {}
        self._read: dict[tuple[str, Span], Floats] = {}

    def forget(self, minute: int) -> None:
        """Hear that something was written to this minute or later ones."""
        self._read = {key: sums for key, sums in self._read.items() if key[1].stop <= minute}
        self._earlier = {}

    def between(self, quantity: Quantity, start: Ints, stop: Ints) -> Floats:
        spans = map(Span, start.tolist(), stop.tolist())
        return np.column_stack([self.over(quantity, span) for span in spans])

    def over(self, quantity: Quantity, span: Span) -> Floats:
        # Only the present quarter hour changes from one look to the next.
        if span.start < (settled := span.stop // QUARTER * QUARTER) < span.stop:
            return self.over(quantity, Span(span.start, settled)) + self.over(
                quantity, Span(settled, span.stop)
            )
        family, field = place_of(self._budget, quantity)
        key = (family, span)
        if key not in self._read:
            table = self._earlier.get(key)
            if table is None:
                sums = self._sums.over(family, [span])
                table = np.array([sums.get(group, Sum(0.0, 0)) for group in self.groups]).reshape(-1, 2)
            self._read[key] = table
        return self._read[key][:, field]
