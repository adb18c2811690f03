"""Traces

Spans that the agent is sent, and spans that it sends.
"""

from inferslo.catalogue import Spec

SPANS_RECEIVED = Spec(
    "inferslo_spans_received_total",
    "counter",
    ("result",),
    "Spans taken over OTLP: counted as a request, retried, same_request as another span, of an "
    "other_sender than the counted one, housekeeping, unrelated, from_inferslo or rejected.",
)
TRACE_EXPORTS = Spec(
    "inferslo_trace_exports_total",
    "counter",
    ("class", "result"),
    "Failed, slow and healthy requests, by whether their span was exported, not_sampled, "
    "or lost as queue_full or send_failed.",
)

SCOPE = "inferslo"
"""The instrumentation scope of the spans that an agent exports."""
OUTCOME_ATTRIBUTE = "inferslo.outcome"
"""On every request's span that an agent exports, so it is known even where a relay drops the scope."""
