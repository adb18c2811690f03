"""OTLP's binary encoding. Importing this loads protobuf, so it is imported on first use."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from inferslo.collector.otlp.conventions import CHUNK_EVENTS, GENAI_PREFIXES, WANTED
from inferslo.collector.otlp.spans import MAX_PARTS, STATUS_ERROR, STATUS_OK, TOO_MANY, RefusedError, Span
from inferslo.collector.otlp.wire import holds_more_than

CONTENT_TYPE = "application/x-protobuf"

_SCALARS = ("string_value", "int_value", "double_value", "bool_value")


def spans(body: bytes) -> Iterator[Span]:
    try:
        if holds_more_than(MAX_PARTS, body, service.ExportTraceServiceRequest.DESCRIPTOR):
            raise RefusedError(TOO_MANY, 413)
        export = service.ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise RefusedError(
            "the body is not an ExportTraceServiceRequest in protobuf; "
            "check Content-Type and Content-Encoding, and that it holds traces"
        ) from None
    for of_resource in export.resource_spans:
        resource = _wanted(of_resource.resource.attributes)
        for of_scope in of_resource.scope_spans:
            scope = of_scope.scope.name
            for span in of_scope.spans:
                yield Span(
                    trace_id=span.trace_id,
                    span_id=span.span_id,
                    parent_id=span.parent_span_id,
                    name=span.name,
                    kind=span.kind,
                    start_ns=span.start_time_unix_nano,
                    end_ns=span.end_time_unix_nano,
                    first_chunk_ns=next((e.time_unix_nano for e in span.events if e.name in CHUNK_EVENTS), 0),
                    failed=span.status.code == STATUS_ERROR,
                    succeeded=span.status.code == STATUS_OK,
                    about_genai=any(pair.key.startswith(GENAI_PREFIXES) for pair in span.attributes),
                    message=span.status.message,
                    attributes=_wanted(span.attributes),
                    resource=resource,
                    scope=scope,
                )


def response(rejected_spans: int, message: str) -> bytes:
    partial = service.ExportTracePartialSuccess(rejected_spans=rejected_spans, error_message=message)
    return service.ExportTraceServiceResponse(
        partial_success=partial if rejected_spans else None
    ).SerializeToString()


def status(code: int, message: str) -> bytes:
    return bytes(Status(code=code, message=message).SerializeToString())


def _wanted(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {key: _value(pair.value) for pair in attributes if (key := pair.key) in WANTED}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return " ".join(item.string_value for item in value.array_value.values)
    return getattr(value, kind) if kind in _SCALARS else None
