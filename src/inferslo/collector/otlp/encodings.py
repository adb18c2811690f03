"""Chooses an encoding by Content-Type."""

from inferslo.collector.otlp import as_json
from inferslo.collector.otlp.spans import Encoding

PROTOBUF_TYPES = ("application/x-protobuf", "application/protobuf")


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def encoding_of(content_type: str) -> Encoding:
    """Return JSON for a type that is not OTLP's, since even its refusal must be written somehow."""
    if media_type(content_type) not in PROTOBUF_TYPES:
        return as_json
    from inferslo.collector.otlp import as_protobuf

    return as_protobuf
