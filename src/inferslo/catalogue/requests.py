"""Requests

Beyond the limits on combinations, `route` and `model` are `other`. Histograms and percentiles cover
successful requests. Counters carry on across a restart; histograms start again.
"""

from inferslo.catalogue import Spec

_SCOPE = ("route", "model")
_MEANINGS = {
    "latency": "Time from arrival to the end of the reply",
    "ttft": "Time from arrival to the first token",
    "tpot": "Time per output token after the first",
    "queue_wait": "Time spent waiting to be scheduled",
}

REQUESTS = Spec("inferslo_requests_total", "counter", (*_SCOPE, "outcome"), "Requests, each counted once.")
ATTEMPTS = Spec(
    "inferslo_attempts_total",
    "counter",
    ("provider", "model", "deployment", "outcome"),
    "Attempts of the calls that have a call id, retried or not. A failed one spends no budget by itself.",
)
HELD = Spec(
    "inferslo_held_requests",
    "gauge",
    ("source",),
    "Calls that are stored and not yet counted, since more of their attempts or spans may come.",
)
TOKENS = {
    "input_tokens": Spec(
        "inferslo_input_tokens_total", "counter", _SCOPE, "Input tokens, cached ones included."
    ),
    "output_tokens": Spec("inferslo_output_tokens_total", "counter", _SCOPE, "Output tokens."),
    "cached_input_tokens": Spec(
        "inferslo_cached_input_tokens_total", "counter", _SCOPE, "Input tokens that a prompt cache served."
    ),
}
HISTOGRAMS = {
    measure: Spec(f"inferslo_{measure}_seconds", "histogram", _SCOPE, f"{meaning}.")
    for measure, meaning in _MEANINGS.items()
}
RECENT = {
    measure: Spec(
        f"inferslo_recent_{measure}_seconds",
        "gauge",
        ("percentile",),
        f"{meaning}: p50, p95 and p99 of the last 5 minutes, within 1%.",
    )
    for measure, meaning in _MEANINGS.items()
}
RECENT_BY_ROUTE = {
    measure: Spec(
        f"inferslo_recent_route_{measure}_seconds",
        "gauge",
        (*_SCOPE, "percentile"),
        f"The same as {spec.name}, for each route and model.",
    )
    for measure, spec in RECENT.items()
}
