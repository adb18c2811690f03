"""The kinds of program that send spans: where each sits in a call, what it cannot see, and its oddities."""

import re
from contextlib import suppress
from enum import IntEnum
from typing import Any

import msgspec
from msgspec import Struct

from inferslo.collector.columns.texts import to_text
from inferslo.collector.otlp import conventions
from inferslo.collector.otlp.conventions import has, text_of
from inferslo.collector.otlp.spans import SERVER, Span
from inferslo.records import BlindSpot


class Layer(IntEnum):
    """From the caller inwards. The numbers are stored with held spans."""

    APPLICATION = 0
    GATEWAY = 1
    SERVER = 2


class Dialect(Struct, frozen=True):
    layer: Layer
    blind_spots: tuple[BlindSpot, ...] = ()


_INSTRUMENT = "measure in the application with inferslo.instrument"
_FROM_OUTSIDE = (
    "send the application's or the gateway's spans too, or run inferslo's middleware in the server"
)
_LEAVERS = BlindSpot(
    "some_failures", "in these spans, a stream whose caller gave up on it reads as ok", _INSTRUMENT
)

DIALECTS = {
    "application": Dialect(Layer.APPLICATION),
    "openinference": Dialect(Layer.APPLICATION),
    "otel": Dialect(Layer.APPLICATION, (_LEAVERS,)),
    "openllmetry": Dialect(
        Layer.APPLICATION,
        (
            BlindSpot(
                "some_failures",
                "OpenLLMetry's spans do not tell a stream that broke from one that its caller left, "
                "so both count as cancelled",
                _INSTRUMENT,
            ),
        ),
    ),
    "openlit": Dialect(
        Layer.APPLICATION,
        (
            BlindSpot(
                "some_failures", "OpenLIT sends no span for a stream that breaks or is left", _INSTRUMENT
            ),
            BlindSpot("ttft", "OpenLIT's time to first token leaves out the wait for the reply", _INSTRUMENT),
        ),
    ),
    "gateway": Dialect(Layer.GATEWAY),
    "litellm": Dialect(Layer.GATEWAY, (_LEAVERS,)),
    "vllm": Dialect(
        Layer.SERVER,
        (BlindSpot("failures", "vLLM sends a span only for a request that succeeds", _FROM_OUTSIDE),),
    ),
    "sglang": Dialect(
        Layer.SERVER,
        (BlindSpot("some_failures", "SGLang sends no span for what is lost in a crash", _FROM_OUTSIDE),),
    ),
}
"""The keys are stored with held spans."""

_SCOPES = {
    "opentelemetry.instrumentation.openai.v": "openllmetry",
    "opentelemetry.instrumentation.openai_v2": "otel",
    "opentelemetry.util.genai": "otel",
    "openlit": "openlit",
    "openinference": "openinference",
    "envoyproxy/ai-gateway": "gateway",
}
_LONGEST_NAME = 60
_SDK_CODE = re.compile(r"(?:\w{1,60}: )?Error code: ([45]\d\d)\b", re.ASCII)
"""How OpenAI's and Anthropic's SDKs begin a message. Their class for a 503 is InternalServerError."""


class _Parameters(Struct):
    model: Any = None
    stream: Any = None


_decode_parameters = msgspec.json.Decoder(_Parameters).decode


def dialect_of(span: Span) -> str:
    service = to_text(span.resource.get(conventions.SERVICE))
    if has(span, conventions.SERVER_TIMINGS) or span.name == "llm_request":
        sglang = conventions.SGLANG_ID in span.attributes or "sglang" in service + span.scope
        return "sglang" if sglang else "vllm"
    # Without a route it is LiteLLM's library, inside an application.
    if service == "litellm" or (span.scope == "litellm" and has(span, ("http.route",))):
        return "litellm"
    if span.name == conventions.LITELLM_PROXY_SPAN:
        return "litellm"
    known = (dialect for prefix, dialect in _SCOPES.items() if span.scope.startswith(prefix))
    return next(known, "gateway" if span.kind == SERVER else "application")


def sender_name(span: Span, dialect: str) -> str:
    """Return its `service.name`, which vLLM for one leaves unset."""
    service = to_text(span.resource.get(conventions.SERVICE))[:_LONGEST_NAME]
    if service.isprintable() and service and not service.startswith("unknown_service"):
        return service
    return dialect if DIALECTS[dialect].layer else "application"


def attributes_of(span: Span, dialect: str) -> dict[str, Any]:
    """Return its attributes, corrected to what the conventions would have said."""
    found = dict(span.attributes)
    if text := text_of(span, conventions.PARAMETERS):
        # OpenInference names the model and the stream flag nowhere else on a failure.
        with suppress(ValueError, RecursionError):
            asked = _decode_parameters(text)
            found.setdefault("gen_ai.request.model", asked.model)
            found.setdefault("gen_ai.request.stream", asked.stream is True)
    if span.first_chunk_ns > span.start_ns > 0:
        found.setdefault("gen_ai.response.time_to_first_chunk", (span.first_chunk_ns - span.start_ns) / 1e9)
        found.setdefault("gen_ai.request.stream", True)
    if span.failed and (code := _SDK_CODE.match(span.message)):
        found.setdefault("http.response.status_code", code[1])
    if dialect == "openlit":
        found.pop("gen_ai.server.time_to_first_token", None)
    if not found.get("gen_ai.cost.total_cost"):  # LiteLLM's 0 is for a model that it has no price for.
        found.pop("gen_ai.cost.total_cost", None)
    if not span.failed and _is_unfinished(span, dialect, found):
        found["gen_ai.response.finish_reasons"] = "error" if dialect == "sglang" else "cancelled"
    return found


def lacks_reason(span: Span, dialect: str) -> bool:
    """SGLang ends the span of a request that it gave up with the latency alone. A child span says why."""
    return dialect == "sglang" and not span.failed and _has_no_result(span)


def _is_unfinished(span: Span, dialect: str, attributes: dict[str, Any]) -> bool:
    if dialect == "openinference":
        return attributes.get("gen_ai.request.stream") is True and not span.succeeded and _has_no_result(span)
    if dialect == "openllmetry":
        # Versions that spell the flag `llm.is_streaming` put the finish reason among the completions.
        return span.attributes.get("gen_ai.is_streaming") is True and _has_no_result(span)
    return lacks_reason(span, dialect)


def _has_no_result(span: Span) -> bool:
    return not text_of(span, (*conventions.ENDINGS["finish_reason"], *conventions.NUMBERS["output_tokens"]))
