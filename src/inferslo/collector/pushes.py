"""Decodes pushed bodies. Single lines with the same keys share a decoder, which is slow to start."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.numbers import BLANKS
from inferslo.collector.contract import Decoded, Rejection
from inferslo.collector.decoder import StreamDecoder
from inferslo.collector.files import BLOCK_BYTES
from inferslo.collector.formats.json_lines import JsonLines
from inferslo.collector.framing.documents import is_document
from inferslo.collector.framing.encoding import to_utf8
from inferslo.collector.screening.pushed import PushedLines
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading

MAX_LINES = 1_000_000
"""As many short lines as fit in a body would take a minute to reject, or hundreds of megabytes to hold."""

_DAMAGED_ARRAY = "the JSON array is damaged or cut short, so nothing was stored; send it again, whole"


class TooManyLinesError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the body has over {MAX_LINES:,} lines; send fewer at once")


class PushDecoder:
    """Each body is a stream of its own. Any thread may use this."""

    def __init__(self, reading: Reading, limits: Limits) -> None:
        self._reading, self._limits = reading, limits
        self._sample = PushedLines(reading)

    def decode(self, body: bytes) -> list[Decoded]:
        """Return what the body holds, a block at a time, or raise TooManyLinesError."""
        return self._decode(to_utf8(body), self._sample)

    def decode_alike(self, bodies: Sequence[bytes]) -> dict[int, list[Decoded]]:
        """Decode the bodies that can share a decoder, and return them by index. Others are left out."""
        by_shape: defaultdict[Hashable, list[int]] = defaultdict(list)
        for index, body in enumerate(bodies if len(bodies) > 1 else ()):
            by_shape[_line_shape(body)].append(index)
        decoded: dict[int, list[Decoded]] = {}
        for shape, indexes in by_shape.items():
            if shape and len(indexes) > 1:
                decoded.update(zip(indexes, self._decode_lines([bodies[i] for i in indexes]), strict=True))
        return decoded

    def _decode_lines(self, bodies: Sequence[bytes]) -> list[list[Decoded]]:
        decoder = StreamDecoder(self._reading, self._limits, pushed=self._sample)
        parts = decoder.feed(b"".join(body.strip() + b"\n" for body in bodies)), decoder.finish()
        batches, detected = [batch for part in parts for batch in part.batches], decoder.detected
        is_plain_json = detected.format == JsonLines.name and not detected.other_formats
        if not (is_plain_json and len(batches) == 1 and len(batches[0]) == len(bodies)):
            # Some line is no request. Reading each alone tells which, and words its sender's reply.
            return [self._decode(body, self._sample.read_only()) for body in bodies]
        each = [Decoded([batches[0].take(np.array([row]))]) for row in range(len(bodies))]
        each[0].notices = [notice for part in parts for notice in part.notices]
        return [[one] for one in each]

    def _decode(self, body: bytes, sample: PushedLines) -> list[Decoded]:
        if max(body.count(b"\n"), body.count(b"\r")) > MAX_LINES:
            raise TooManyLinesError
        decoder, parts, entries = StreamDecoder(self._reading, self._limits, pushed=sample), [], 0
        for start in range(0, len(body), BLOCK_BYTES):
            parts.append(part := decoder.feed(body[start : start + BLOCK_BYTES]))
            entries += part.requests + part.rejected.total() + part.ignored
            if entries > MAX_LINES:
                raise TooManyLinesError
        parts.append(decoder.finish())
        if _is_damaged_array(body, parts):
            # Damage in an array can swallow any number of its elements, so none of it is taken.
            rejection = Rejection(1, "invalid_json", _DAMAGED_ARRAY)
            return [Decoded(rejected=Counter(invalid_json=1), rejections=[rejection])]
        return parts


def _is_damaged_array(body: bytes, parts: Sequence[Decoded]) -> bool:
    damaged = any(part.rejected["invalid_json"] for part in parts) or body[-65536:].rstrip()[-1:] != b"]"
    return damaged and body[:4096].lstrip()[:1] == b"[" and bool(is_document(body[:4096], final=True))


def _line_shape(body: bytes) -> Hashable:
    """Return the keys that a single JSON line fills, or None if the body is, or may wrap, anything else.

    Lines that fill different keys are never read as one stream. In a stream, a line without a status is
    judged by the lines around it, and those would be other senders'.
    """
    line = body.strip()
    if any(mark in line for mark in (b"\n", b"\r", b'\\"')):
        return None
    try:
        return _filled_keys(msgspec.json.decode(line, type=dict))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def _filled_keys(value: Any) -> Hashable:
    if isinstance(value, list):
        raise ValueError("a list may hold several requests")
    if isinstance(value, dict):
        return tuple((key, _filled_keys(inner)) for key, inner in value.items())
    return value is not None and (not isinstance(value, str) or value.strip() not in BLANKS)
