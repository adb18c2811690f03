"""Closes HTTP connections that bring no request, or take no reply. uvicorn would keep them for ever."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 30
KEEP_ALIVE_SECONDS = 100
"""Longer than clients keep an idle connection: 15 s in aiohttp, 90 s in Go. A push that is sent while we
close the connection is lost, and LiteLLM posts every 5 s, which is uvicorn's default."""


class Connection(H11Protocol):
    """Bytes buy no time for headers. A body that is wanted has its own limit, in `bodies`."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()

    def data_received(self, data: bytes) -> None:
        if self._is_idle:
            self._wait()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._wait()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.scheme == "https" and self._is_idle:
            self.transport.abort()  # `close` would hold up a reload until the client had closed too.
        else:
            super().shutdown()

    @property
    def _is_idle(self) -> bool:
        """Whether nothing has come since the last reply. uvicorn times that itself."""
        return self.timeout_keep_alive_task is not None

    def _wait(self, unsent_bytes: int = 0) -> None:
        self._stop_waiting()
        self._timer = self.loop.call_later(STALL_SECONDS, self._review, unsent_bytes)

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _review(self, unsent_before: int) -> None:
        if self.scheme == "https" and self.transport.is_closing():
            return  # asyncio limits how long that takes.
        unsent = self.transport.get_write_buffer_size()
        answering = self.cycle is not None and not self.cycle.response_complete
        if unsent != unsent_before if unsent else (answering or self._is_idle):
            self._wait(unsent)
        else:
            self.transport.abort()  # `close` would wait for the reply to be read.
