"""Probes

The agent's own requests. They are in no metric of real traffic.
"""

from inferslo.catalogue import Spec

_BY_PROBE = ("probe",)

RUNS = Spec(
    "inferslo_probes_total",
    "counter",
    ("probe", "result"),
    "Probes sent, by result: ok, or why they failed, such as timeout, unreachable or unexpected_reply.",
)
SUCCESS = Spec(
    "inferslo_probe_success", "gauge", _BY_PROBE, "Whether the last probe passed. Absent while paused."
)
DURATION = Spec("inferslo_probe_duration_seconds", "gauge", _BY_PROBE, "How long the last probe took.")
TTFT = Spec(
    "inferslo_probe_ttft_seconds", "gauge", _BY_PROBE, "The last probe's time to its first streamed token."
)
TOKENS_TODAY = Spec("inferslo_probe_daily_tokens", "gauge", _BY_PROBE, "Tokens spent since midnight UTC.")
TOKEN_CAP = Spec(
    "inferslo_probe_daily_token_cap", "gauge", _BY_PROBE, "The most tokens it may spend in a day."
)
PAUSED = Spec(
    "inferslo_probe_paused", "gauge", _BY_PROBE, "1 while its daily token cap keeps it from running."
)
SHARE = Spec(
    "inferslo_probe_traffic_ratio",
    "gauge",
    (),
    "The most that probes make up of the last hour's logged requests, where a log cannot tell them apart.",
)
