"""The part of a span that the agent reads, whichever encoding it came in."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from msgspec import Struct

SERVER, CLIENT = 2, 3
"""OTLP's numbers for these kinds of span."""
STATUS_OK, STATUS_ERROR = 1, 2

PATIENCE_SECONDS = 10
"""How long a sender may stall in the middle of a body."""
WAIT_SECONDS = 2
"""How long a body waits for others to make room."""
BUSY = "the agent is busy with other bodies, so nothing was stored; send it again in a moment"
TOO_SLOW = "the body came too slowly, so nothing was stored; send it again, all at once"

MAX_SPANS = 50_000
MAX_PARTS = 1_000_000
"""JSON objects, or their worth of protobuf, in one export. It bounds memory."""
TOO_MANY = f"an export may hold {MAX_SPANS:,} spans, and about 400,000 attributes; send smaller batches"

_GRPC_CODES = {401: 16, 403: 7, 408: 4, 413: 8, 500: 13, 503: 14}
_INVALID_ARGUMENT = 3


class RefusedError(Exception):
    """Nothing of an export was stored. The message gives the fix, and quotes nothing."""

    def __init__(self, message: str, http_status: int = 400) -> None:
        super().__init__(message)
        self.http_status = http_status
        self.grpc_code = _GRPC_CODES.get(http_status, _INVALID_ARGUMENT)


class Span(Struct, frozen=True, kw_only=True, gc=False):
    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    name: str
    kind: int
    start_ns: int
    end_ns: int
    first_chunk_ns: int
    """When the first of `conventions.CHUNK_EVENTS` happened, or 0."""
    failed: bool
    succeeded: bool
    """Whether its status is OK. Most instrumentations leave it unset."""
    about_genai: bool
    """Whether it has any attribute under `conventions.GENAI_PREFIXES`, wanted or not."""
    message: str
    """The status message. It may quote a prompt, so it only helps to choose an outcome."""
    attributes: Mapping[str, Any]
    """Only those in `conventions.WANTED`, as is true of `resource`."""
    resource: Mapping[str, Any]
    scope: str

    def __repr__(self) -> str:
        """Leave out the name, the message and the attributes, any of which may quote a prompt."""
        return f"Span({self.trace_id.hex()}, {self.span_id.hex()})"

    @property
    def has_ids(self) -> bool:
        return (
            len(self.trace_id) == 16 and len(self.span_id) == 8 and any(self.trace_id) and any(self.span_id)
        )

    @property
    def key(self) -> bytes:
        return self.trace_id + self.span_id

    @property
    def parent_key(self) -> bytes | None:
        return self.trace_id + self.parent_id if len(self.parent_id) == 8 and any(self.parent_id) else None


class Encoding(Protocol):
    """A module that reads exports and writes the replies in one of OTLP's encodings."""

    CONTENT_TYPE: str

    def spans(self, body: bytes) -> Iterator[Span]:
        """Raise RefusedError if the body cannot be decoded."""

    def response(self, rejected_spans: int, message: str) -> bytes: ...

    def status(self, code: int, message: str) -> bytes:
        """Return a google.rpc.Status, the body of every error."""
