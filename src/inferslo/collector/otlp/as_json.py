"""OTLP's JSON encoding. It differs from protobuf's own JSON, whose parser would read hex ids as base64."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from inferslo.collector.columns.numbers import to_number
from inferslo.collector.otlp.conventions import CHUNK_EVENTS, GENAI_PREFIXES, WANTED
from inferslo.collector.otlp.spans import (
    CLIENT,
    MAX_PARTS,
    SERVER,
    STATUS_ERROR,
    STATUS_OK,
    TOO_MANY,
    RefusedError,
    Span,
)

CONTENT_TYPE = "application/json"

# OTLP asks for numbers, but protobuf's JSON writers use names unless told not to.
_KINDS = {SERVER: SERVER, CLIENT: CLIENT, "SPAN_KIND_SERVER": SERVER, "SPAN_KIND_CLIENT": CLIENT}
_FAILED = (STATUS_ERROR, "STATUS_CODE_ERROR")
_SUCCEEDED = (STATUS_OK, "STATUS_CODE_OK")
_NOT_AN_EXPORT = (
    'the body is not an ExportTraceServiceRequest in JSON; send one object, {"resourceSpans": [...]}'
)

_MAX_LENIENT_BYTES = 2 * 2**20
_PIECE_BYTES = 2**20
# No attribute that is read needs an emoji, so whole pairs go with the halves.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")

_Number = int | float | str | None


class _Message(msgspec.Struct, rename="camel", gc=False, frozen=True):
    """Any field may be absent or null, and unknown ones are skipped."""


class _Text(_Message, frozen=True):
    string_value: str | None = None


class _Array(_Message, frozen=True):
    values: list[_Text] | None = None


class _Value(_Text, frozen=True):
    int_value: _Number = None
    double_value: _Number = None
    bool_value: bool | None = None
    array_value: _Array | None = None


class _Pair(_Message, frozen=True):
    key: str | None = None
    value: _Value | None = None


class _Attributed(_Message, frozen=True):
    attributes: list[_Pair] | None = None


class _Status(_Message, frozen=True):
    code: int | str | None = None
    message: str | None = None


class _Event(_Message, frozen=True):
    name: str | None = None
    time_unix_nano: _Number = None


class _Span(_Attributed, frozen=True):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: _Number = None
    end_time_unix_nano: _Number = None
    status: _Status | None = None
    events: list[_Event] | None = None


class _Scope(_Message, frozen=True):
    name: str | None = None


class _OfScope(_Message, frozen=True):
    scope: _Scope | None = None
    spans: list[_Span] | None = None


class _OfResource(_Message, frozen=True):
    resource: _Attributed | None = None
    scope_spans: list[_OfScope] | None = None


class _Export(_Message, frozen=True):
    resource_spans: list[_OfResource] | None = None


def spans(body: bytes) -> Iterator[Span]:
    export = _decode(body)
    # Unknown keys are skipped, but a body with no others would be lost under a 200.
    if export.resource_spans is None and b'"' in body and b'"resourceSpans"' not in body:
        raise RefusedError(_NOT_AN_EXPORT)
    for of_resource in export.resource_spans or ():
        resource = _wanted(of_resource.resource or _Attributed())
        for of_scope in of_resource.scope_spans or ():
            scope = (of_scope.scope or _Scope()).name or ""
            for span in _drained(of_scope.spans or []):
                ending = span.status or _Status()
                chunks = (event.time_unix_nano for event in span.events or () if event.name in CHUNK_EVENTS)
                keys = (pair.key or "" for pair in span.attributes or ())
                yield Span(
                    trace_id=_id(span.trace_id),
                    span_id=_id(span.span_id),
                    parent_id=_id(span.parent_span_id),
                    name=span.name or "",
                    kind=_KINDS.get(span.kind, 0),
                    start_ns=_nanoseconds(span.start_time_unix_nano),
                    end_ns=_nanoseconds(span.end_time_unix_nano),
                    first_chunk_ns=_nanoseconds(next(chunks, None)),
                    failed=ending.code in _FAILED,
                    succeeded=ending.code in _SUCCEEDED,
                    about_genai=any(key.startswith(GENAI_PREFIXES) for key in keys),
                    message=ending.message or "",
                    attributes=_wanted(span),
                    resource=resource,
                    scope=scope,
                )


def response(rejected_spans: int, message: str) -> bytes:
    partial = {"partialSuccess": {"rejectedSpans": str(rejected_spans), "errorMessage": message}}
    return msgspec.json.encode(partial if rejected_spans else {})


def status(code: int, message: str) -> bytes:
    return msgspec.json.encode({"code": code, "message": message})


def _decode(body: bytes) -> _Export:
    if body.count(b"{") > MAX_PARTS:
        raise RefusedError(TOO_MANY, 413)
    try:
        try:
            return msgspec.json.decode(body, type=_Export)
        except (msgspec.DecodeError, UnicodeError):
            # An SDK that shortens a prompt may cut a character in half, which must not lose the export.
            if len(body) > _MAX_LENIENT_BYTES:  # The standard parser builds everything, wanted or not.
                return msgspec.json.decode(_mended(body), type=_Export)
            text = body.decode("utf-8-sig", "replace").strip()
            return msgspec.convert(json.loads(text or "{}"), _Export)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise RefusedError(_NOT_AN_EXPORT) from None


def _drained(spans: list[_Span]) -> Iterator[_Span]:
    """Let go of each, so that what is made of them takes the same memory."""
    spans.reverse()
    while spans:
        yield spans.pop()


def _mended(body: bytes) -> bytearray:
    """Return it without broken characters, never holding it whole as text."""
    mended = bytearray()
    pieces = (body[start : start + _PIECE_BYTES] for start in range(0, len(body), _PIECE_BYTES))
    for text in codecs.iterdecode(pieces, "utf-8-sig", "ignore"):
        mended += text.encode()
    for found in _SURROGATE.finditer(mended):
        mended[found.start() + 2] = ord("e")  # Private use.
    return mended


def _id(text: str | None) -> bytes:
    try:
        return bytes.fromhex(text or "")
    except ValueError:
        return b""


def _nanoseconds(value: _Number) -> int:
    """Return 0, which means unset, for what is no time."""
    number = to_number(value)
    if not 0 < number < 2**64:
        return 0
    return (
        int(value)
        if isinstance(value, int) or (isinstance(value, str) and value.isdecimal())
        else int(number)
    )


def _wanted(owner: _Attributed) -> dict[str, Any]:
    pairs = owner.attributes or ()
    return {pair.key: _value(pair.value) for pair in pairs if pair.value and pair.key in WANTED}


def _value(value: _Value) -> Any:
    if value.array_value:
        return " ".join(item.string_value or "" for item in value.array_value.values or ())
    scalars = (value.string_value, value.int_value, value.double_value, value.bool_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
