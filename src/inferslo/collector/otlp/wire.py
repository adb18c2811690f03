"""Counts what a protobuf message holds without building it: two bytes on the wire can take 200 in memory."""

from typing import Any

from google.protobuf.message import DecodeError

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_DEPTH = 100
_SPAN_DEPTH, _SPAN_WEIGHT = 3, 5


def holds_more_than(most_messages: int, body: bytes, descriptor: Any) -> bool:
    """Whether more messages than this are nested in it. Raise DecodeError where it is plainly damaged.

    A span, and what lies around it, has many fields and counts as several.
    """
    # The smallest message is a tag and a length.
    if len(body) * _SPAN_WEIGHT <= 2 * most_messages:
        return False
    shapes: dict[str, dict[int, Any]] = {}
    inside = [(len(body), _shape(descriptor, shapes))]
    position = count = 0
    try:
        while inside:
            end, shape = inside.pop()
            while position < end:
                tag, position = _varint(body, position)
                if tag & 7 not in (_VARINT, _LENGTH_DELIMITED):
                    position += _FIXED_BYTES[tag & 7]
                    continue
                value, position = _varint(body, position)
                if tag & 7 == _LENGTH_DELIMITED and tag >> 3 not in shape:
                    position += value
                elif tag & 7 == _LENGTH_DELIMITED:
                    count += _SPAN_WEIGHT if len(inside) < _SPAN_DEPTH else 1
                    if count > most_messages:
                        return True
                    inside.append((end, shape))
                    end, shape = position + value, shape[tag >> 3]
                    if len(inside) > _MAX_DEPTH:
                        raise DecodeError
    except LookupError:
        raise DecodeError from None
    return False


def _shape(descriptor: Any, known: dict[str, dict[int, Any]]) -> dict[int, Any]:
    """Return the shapes of the fields that are messages, by number. A value may hold values."""
    if descriptor.full_name not in known:
        shape = known[descriptor.full_name] = {}
        shape.update((f.number, _shape(f.message_type, known)) for f in descriptor.fields if f.message_type)
    return known[descriptor.full_name]


def _varint(body: bytes, position: int) -> tuple[int, int]:
    if (value := body[position]) < 0x80:
        return value, position + 1
    value = 0
    for index, byte in enumerate(body[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise DecodeError
