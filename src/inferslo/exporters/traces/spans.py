"""A request as a GenAI-convention span, with its phases as children."""

from collections.abc import Iterator
from typing import Any, cast

from msgspec import Struct
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from inferslo import __version__
from inferslo.catalogue.traces import OUTCOME_ATTRIBUTE, SCOPE
from inferslo.exporters.traces.sampling import Kept, is_sampled
from inferslo.records import Outcome, Request

_OPERATIONS = (
    ("embed", "embeddings"),
    ("generatecontent", "generate_content"),
    ("chat", "chat"),
    ("completion", "text_completion"),
    ("generate", "text_completion"),
)
"""A word in the route, and the operation that it means. The first to fit wins."""
_WITH_WAIT = {"inferslo.includes_queue_wait": True}


class Traced(Struct, frozen=True):
    kept: Kept
    trace_id: str
    span_id: str


class _Resource(Resource):
    def __hash__(self) -> int:
        return 0  # There is only one. The SDK would write it out as JSON for every span, to hash that.


class SpanMaker:
    def __init__(self, service: str, instance: str) -> None:
        self._service = service
        ours = Resource({"service.name": service, "service.instance.id": instance})
        resource = Resource.create().merge(ours).merge(OTELResourceDetector().detect())
        resource = _Resource(resource.attributes, resource.schema_url)
        # It has no processor: the SDK's would not say which spans arrived. Sampling is already done.
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
        self._tracer = provider.get_tracer(SCOPE, __version__)
        self._new_span_id = provider.id_generator.generate_span_id
        self._propagator = TraceContextTextMapPropagator()

    def make(self, kept: Kept) -> tuple[Traced, list[ReadableSpan]]:
        request, parent = kept.request, kept.request.traceparent
        # Rounded to microseconds, which is all that a float of epoch seconds holds.
        end_ns = round(kept.ended_at * 1e6) * 1000
        start_ns = max(0, end_ns - _ns(request.latency_seconds or 0))
        operation = _operation(request.route or "")
        span = self._tracer.start_span(
            f"{operation} {request.model}" if request.model else operation,
            self._propagator.extract({"traceparent": parent}, Context()) if parent else Context(),
            trace.SpanKind.CLIENT,
            self._attributes(kept, operation),
            start_time=start_ns,
        )
        if _is_error(request):
            span.set_status(trace.StatusCode.ERROR)
        span.end(end_ns)
        ids, whole = span.get_span_context(), cast(ReadableSpan, span)
        # The tracer would take four times as long over these, which have nothing for it to check or limit.
        phases = [
            ReadableSpan(
                name,
                trace.SpanContext(ids.trace_id, self._new_span_id(), False, ids.trace_flags),
                ids,
                whole.resource,
                _WITH_WAIT if name == "prefill" and request.queue_wait_seconds is None else None,
                start_time=start_ns + _ns(start),
                end_time=start_ns + _ns(end),
                instrumentation_scope=whole.instrumentation_scope,
            )
            for name, start, end in _phases(request)
        ]
        traced = Traced(kept, trace.format_trace_id(ids.trace_id), trace.format_span_id(ids.span_id))
        return traced, [whole, *phases]

    def _attributes(self, kept: Kept, operation: str) -> dict[str, Any]:
        request = kept.request
        attributes = {
            "gen_ai.operation.name": operation,
            # The conventions require one, and a service that runs its own model is its own provider.
            "gen_ai.provider.name": request.provider or self._service,
            "gen_ai.request.model": request.model,
            "gen_ai.request.stream": request.stream,
            "gen_ai.response.time_to_first_chunk": request.ttft_seconds,
            "gen_ai.usage.input_tokens": _whole(request.input_tokens),
            "gen_ai.usage.output_tokens": _whole(request.output_tokens),
            "gen_ai.usage.cache_read.input_tokens": _whole(request.cached_input_tokens),
            "error.type": request.outcome.word if _is_error(request) else None,
            OUTCOME_ATTRIBUTE: request.outcome.word,
            "inferslo.missed_objectives": sorted(kept.missed) or None,
            "inferslo.parent_sampled": is_sampled(request.traceparent) if request.traceparent else None,
            "inferslo.route": request.route,
            "inferslo.tenant": request.tenant,
            "inferslo.priority": request.priority,
            "inferslo.request_id": request.request_id,
            "inferslo.queue_wait_seconds": request.queue_wait_seconds,
            "inferslo.cost_usd": request.cost_usd,
            "inferslo.cold_start": request.cold_start,
            "inferslo.degraded": request.degraded,
        }
        return {name: value for name, value in attributes.items() if value is not None}


def _phases(request: Request) -> Iterator[tuple[str, float, float]]:
    """Yield the phases that are known and fit inside the request, in seconds from its start."""
    latency, wait, ttft = request.latency_seconds, request.queue_wait_seconds, request.ttft_seconds
    if latency is None:
        return
    if wait is not None and wait <= latency:
        yield "queue", 0, wait
    if ttft is not None and (wait or 0) <= ttft <= latency:
        yield "prefill", wait or 0, ttft
        if ttft < latency:
            yield "decode", ttft, latency


def _operation(route: str) -> str:
    return next((operation for word, operation in _OPERATIONS if word in route.lower()), "chat")


def _is_error(request: Request) -> bool:
    return request.outcome not in (Outcome.OK, Outcome.CANCELLED)


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)


def _whole(tokens: float | None) -> int | None:
    return None if tokens is None else round(tokens)
