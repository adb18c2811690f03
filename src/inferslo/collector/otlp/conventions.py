"""What the attributes of the GenAI conventions, OpenInference, vLLM and SGLang mean."""

from enum import Enum, auto

from inferslo.catalogue.traces import OUTCOME_ATTRIBUTE, SCOPE
from inferslo.collector.columns.texts import to_text
from inferslo.collector.otlp.spans import SERVER, Span
from inferslo.instrument.routes import PROBE_REQUEST_ID

NUMBERS = {
    "latency": ("gen_ai.latency.e2e",),
    "ttft": (
        "gen_ai.latency.time_to_first_token",
        "gen_ai.response.time_to_first_chunk",
        "gen_ai.server.time_to_first_token",
    ),
    "queue_wait": ("gen_ai.latency.time_in_queue",),
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cached_input_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cached_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    "total_tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total"),
    "cost_usd": ("gen_ai.cost.total_cost",),
}
"""Each field's attributes, the preferred first. Durations are in seconds."""

LABELS = {
    # A failure has no response, and must count under the same model as a success.
    "model": ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "embedding.model_name"),
    "provider": ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
    "route": ("inferslo.route", "http.route", "url.path", "http.target"),
    "tenant": ("inferslo.tenant",),
    "priority": ("inferslo.priority",),
    "stream": ("gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming"),
    "deployment": ("litellm.model_group",),
}
"""Looked for on the span, and then on its resource."""

ENDINGS = {
    "status": ("http.response.status_code", "http.status_code"),
    "error": ("error.type", "error.message"),
    "finish_reason": ("gen_ai.response.finish_reasons", "llm.finish_reason"),
}
"""What says how a request ended, besides the span's own status."""

REQUEST_ID = ("gen_ai.request.id", "gen_ai.response.id")
CALL_ID = "litellm.call_id"
UPSTREAM = "error.llm_provider"
"""On LiteLLM's span when the error is its upstream's."""
SERVICE = "service.name"
OPENINFERENCE_KIND = "openinference.span.kind"
PARAMETERS = ("llm.invocation_parameters", "embedding.invocation_parameters")
SGLANG_ID = "rid"
ABORT = ("status_code", "reason", "message")
"""Why SGLang gave a request up, on a span beneath the request's."""
SERVER_TIMINGS = ("gen_ai.latency.e2e", "gen_ai.latency.time_to_first_token", "gen_ai.latency.time_in_queue")
TOKENS = (*NUMBERS["input_tokens"], *NUMBERS["output_tokens"])
OPERATION = ("gen_ai.operation.name", "llm.request.type")
LITELLM_PROXY_SPAN = "Received Proxy Server Request"

CHUNK_EVENTS = frozenset(
    ("First Token Stream Event", "gen_ai.content.completion.chunk", "llm.content.completion.chunk")
)
"""OpenInference's and OpenLLMetry's. The first of them gives the time to the first token."""
GENAI_PREFIXES = ("gen_ai.", "llm.", "ai.")

_INFERENCE = frozenset(
    (
        *("chat", "text_completion", "generate_content", "embeddings"),
        # Spellings from before the conventions, and LiteLLM's names for its calls.
        *("completion", "acompletion", "atext_completion", "embedding", "aembedding", "rerank", "arerank"),
        *("responses", "aresponses", "anthropic_messages"),
    )
)
_INFERENCE_PATHS = ("completions", "/embeddings", "/responses", "/messages", "/rerank", "enerateContent")
_OPENINFERENCE_CALLS = ("LLM", "EMBEDDING")
_STEPS = ("agent", "tool", "workflow", "task", "retriev", "vectordb", "framework", "memory", "eval", "guard")
"""Parts of the names of operations that use a model's calls, and are not one."""
_ORCHESTRATION = ("gen_ai.agent.name", "gen_ai.agent.id", "gen_ai.tool.name", "traceloop.span.kind")

WANTED = frozenset(
    (
        *(name for table in (NUMBERS, LABELS, ENDINGS) for names in table.values() for name in names),
        *(*REQUEST_ID, *OPERATION, *_ORCHESTRATION, *PARAMETERS, *ABORT),
        *(CALL_ID, UPSTREAM, SERVICE, OPENINFERENCE_KIND, SGLANG_ID, OUTCOME_ATTRIBUTE),
    )
)
"""No other attribute leaves the decoder."""


class Role(Enum):
    REQUEST = auto()
    HOUSEKEEPING = auto()
    """A server's own health check, or one of our probes."""
    HOP = auto()
    """An HTTP span or the like, which may lie between a client's span and the server's."""
    STEP = auto()
    """An agent, a tool or a chain. The calls beneath it are their own."""
    UNREAD = auto()
    """About a model, in words that are not known here."""
    EXPORTED = auto()
    """Made by an agent, from a request that it had already counted."""


def role_of(span: Span) -> Role:
    if span.scope == SCOPE or OUTCOME_ATTRIBUTE in span.attributes:
        return Role.EXPORTED
    role = _role(span)
    if role is Role.REQUEST:
        request_id = text_of(span, (*REQUEST_ID, SGLANG_ID))
        if request_id.startswith("HEALTH_CHECK") or PROBE_REQUEST_ID in request_id:
            return Role.HOUSEKEEPING
    return role


def _role(span: Span) -> Role:
    if kind := text_of(span, (OPENINFERENCE_KIND,)):
        return Role.REQUEST if kind.upper() in _OPENINFERENCE_CALLS else Role.STEP
    operation = text_of(span, OPERATION).lower()
    if operation in _INFERENCE:
        return Role.REQUEST
    if operation:
        if any(word in operation for word in _STEPS):
            return Role.STEP
        return Role.REQUEST if CALL_ID in span.attributes and has(span, LABELS["model"]) else Role.UNREAD
    if has(span, SERVER_TIMINGS) or (span.name == "llm_request" and span.kind == SERVER):
        return Role.REQUEST
    if span.name == LITELLM_PROXY_SPAN and text_of(span, ("url.path", "http.route")).endswith(
        _INFERENCE_PATHS
    ):
        return Role.REQUEST
    # An agent's span may repeat the model and add up the tokens of the calls beneath it.
    if has(span, _ORCHESTRATION):
        return Role.STEP
    if has(span, LABELS["model"]) or (has(span, LABELS["provider"]) and has(span, TOKENS)):
        return Role.REQUEST
    return Role.UNREAD if span.about_genai and span.scope != "litellm" else Role.HOP


def text_of(span: Span, names: tuple[str, ...]) -> str:
    """Return the first of these attributes that has a value."""
    for name in names:
        if name in span.attributes and (text := to_text(span.attributes[name])):
            return text
    return ""


def has(span: Span, names: tuple[str, ...]) -> bool:
    return not span.attributes.keys().isdisjoint(names)
