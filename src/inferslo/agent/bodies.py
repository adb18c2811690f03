"""Reads a request's body, unpacked, within the size limit."""

import zlib

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


async def read_body(request: Request, most_bytes: int) -> bytes:
    """Raise an HTTPException for a body that is too large, damaged or cut short."""
    too_large = HTTPException(
        413,
        f"the body is over {most_bytes:,} bytes unpacked; send less at once, or raise limits.body_size",
    )
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise HTTPException(415, "this Content-Encoding is not supported; send gzip, or no encoding")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short; send it again") from None
    if encoding in ("", "identity"):
        return bytes(body)
    unpacked = _unpack(bytes(body), most_bytes + 1)
    if len(unpacked) > most_bytes:
        raise too_large
    return unpacked


def _unpack(packed: bytes, most_bytes: int) -> bytes:
    damaged = HTTPException(400, "the body is not whole gzip data; check Content-Encoding and send it again")
    body = bytearray()
    for _ in range(1_000):  # Senders may join several gzip members.
        if not packed or len(body) >= most_bytes:
            return bytes(body)
        member = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            body += member.decompress(packed, most_bytes - len(body))
        except zlib.error:
            break
        if not member.eof and len(body) < most_bytes:
            break
        packed = member.unused_data
    raise damaged
