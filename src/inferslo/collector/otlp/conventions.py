"""What the attributes of vLLM, SGLang and the GenAI conventions mean, under their old and new names."""

from enum import Enum, auto

from inferslo.catalogue.traces import OUTCOME_ATTRIBUTE, SCOPE
from inferslo.collector.columns.texts import to_text
from inferslo.collector.otlp.spans import CLIENT, SERVER, Span

NUMBERS = {
    "latency": ("gen_ai.latency.e2e",),
    "ttft": (
        "gen_ai.latency.time_to_first_token",
        "gen_ai.response.time_to_first_chunk",
        "gen_ai.server.time_to_first_token",
    ),
    "queue_wait": ("gen_ai.latency.time_in_queue",),
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "cached_input_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cached_tokens",
    ),
}
"""Each field's attributes, the preferred first. Durations are in seconds."""

LABELS = {
    # A failure has no response, and must count under the same model as a success.
    "model": ("gen_ai.request.model", "gen_ai.response.model"),
    "provider": ("gen_ai.provider.name", "gen_ai.system"),
    "route": ("inferslo.route", "http.route", "url.path", "http.target"),
    "tenant": ("inferslo.tenant",),
    "priority": ("inferslo.priority",),
    "stream": ("gen_ai.request.stream", "llm.is_streaming"),
}
"""Looked for on the span, and then on its resource."""

REQUEST_ID = ("gen_ai.request.id", "gen_ai.response.id")

_OPERATION = ("gen_ai.operation.name", "llm.request.type")
_INFERENCE = frozenset(
    (
        *("chat", "text_completion", "generate_content", "embeddings"),
        # Spellings from before the conventions, and LiteLLM's names for its calls.
        *("completion", "acompletion", "atext_completion", "embedding", "aembedding", "rerank", "arerank"),
        *("responses", "aresponses"),
    )
)
_ORCHESTRATION = ("gen_ai.agent.name", "gen_ai.agent.id", "gen_ai.tool.name", "traceloop.span.kind")
_SERVER_TIMINGS = ("gen_ai.latency.e2e", "gen_ai.latency.time_to_first_token", "gen_ai.latency.time_in_queue")
_TOKENS = (*NUMBERS["input_tokens"], *NUMBERS["output_tokens"])
_HTTP_CODE = ("http.response.status_code", "http.status_code")
_ERROR_TYPE = "error.type"
_FINISH_REASONS = "gen_ai.response.finish_reasons"
ENDINGS = {"status": _HTTP_CODE, "error": (_ERROR_TYPE,), "finish_reason": (_FINISH_REASONS,)}
"""What says how a request ended, besides the span's own status."""

WANTED = frozenset(
    (
        *(name for names in (*NUMBERS.values(), *LABELS.values()) for name in names),
        *(*REQUEST_ID, *_OPERATION, *_ORCHESTRATION, *_HTTP_CODE),
        *(_ERROR_TYPE, _FINISH_REASONS, OUTCOME_ATTRIBUTE),
    )
)
"""No other attribute leaves the decoder."""


class Role(Enum):
    REQUEST = auto()
    HOP = auto()
    """An HTTP or RPC span, which may lie between a client's span and the server's."""
    EXPORTED = auto()
    """Made by an agent, from a request that it had already counted."""
    UNRELATED = auto()


def role_of(span: Span) -> Role:
    if span.scope == SCOPE or OUTCOME_ATTRIBUTE in span.attributes:
        return Role.EXPORTED
    if operation := text_of(span, _OPERATION):
        return Role.REQUEST if operation.lower() in _INFERENCE else Role.UNRELATED
    if _has(span, _SERVER_TIMINGS) or (span.name == "llm_request" and span.kind == SERVER):
        return Role.REQUEST
    # An agent's span may repeat the model and add up the tokens of the calls beneath it.
    if _has(span, _ORCHESTRATION):
        return Role.UNRELATED
    if _has(span, LABELS["model"]) or (_has(span, LABELS["provider"]) and _has(span, _TOKENS)):
        return Role.REQUEST
    return Role.HOP if span.kind in (CLIENT, SERVER) else Role.UNRELATED


def text_of(span: Span, names: tuple[str, ...]) -> str:
    """Return the first of these attributes that has a value."""
    for name in names:
        if name in span.attributes and (text := to_text(span.attributes[name])):
            return text
    return ""


def _has(span: Span, names: tuple[str, ...]) -> bool:
    return not span.attributes.keys().isdisjoint(names)
