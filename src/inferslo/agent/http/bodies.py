"""Reads a request's body, unpacked, within limits on its size, its speed and the memory of all bodies.

uvicorn limits none of these. Its `limit_concurrency` counts idle connections, so it would refuse scrapes.
"""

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

SCOPE_KEY = "inferslo.reservation"

_SMALL_BYTES = 2**20
_SMALL_POOL_BYTES = 16 * 2**20
_MAX_WAITING = 64
_MIN_BYTES_PER_SECOND = 100_000


class BodyBudget:
    """The memory that bodies share. Small ones have their own pool, so a large one cannot starve them."""

    def __init__(self, body_size: int, count_refusal: Callable[[str], None]) -> None:
        self.body_size = body_size
        self.count_refusal = count_refusal
        self.sizes = {"small": _SMALL_POOL_BYTES, "large": max(body_size, _SMALL_POOL_BYTES)}
        self.held: Counter[str] = Counter()
        self.waiting = 0
        self.decoding_slots = asyncio.Semaphore(2)
        """Decoding takes many times a body's size, and a thread that a scrape may need."""


class Reservation:
    """What one request holds of the budget. Only the event loop's thread uses it."""

    def __init__(self, budget: BodyBudget) -> None:
        self.budget = budget
        self._pool, self._bytes, self._has_slot = "small", 0, False

    async def grow(self, size: int) -> None:
        """Hold this many bytes in all, after a short wait if need be."""
        budget, give_up = self.budget, time.monotonic() + WAIT_SECONDS
        pool = "small" if size <= _SMALL_BYTES else "large"
        size, own = min(size, budget.sizes[pool]), self._bytes if pool == self._pool else 0
        while budget.held[pool] - own + size > budget.sizes[pool]:
            # Waiting while holding memory could deadlock with another body that does the same.
            if own or budget.waiting >= _MAX_WAITING or time.monotonic() > give_up:
                raise self._busy()
            budget.waiting += 1
            try:
                await asyncio.sleep(0.02)
            finally:
                budget.waiting -= 1
        budget.held[self._pool] -= self._bytes
        budget.held[pool] += size
        self._pool, self._bytes = pool, size

    async def take_decoding_slot(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self.budget.decoding_slots.acquire()
        except TimeoutError:
            raise self._busy() from None
        self._has_slot = True

    def release(self) -> None:
        self.budget.held[self._pool] -= self._bytes
        if self._has_slot:
            self.budget.decoding_slots.release()
        self._bytes, self._has_slot = 0, False

    def _busy(self) -> HTTPException:
        self.budget.count_refusal("busy")
        return HTTPException(503, BUSY, {"Retry-After": "2"})


async def read_body(request: Request, max_bytes: int, *, queued_bytes: int = -1) -> bytes:
    """Raise an HTTPException for a body that is too large, too slow or damaged, or finds the agent busy.

    The caller has its own queue for bodies of up to `queued_bytes`, so those take no decoding slot.
    """
    reservation: Reservation = request.scope[SCOPE_KEY]
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise HTTPException(415, "this Content-Encoding is not supported; send gzip, or no encoding")
    body = await _receive(request, reservation, max_bytes)
    if encoding not in ("", "identity"):
        try:
            size = await run_in_threadpool(inflated_size, body, max_bytes)
        except DamagedError as error:
            raise HTTPException(400, str(error)) from None
        _check_size(size, max_bytes, reservation)
        await reservation.grow(len(body) + size)
        body = await run_in_threadpool(inflate, body)
    if len(body) > queued_bytes:
        await reservation.take_decoding_slot()
    return body


async def _receive(request: Request, reservation: Reservation, max_bytes: int) -> bytes:
    declared = request.headers.get("content-length", "")
    reserved = int(declared) if declared.isdecimal() else 0
    _check_size(reserved, max_bytes, reservation)
    await reservation.grow(reserved)
    body, clock = io.BytesIO(), asyncio.get_running_loop().time
    deadline = clock() + PATIENCE_SECONDS
    try:
        async with asyncio.timeout_at(deadline) as timer:
            async for chunk in request.stream():
                body.write(chunk)
                _check_size(body.tell(), max_bytes, reservation)
                if body.tell() > reserved:
                    await reservation.grow(body.tell())
                # Each chunk extends the deadline, but never beyond PATIENCE_SECONDS from now.
                deadline = min(deadline + len(chunk) / _MIN_BYTES_PER_SECOND, clock() + PATIENCE_SECONDS)
                timer.reschedule(deadline)
        return body.getvalue()
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short; send it again") from None
    except TimeoutError:
        reservation.budget.count_refusal("too_slow")
        raise HTTPException(408, TOO_SLOW, {"Connection": "close"}) from None
    finally:
        body.close()  # An exception's traceback would keep it until the next collection.


def _check_size(size: int, max_bytes: int, reservation: Reservation) -> None:
    if size > max_bytes:
        setting = "limits.body_size" if max_bytes == reservation.budget.body_size else None
        raise HTTPException(413, too_large(max_bytes, setting))
