"""Reads a request's body, unpacked, within limits on its size, its pace and what all bodies hold."""

import asyncio
import io
import time
from collections import Counter
from collections.abc import Callable

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from inferslo.collector.inflating import DamagedError, inflate, inflated_size, too_large
from inferslo.collector.otlp.spans import BUSY, PATIENCE_SECONDS, TOO_SLOW, WAIT_SECONDS

SCOPE_KEY = "inferslo.claim"

_SMALL_BYTES = 2**20
_SMALL_ROOM_BYTES = 16 * 2**20
_MAX_WAITING = 64
_LEAST_BYTES_PER_SECOND = 100_000


class Room:
    """The memory that bodies share. Small ones have a part of their own, which a large one cannot take."""

    def __init__(self, body_size: int, count_refusal: Callable[[str], None]) -> None:
        self.body_size = body_size
        self.count_refusal = count_refusal
        self.sizes = {"small": _SMALL_ROOM_BYTES, "large": max(body_size, _SMALL_ROOM_BYTES)}
        self.held: Counter[str] = Counter()
        self.waiting = 0
        self.turns = asyncio.Semaphore(2)
        """Decoding takes many times a body's size, and a thread that a scrape may need."""


class Claim:
    """What one request holds of the room. Only the event loop's thread uses it."""

    def __init__(self, room: Room) -> None:
        self.room = room
        self._part, self._bytes, self._has_turn = "small", 0, False

    async def grow(self, size: int) -> None:
        """Hold this many bytes in all, after a short wait if need be."""
        room, give_up = self.room, time.monotonic() + WAIT_SECONDS
        part = "small" if size <= _SMALL_BYTES else "large"
        size, own = min(size, room.sizes[part]), self._bytes if part == self._part else 0
        while room.held[part] - own + size > room.sizes[part]:
            # Two that wait while holding room could each be waiting for the other's.
            if own or room.waiting >= _MAX_WAITING or time.monotonic() > give_up:
                raise self._busy()
            room.waiting += 1
            try:
                await asyncio.sleep(0.02)
            finally:
                room.waiting -= 1
        room.held[self._part] -= self._bytes
        room.held[part] += size
        self._part, self._bytes = part, size

    async def take_turn(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self.room.turns.acquire()
        except TimeoutError:
            raise self._busy() from None
        self._has_turn = True

    def release(self) -> None:
        self.room.held[self._part] -= self._bytes
        if self._has_turn:
            self.room.turns.release()
        self._bytes, self._has_turn = 0, False

    def _busy(self) -> HTTPException:
        self.room.count_refusal("busy")
        return HTTPException(503, BUSY, {"Retry-After": "2"})


async def read_body(request: Request, most_bytes: int, *, queued_bytes: int = -1) -> bytes:
    """Raise an HTTPException for a body that is too large, too slow or damaged, or finds no room.

    The caller has its own queue for bodies of up to `queued_bytes`, so those take no decoding slot.
    """
    claim: Claim = request.scope[SCOPE_KEY]
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise HTTPException(415, "this Content-Encoding is not supported; send gzip, or no encoding")
    body = await _receive(request, claim, most_bytes)
    if encoding not in ("", "identity"):
        try:
            size = await run_in_threadpool(inflated_size, body, most_bytes)
        except DamagedError as error:
            raise HTTPException(400, str(error)) from None
        _check_size(size, most_bytes, claim)
        await claim.grow(len(body) + size)
        body = await run_in_threadpool(inflate, body)
    if len(body) > queued_bytes:
        await claim.take_turn()
    return body


async def _receive(request: Request, claim: Claim, most_bytes: int) -> bytes:
    declared = request.headers.get("content-length", "")
    claimed = int(declared) if declared.isdecimal() else 0
    _check_size(claimed, most_bytes, claim)
    await claim.grow(claimed)
    body, clock = io.BytesIO(), asyncio.get_running_loop().time
    due = clock() + PATIENCE_SECONDS
    try:
        async with asyncio.timeout_at(due) as timer:
            async for chunk in request.stream():
                body.write(chunk)
                _check_size(body.tell(), most_bytes, claim)
                if body.tell() > claimed:
                    await claim.grow(body.tell())
                # Bytes buy time, but no more of it than there was at first.
                due = min(due + len(chunk) / _LEAST_BYTES_PER_SECOND, clock() + PATIENCE_SECONDS)
                timer.reschedule(due)
        return body.getvalue()
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short; send it again") from None
    except TimeoutError:
        claim.room.count_refusal("too_slow")
        raise HTTPException(408, TOO_SLOW, {"Connection": "close"}) from None
    finally:
        body.close()  # An exception's traceback would keep it until the next collection.


def _check_size(size: int, most_bytes: int, claim: Claim) -> None:
    if size > most_bytes:
        setting = "limits.body_size" if most_bytes == claim.room.body_size else None
        raise HTTPException(413, too_large(most_bytes, setting))
