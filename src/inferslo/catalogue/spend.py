"""Spend budgets

Amounts are in the `unit` that their label names, `usd` or `tokens`. A budget with `group_by` has a series for
each group and none for the whole. What was used, is expected or was not counted adds up across replicas.
"""

from inferslo.catalogue import Spec

_BUDGET = ("slo_service", "budget", "unit")
_GROUP = (*_BUDGET, "group")

LIMIT = Spec("inferslo_spend_limit", "gauge", _BUDGET, "What each group may spend in a period.")
PERIOD_END = Spec(
    "inferslo_spend_period_end_timestamp_seconds",
    "gauge",
    (*_BUDGET, "period"),
    "When the budget starts afresh. `period` is when the present one began.",
)
USED = Spec(
    "inferslo_spend_used",
    "gauge",
    (*_GROUP, "period", "state_id"),
    "Spent in the period, hardware included; absent if no request could be counted. "
    "`state_id` belongs to the state folder, whichever pod serves it.",
)
EXPECTED = Spec(
    "inferslo_spend_expected",
    "gauge",
    (*_GROUP, "estimate"),
    "What the rest of the period will add: `likely`, or the `least` that the forecast alert relies on.",
)
UNCOUNTED = Spec(
    "inferslo_spend_uncounted_requests",
    "gauge",
    _GROUP,
    "Requests in the period that had no price, or no token count.",
)
RECENT = Spec(
    "inferslo_spend_recent",
    "gauge",
    (*_GROUP, "window"),
    "Spent in the last 2 or 15 whole minutes, by when the requests ended. Hardware is left out.",
)
RECENT_REQUESTS = Spec(
    "inferslo_spend_recent_requests", "gauge", RECENT.labels, "The requests that were counted in that time."
)
ALERT_LEVEL = Spec(
    "inferslo_spend_alert_level",
    "gauge",
    (*_BUDGET, "trigger", "severity"),
    "What the fleet rules read: the amount at which a threshold or the forecast alerts, "
    "and for `burn` the least amount a second.",
)
