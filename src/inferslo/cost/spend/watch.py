"""Turns a spend budget's signals into what is wrong now."""

from collections.abc import Iterable, Iterator, Mapping

from inferslo.cost.spend import wording
from inferslo.cost.spend.budget import BURN, FORECAST, KIND, UNCOUNTED, SpendBudget, is_threshold
from inferslo.cost.spend.signals import Signals
from inferslo.slo.alerts import Alert, AlertKey, Condition, Severity
from inferslo.slo.places import is_other
from inferslo.units import HOUR

NOTICE_SECONDS = 12 * HOUR
"""How long a threshold under the limit stays open. A healthy budget passes it too, so nothing resolves it."""


class SpendWatch:
    def __init__(self, budget: SpendBudget, earlier: Iterable[Alert] = ()) -> None:
        """`earlier` holds the alerts of this period, so that a restart repeats none."""
        self._budget = budget
        self._told = {
            alert.key: _period_and_limit(alert.details)
            for alert in earlier
            if is_threshold(alert.key) and alert.key.objective == budget.name
        }

    def of_group(
        self,
        found: Signals,
        row: int,
        moment: int,
        still_open: Mapping[AlertKey, Alert],
        *,
        burn_only: bool = False,
    ) -> Iterator[Condition]:
        if is_other(found.groups[row]):
            return  # The limit is for each pooled group, and one that spends much gets its own name.
        budget, cell = self._budget, (row, moment)

        def key(severity: Severity, trigger: str) -> AlertKey:
            return AlertKey(KIND, severity, budget.name, found.groups[row], trigger)

        running_away = False
        if budget.burn_severity:
            burn = key(budget.burn_severity, BURN)
            if found.burn.starts[cell] or (burn in still_open and found.burn.holds[cell]):
                running_away = True
                yield wording.burn(burn, found, cell)
        if burn_only:
            return
        if budget.forecast_severity:
            forecast = key(budget.forecast_severity, FORECAST)
            starts = found.forecast_starts[cell] and not running_away
            if starts or (forecast in still_open and found.forecast_holds[cell]):
                yield wording.forecast(forecast, found, cell)
        if crossed := int(found.crossed[cell]):
            threshold = budget.thresholds[crossed - 1]
            condition = wording.threshold(key(threshold.severity, threshold.trigger), found, cell)
            alert, occasion = still_open.get(condition.key), _period_and_limit(condition.details)
            if alert is None:
                due = threshold.share >= 1 or self._told.get(condition.key) != occasion
            else:
                # One that was left open from another period ends first, and so starts anew.
                same = _period_and_limit(alert.details)[0] == occasion[0]
                age = found.moments.now[moment] - alert.started_at
                due = same and (threshold.share >= 1 or age < NOTICE_SECONDS)
            if due:
                self._told[condition.key] = occasion
                yield condition

    def of_whole(
        self, found: Signals, moment: int, still_open: Mapping[AlertKey, Alert]
    ) -> Iterator[Condition]:
        if severity := self._budget.uncounted_severity:
            key = AlertKey(KIND, severity, self._budget.name, trigger=UNCOUNTED)
            if found.blind_starts[moment] or (key in still_open and found.blind_holds[moment]):
                yield wording.uncounted(key, found, moment)


def _period_and_limit(details: Mapping[str, str]) -> tuple[str | None, str | None]:
    """A threshold alerts once for each period and limit, so a changed limit alerts again."""
    return details.get("period_start"), details.get("limit")
