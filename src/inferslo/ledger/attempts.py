"""How the attempts of calls ended, for each provider, model and deployment. They spend no budget."""

import numpy as np

from inferslo.ledger.store import Ledger
from inferslo.ledger.sums import Rows
from inferslo.records import Batch, Floats, Labels, Outcome
from inferslo.slo.grouping import sum_by
from inferslo.slo.places import Traffic
from inferslo.slo.windows import Span
from inferslo.units import MINUTE

TARGET = ("provider", "model", "deployment")

TARGETS, _ATTEMPTS = "attempt_targets", "attempts"


def record_attempts(ledger: Ledger, batch: Batch, ts: Floats, max_targets: int) -> dict[Labels, int]:
    """Count each row with a call id as one attempt, and return what was added, by target and outcome."""
    rows = np.flatnonzero(np.fromiter(map(bool, batch.call_ids or ()), np.bool_))
    if not len(rows):
        return {}
    target, targets = batch.combinations(TARGET)
    target, minute = target[rows], (ts[rows] / MINUTE).astype(np.int64)
    targets = ledger.places.admit(TARGETS, targets, Traffic(target, minute), max_targets, [_ATTEMPTS])
    keys = [(*labels, ("outcome", outcome.word)) for labels in targets for outcome in Outcome]
    cells, count, _ = sum_by(minute * len(keys) + target * len(Outcome) + batch.outcome[rows])
    minutes, key = np.divmod(cells, len(keys))
    ledger.sums.add(_ATTEMPTS, Rows(keys, key, minutes, count, count))
    added: dict[Labels, int] = {}
    for code, total in enumerate(np.bincount(key, count).tolist()):
        if total:
            added[keys[code]] = added.get(keys[code], 0) + int(total)
    return added


def attempts_over(ledger: Ledger, span: Span) -> dict[Labels, dict[str, int]]:
    """Return each target's attempts by outcome."""
    found: dict[Labels, dict[str, int]] = {}
    for (*target, (_, outcome)), sums in ledger.sums.over(_ATTEMPTS, [span]).items():
        found.setdefault(tuple(target), {})[outcome] = sums.requests
    return found
