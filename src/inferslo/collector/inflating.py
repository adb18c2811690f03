"""Unpacks a body that was sent gzipped or deflated, in pieces, so that a bomb takes no memory."""

import io
import zlib
from collections.abc import Iterator

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_PIECE_BYTES = 2**16
_MAX_MEMBERS = 1_000


class DamagedError(ValueError):
    def __init__(self) -> None:
        super().__init__("the body is not whole gzip data; check Content-Encoding and send it again")


def inflated_size(packed: bytes, most_bytes: int) -> int:
    """Return the size unpacked, or as soon as it is known to be over `most_bytes`, some such number."""
    size = 0
    for piece in _pieces(packed):
        size += len(piece)
        if size > most_bytes:
            break
    return size


def inflate(packed: bytes) -> bytes:
    """Call it only on what `inflated_size` has found small enough."""
    body = io.BytesIO()  # Unlike a bytearray or a join, it hands over its buffer without a copy.
    body.writelines(_pieces(packed))
    return body.getvalue()


def too_large(most_bytes: int, setting: str | None = "limits.body_size") -> str:
    fix = f"send less at once, or raise {setting}" if setting else "send less at once"
    return f"the body is over {most_bytes:,} bytes unpacked; {fix}"


def _pieces(packed: bytes) -> Iterator[bytes]:
    position = 0
    for _ in range(_MAX_MEMBERS):  # Senders may join several.
        if position == len(packed):
            return
        member = zlib.decompressobj(_GZIP_OR_ZLIB)
        while not member.eof:
            given = packed[position : position + _PIECE_BYTES]
            try:
                piece = member.decompress(given, _PIECE_BYTES)
            except zlib.error:
                raise DamagedError from None
            if not (given or piece or member.eof):
                raise DamagedError
            position += len(given) - len(member.unused_data if member.eof else member.unconsumed_tail)
            yield piece
    raise DamagedError
