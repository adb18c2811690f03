"""Objectives and alerts

`slo_service` is the configured service, since Kubernetes scrapes add a `service` label of their own.
A group's series has `group="model=llama"` and each `group_by` label itself; a gauge's series without
`group` covers the whole objective. A gauge that cannot be known, as with no traffic, is absent.
A counter with a given `counter_id` began at zero and never resets, whichever pod serves it.
"""

from inferslo.catalogue import Spec

_OBJECTIVE = ("slo_service", "objective")
_GROUP = (*_OBJECTIVE, "group")

JUDGED = Spec(
    "inferslo_objective_requests_total",
    "counter",
    (*_GROUP, "late", "counter_id"),
    "Requests that the objective judged, outside maintenance; late if over 5 minutes old when read. "
    "Adds up across replicas.",
)
BAD = Spec(
    "inferslo_objective_bad_requests_total", "counter", JUDGED.labels, "Judged requests that were bad."
)
COUNTING_SINCE = Spec(
    "inferslo_counting_since_timestamp_seconds",
    "gauge",
    (*_OBJECTIVE, "counter_id"),
    "When an objective's counters began at zero; without `objective`, when the agent's state did.",
)
UNMEASURED = Spec(
    "inferslo_objective_unmeasured_requests_total",
    "counter",
    (*_OBJECTIVE, "measure"),
    "Successful requests on which a limit was skipped, because the log lacks its measure.",
)
BLIND_SPOTS = Spec(
    "inferslo_blind_spot_requests",
    "gauge",
    ("slo_service", "source", "hides", "reason", "fix"),
    "Requests in the longest window about which their source could not show something.",
)
BLIND = Spec(
    "inferslo_objective_blind_requests",
    "gauge",
    (*_GROUP, "source", "hides", "reason", "fix"),
    "Requests in the window that a blind spot kept from being judged. Groups have no sum.",
)
DESCRIPTION = Spec(
    "inferslo_objective_info",
    "gauge",
    (*_OBJECTIVE, "kind", "window", "timezone", "definition"),
    "Always 1. `definition` is JSON that says which requests are good.",
)
TARGET = Spec("inferslo_objective_target_ratio", "gauge", _OBJECTIVE, "The share that must be good.")
WINDOW = Spec(
    "inferslo_objective_window_seconds",
    "gauge",
    _OBJECTIVE,
    "The window's length; a calendar window's usual one.",
)
PERIOD_END = Spec(
    "inferslo_objective_period_end_timestamp_seconds",
    "gauge",
    (*_OBJECTIVE, "period"),
    "When a calendar window's budget starts afresh. `period` is when the present one began.",
)
MAINTENANCE = Spec("inferslo_objective_maintenance", "gauge", _OBJECTIVE, "1 during maintenance, else 0.")
POLICY = Spec(
    "inferslo_objective_policy",
    "gauge",
    (*_OBJECTIVE, "setting", "window", "policy", "tier", "severity", "short"),
    "What the Helm chart's rules read: the budget's `allowance`, and each tier's `threshold` and `min_bad`.",
)
STATE = Spec(
    "inferslo_objective_state",
    "gauge",
    (*_GROUP, "state"),
    "1 for whichever holds of met, missed, no_data and unmeasurable.",
)
WINDOW_JUDGED = Spec("inferslo_budget_requests", "gauge", _GROUP, "Requests judged in the window.")
WINDOW_BAD = Spec("inferslo_budget_bad_requests", "gauge", _GROUP, "Bad requests in the window.")
REMAINING = Spec(
    "inferslo_budget_remaining_ratio",
    "gauge",
    _GROUP,
    "The share of the budget left; negative once overspent.",
)
EXHAUSTION = Spec(
    "inferslo_budget_exhaustion_seconds",
    "gauge",
    _GROUP,
    "Time until the last hour's pace empties the budget; absent if it would last.",
)
BURN_RATE = Spec(
    "inferslo_burn_rate",
    "gauge",
    (*_GROUP, "window"),
    "How many times faster than allowed the budget is spent.",
)
FIRING = Spec(
    "inferslo_alert_firing",
    "gauge",
    (*_GROUP, "kind", "severity", "trigger"),
    "1 for each open alert. Only spend alerts have a `trigger`.",
)
