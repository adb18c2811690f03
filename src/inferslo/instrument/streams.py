"""Response streams that show each chunk to an exchange on its way to the caller."""

import atexit
import functools
import os
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from inferslo.instrument.endings import CANCELLED
from inferslo.instrument.exchange import Exchange
from inferslo.instrument.safety import guarded

_streams: "weakref.WeakSet[_Watched]" = weakref.WeakSet()


class _Watched:
    def __init__(self, inner: Any, exchange: Exchange, check: Callable[[], None] | None) -> None:
        """`check` may raise, to end the stream."""
        self._inner, self._exchange, self._check = inner, exchange, check
        self._unread_since: float | None = time.perf_counter()
        """None while the caller waits for a chunk."""
        _streams.add(self)

    def _saw(self, chunk: bytes) -> None:
        if self._check:
            self._check()
        self._exchange.feed(chunk)
        self._unread_since = time.perf_counter()

    def _leave(self) -> None:
        # A caller left when it last read. The garbage collector may close its stream minutes later.
        self._exchange.end(CANCELLED, self._unread_since)

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit) or self._unread_since:
            self._leave()
        else:
            self._exchange.fail(error)

    __del__ = _leave


class WatchedSync(_Watched):
    base = "SyncByteStream"

    def __iter__(self) -> Iterator[bytes]:
        self._unread_since = None
        try:
            for chunk in self._inner:
                self._saw(chunk)
                yield chunk
                self._unread_since = None
        except BaseException as error:
            self._stopped(error)
            raise
        self._exchange.end()

    def close(self) -> None:
        self._leave()
        self._inner.close()


class WatchedAsync(_Watched):
    base = "AsyncByteStream"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._unread_since, chunks = None, aiter(self._inner)
        try:
            async for chunk in chunks:
                self._saw(chunk)
                yield chunk
                self._unread_since = None
        except BaseException as error:
            self._stopped(error)
            # httpx2 closes the generator that it reads, and counts on that reaching the connection's.
            if isinstance(error, GeneratorExit) and hasattr(chunks, "athrow"):
                await chunks.aclose()
            raise
        self._exchange.end()

    async def aclose(self) -> None:
        self._leave()
        await self._inner.aclose()


Watcher = type[WatchedSync] | type[WatchedAsync]


def watched(stream: object, watcher: Watcher, exchange: Exchange, check: Callable[[], None] | None) -> object:
    # httpx and httpx2 each insist on a base class of their own, so take it from the stream in hand.
    base = next(kind for kind in type(stream).__mro__ if kind.__name__ == watcher.base)
    return _combined((watcher, base))(stream, exchange, check)


@functools.cache
def _combined(bases: tuple[type, type]) -> type:
    return type(bases[0].__name__, bases, {})


@guarded
def _leave_all() -> None:
    """A stream that is still referred to at exit would be collected only after the last flush."""
    for stream in list(_streams):
        stream._leave()


atexit.register(_leave_all)  # After the outbox's hook, so that it runs before it.
os.register_at_fork(after_in_child=_streams.clear)
