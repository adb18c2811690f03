"""Diagnosis and advice

`scope` is the requests concerned, such as `route=/chat`, and is absent for the whole service.
"""

from inferslo.catalogue import Spec

_ADVICE = ("slo_service", "action", "cause", "scope")

CAUSE = Spec(
    "inferslo_diagnosed_cause",
    "gauge",
    ("slo_service", "cause", "scope"),
    "1 for each cause that is found now.",
)
ACTIVE = Spec(
    "inferslo_advice_active",
    "gauge",
    _ADVICE,
    "1 for each recommendation; action is `none` if nothing helps.",
)
ESTIMATED_P95 = Spec(
    "inferslo_advice_estimated_p95_seconds",
    "gauge",
    _ADVICE,
    "The p95 that a recommendation is expected to give.",
)
AFFECTED = Spec(
    "inferslo_advice_affected_ratio", "gauge", _ADVICE, "The share of requests that it is expected to affect."
)
DEGRADED = Spec(
    "inferslo_degraded_requests_total", "counter", ("route", "model"), "Requests that were served degraded."
)
