"""OTLP's binary encoding. Importing this loads protobuf, so it is imported on first use."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from inferslo.collector.otlp.conventions import CHUNK_EVENTS, GENAI_PREFIXES, WANTED
from inferslo.collector.otlp.spans import MAX_PARTS, STATUS_ERROR, STATUS_OK, TOO_MANY, RefusedError, Span

CONTENT_TYPE = "application/x-protobuf"

_SCALARS = ("string_value", "int_value", "double_value", "bool_value")


def spans(body: bytes) -> Iterator[Span]:
    if _parsed_size(body) > MAX_PARTS:
        raise RefusedError(TOO_MANY, 413)
    try:
        export = service.ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise RefusedError(
            "the body is not an ExportTraceServiceRequest in protobuf; "
            "check Content-Type and Content-Encoding, and that it holds traces"
        ) from None
    for of_resource in export.resource_spans:
        resource, _ = _read_attributes(of_resource.resource.attributes)
        for of_scope in of_resource.scope_spans:
            scope = of_scope.scope.name
            for span in of_scope.spans:
                attributes, about_genai = _read_attributes(span.attributes)
                code, message = (
                    (span.status.code, span.status.message) if span.HasField("status") else (0, "")
                )
                yield Span(
                    trace_id=span.trace_id,
                    span_id=span.span_id,
                    parent_id=span.parent_span_id,
                    name=span.name,
                    kind=span.kind,
                    start_ns=span.start_time_unix_nano,
                    end_ns=span.end_time_unix_nano,
                    first_chunk_ns=_first_chunk_ns(events) if (events := span.events) else 0,
                    failed=code == STATUS_ERROR,
                    succeeded=code == STATUS_OK,
                    about_genai=about_genai,
                    message=message,
                    attributes=attributes,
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


def _parsed_size(body: bytes) -> float:
    """Estimate the memory that parsing takes, in empty spans, from the fields of under 32 bytes.

    An empty span takes 180 bytes for its two, so the body's size alone does not bound memory. Fields 1 and 9
    hold strings and attributes, which take a third of that. Real spans come to 2 or 3 for each attribute.
    """
    data = np.frombuffer(body, dtype=np.uint8)
    is_tag, is_short_length = data[:-1] & 0x07 == 2, data[1:] & 0x60 == 0
    numbers = (data[:-1][is_tag & is_short_length] & 0x7F) >> 3
    small = int(np.count_nonzero((numbers == 1) | (numbers == 9)))
    return len(numbers) - small + small / 3


def _first_chunk_ns(events: Iterable[Any]) -> int:
    return next((event.time_unix_nano for event in events if event.name in CHUNK_EVENTS), 0)


def _read_attributes(pairs: Iterable[KeyValue]) -> tuple[dict[str, Any], bool]:
    """Return the wanted attributes, and whether any attribute at all is about GenAI."""
    wanted: dict[str, Any] = {}
    about_genai = False
    for pair in pairs:
        key = pair.key
        about_genai = about_genai or key.startswith(GENAI_PREFIXES)
        if key in WANTED:
            value = pair.value
            if (kind := value.WhichOneof("value")) in _SCALARS:
                wanted[key] = getattr(value, kind)
            elif kind == "array_value":
                wanted[key] = " ".join(item.string_value for item in value.array_value.values)
            else:
                wanted[key] = None
    return wanted, about_genai
