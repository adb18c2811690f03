"""Reads the few top-level keys that we need from a JSON object of any size, in bounded memory."""

import json
import re
from itertools import islice
from typing import Any, TypedDict

import msgspec

MAX_BYTES = 256 * 1024
_END_BYTES = 32 * 1024
_MAX_TRIES = 16

Document = dict[str, Any]

_KEYS = (
    "id model stream type object status error error_type detail message code usage timings metrics choices "
    "delta item content content_block response thinking done stop token details generated_text "
    "prompt_eval_count eval_count tokens_evaluated tokens_predicted usageMetadata modelVersion"
)
# Other keys, such as a prompt's messages or an embedding's numbers, are skipped without being built.
_decode = msgspec.json.Decoder(
    TypedDict("Wanted", dict.fromkeys(_KEYS.split(), Any), total=False)  # type: ignore[operator]
).decode
_EARLY = re.compile(rb'"(?:id|model|stream|type|status|done|stop)"\s*:\s*(?:"[^"\\]{0,200}"|true|false)')
_LATE = re.compile(rb'"(?:model|stream|usage|usageMetadata|timings|done|prompt_eval_count)"\s*:')


def parse(data: bytes) -> Document:
    """Return nothing for what is not a JSON object."""
    try:
        found = _decode(data)
    except (ValueError, RecursionError):
        try:  # Servers do send -Infinity as a log probability, and half a character as a token.
            found = json.loads(data.decode("utf-8-sig", "replace"))
        except (ValueError, RecursionError):
            return {}
    return as_object(found)


def as_object(value: object) -> Document:
    return value if isinstance(value, dict) else {}


class Excerpt:
    """All of a short text, and both ends of a long one."""

    def __init__(self, data: bytes = b"") -> None:
        self.head = bytearray()
        self.tail = b""
        self.add(data)

    def add(self, data: bytes) -> None:
        if not self.tail and len(self.head) + len(data) <= MAX_BYTES:
            self.head += data
            return
        self.tail = ((self.tail or bytes(self.head[-_END_BYTES:])) + data[-_END_BYTES:])[-_END_BYTES:]
        self.head += data[: max(0, _END_BYTES - len(self.head))]
        del self.head[_END_BYTES:]

    def document(self) -> Document:
        head = bytes(self.head)
        return parse_ends(head, self.tail) if self.tail else parse(head)


def parse_ends(head: bytes, tail: bytes) -> Document:
    """Return the members that lie whole in either end of an object.

    A piece parses, once closed with one brace, only if it was cut at the top level. So a key inside
    a prompt or a tool call is never taken for the request's own.
    """
    found: Document = {}
    for match in islice(_EARLY.finditer(head), _MAX_TRIES):
        found = _strictly(head[: match.end()] + b"}") or found
    # The Responses API's last event wraps the whole reply, and its usage, one level down.
    opening = b'{"response":{' if str(found.get("type")).startswith("response.") else b"{"
    for match in list(_LATE.finditer(tail))[-_MAX_TRIES:]:
        if late := _strictly(opening + tail[match.start() :]):
            return found | late
    return found


def _strictly(data: bytes) -> Document:
    try:
        return dict(_decode(data))
    except (ValueError, RecursionError):
        return {}
