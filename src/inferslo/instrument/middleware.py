"""Measures the requests that an ASGI application serves."""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, Unpack

from inferslo.instrument import endings
from inferslo.instrument.destinations import Target
from inferslo.instrument.endings import Ending
from inferslo.instrument.exchange import Exchange, header_texts
from inferslo.instrument.labels import Labels
from inferslo.instrument.outbox import flush_or_warn
from inferslo.instrument.safety import guarded
from inferslo.instrument.settings import Settings

Message = MutableMapping[str, Any]
Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_STRANGERS = (401, 403, 404, 405)
_BODY_MESSAGES = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")


class Middleware:
    """Writes a line for each request. A handler finds its Measurement in `scope["inferslo"]`."""

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        *,
        destination: Target = None,
        paths: Iterable[str] | None = None,
        **labels: Unpack[Labels],
    ) -> None:
        self.app = app
        self._settings = Settings(destination, paths, labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, _flushing(send))
        if (call := self._begin(scope, receive, send)) is None:
            return await self.app(scope, receive, send)
        try:
            await self.app(scope, call.receive, call.send)
        except BaseException as error:
            call.close(error)
            raise
        return call.close(None)

    @guarded
    def _begin(self, scope: Scope, receive: Receive, send: Send) -> "_Call | None":
        if scope["type"] != "http":
            return None
        # Handlers may set attributes on it whether or not this call is written.
        scope["inferslo"] = measurement = self._settings.begin()
        path, root = scope["path"], scope.get("root_path", "").rstrip("/")
        path = path.removeprefix(root) if path.startswith(f"{root}/") else path
        if not self._settings.counts(scope["method"], path, headers := _headers(scope)):
            return None
        return _Call(Exchange(measurement, headers), scope, path, receive, send)


class _Call:
    def __init__(self, exchange: Exchange, scope: Scope, path: str, receive: Receive, send: Send) -> None:
        self._exchange, self._scope, self._path = exchange, scope, path
        self._receive, self._send = receive, send
        self._listener: asyncio.Task[Message] | None = None
        self._sent_at: float | None = None
        self._unsent_bytes = math.inf
        exchange.seen["route"] = path

    async def receive(self) -> Message:
        if listener := self._listener:
            # Some servers announce a disconnect only once, so the application shares our listener's.
            if not listener.done():
                await asyncio.wait([listener])
            if not listener.cancelled():
                return listener.result()
        return await self._listen()

    async def send(self, message: Message) -> None:
        self._sending(message)
        try:
            await self._send(message)
        except OSError:
            self._end(endings.CANCELLED)
            raise
        # After a 500, an exception may follow that says what went wrong.
        if self._sent_at and self._exchange.code < 500:
            self._end(None)

    @guarded
    def close(self, error: BaseException | None) -> None:
        if self._listener and not self._listener.cancel() and not self._listener.cancelled():
            self._listener.exception()  # Marks it as seen, or asyncio would log it.
        if error is None:
            return self._end(None if self._sent_at else endings.CUT_SHORT)
        ending = endings.of_exception(error)
        # The client is still there, so it was the server that gave up.
        return self._end(endings.CUT_SHORT if ending is endings.CANCELLED else ending)

    async def _listen(self) -> Message:
        message = await self._receive()
        self._received(message)
        return message

    @guarded
    def _received(self, message: Message) -> None:
        if message["type"] == "http.disconnect":
            if not self._sent_at:
                self._end(endings.CANCELLED)
        elif message["type"] == "http.request":
            self._exchange.request_body.add(message.get("body", b""))
            # Only a disconnect can follow the body, and most handlers never ask for it.
            if not message.get("more_body") and not self._listener and (loop := _asyncio_loop()):
                self._listener = loop.create_task(self._listen())

    @guarded
    def _sending(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._exchange.respond(message["status"], headers := _headers(message))
            self._name_route()
            self._unsent_bytes = float(headers.get("content-length", math.inf))
        elif message["type"] in _BODY_MESSAGES:
            body = bytes(message.get("body", b""))
            self._unsent_bytes -= len(body)
            # A client that has every byte it was promised may leave before the last, empty message.
            if not message.get("more_body") or self._unsent_bytes <= 0:
                self._sent_at = self._sent_at or time.perf_counter()
            self._exchange.feed(body)

    def _end(self, interruption: Ending | None) -> None:
        self._name_route()
        self._exchange.end(interruption, None if self._exchange.code < 500 else self._sent_at)

    @guarded
    def _name_route(self) -> None:
        route = self._path
        for name, value in self._scope.get("path_params", {}).items():
            if text := re.escape(str(value)):
                route = re.sub(rf"^(.*/){text}(?![\w-])", rf"\1{{{name}}}", route)
        self._exchange.seen["route"] = route
        # Whoever can reach the port could otherwise fill the agent's labels with made-up names.
        if self._exchange.code in _STRANGERS:
            self._exchange.withheld = ("model",) if "endpoint" in self._scope else ("model", "route")


def _headers(message: Message) -> dict[str, str]:
    pairs = message.get("headers", ())
    if iter(pairs) is pairs:  # Reading a generator would use it up.
        message["headers"] = pairs = list(pairs)
    return header_texts(pairs)


def _asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _flushing(send: Send) -> Send:
    """uvicorn ends by raising the signal that stopped it, so atexit never runs."""

    async def flush_and_send(message: Message) -> None:
        if message["type"].startswith("lifespan.shutdown"):
            flush_or_warn()
        await send(message)

    return flush_and_send
