"""Gives an objective's no-data alert its cause, where that is a blind source."""

from collections.abc import Sequence
from dataclasses import replace

from inferslo.ledger.blind_spots import unseen_by_group
from inferslo.ledger.store import Ledger
from inferslo.slo.alerts import Condition
from inferslo.slo.blind_spots import reason_of
from inferslo.slo.objective import Objective
from inferslo.slo.windows import trailing
from inferslo.units import MINUTE, format_count, format_duration


def explained(condition: Condition, ledger: Ledger, objectives: Sequence[Objective], now: float) -> Condition:
    objective = next((one for one in objectives if one.name == condition.key.objective), None)
    if condition.key.kind != "no_data" or objective is None:
        return condition
    seconds = max(int(condition.details.get("silent_seconds", 0)) // MINUTE, 1) * MINUTE
    groups = unseen_by_group(ledger, objective, [trailing(seconds, now)])
    if not (unseen := [one for group in groups.values() for one in group]):
        return condition
    requests = format_count(sum(one.requests for one in unseen), "request")
    unjudged = f"it could judge none of {requests} in the last {format_duration(seconds)}"
    return replace(condition, summary=f"{objective.name} is unmeasurable, as {unjudged}: {reason_of(unseen)}")
