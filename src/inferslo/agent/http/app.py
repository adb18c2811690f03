"""The HTTP application, made of every part's routes."""

from functools import cache
from typing import Any, Protocol, runtime_checkable

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inferslo import __version__
from inferslo.agent.engine import Engine
from inferslo.agent.http.access import Gate, Refusal, gate_of
from inferslo.agent.http.bodies import SCOPE_KEY, BodyBudget, Reservation
from inferslo.agent.http.openapi import complete, operation_id
from inferslo.collector.otlp.spans import RefusedError
from inferslo.config.base import Section
from inferslo.config.messages import explain

# Another site may neither embed a reply nor have it taken for a script.
_EVERY_REPLY = [(b"x-content-type-options", b"nosniff"), (b"cross-origin-resource-policy", b"same-origin")]


@runtime_checkable
class Routes(Protocol):
    def routes(self) -> APIRouter: ...


def build_app(engine: Engine) -> FastAPI:
    gate = gate_of(engine)
    # The interactive docs are off because they load scripts from elsewhere.
    app = FastAPI(
        title="inferslo",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=operation_id,
    )
    for part in engine.parts.all:
        if isinstance(part, Routes):
            app.include_router(part.routes())
    app.exception_handler(RequestValidationError)(_bad_parameter)
    app.add_middleware(
        _AccessMiddleware, gate=gate, budget=BodyBudget(engine.config.limits.body_size, gate.count)
    )

    @cache
    def openapi() -> dict[str, Any]:
        return complete(FastAPI.openapi(app), gate.guards_read, gate.guards_writes(engine.config.listen))

    app.openapi = openapi  # type: ignore[method-assign]
    return app


async def _bad_parameter(request: Request, failure: RequestValidationError) -> Response:
    """FastAPI's own reply has another status and shape than every other error, and quotes the input."""
    error = failure.errors()[0]
    return JSONResponse({"detail": f"{error['loc'][-1]}: {explain(error, Section)}"}, 400)


class _AccessMiddleware:
    """Checks access before routing, and so before any of a body is read."""

    def __init__(self, app: ASGIApp, gate: Gate, budget: BodyBudget) -> None:
        self._app = app
        self._gate = gate
        self._budget = budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers, reservation = Headers(scope=scope), Reservation(self._budget)
        refusal = self._gate.refusal(scope.get("method", ""), scope["path"], headers)

        async def reply(message: Message) -> None:
            if message["type"] == "http.response.start":
                reservation.release()  # Early, since a client may read its reply slowly.
                message["headers"] = [*message.get("headers", ()), *_EVERY_REPLY]
            await send(message)

        app = _reply_to(refusal, scope["path"], headers) if refusal else self._app
        scope[SCOPE_KEY] = reservation
        try:
            await app(scope, receive, reply)
        finally:
            reservation.release()


def _reply_to(refusal: Refusal, path: str, asked: Headers) -> Response:
    headers = {"WWW-Authenticate": refusal.challenge} if refusal.challenge else {}
    if refusal.status == 503:
        headers["Retry-After"] = "5"
    if path != "/v1/traces":
        return JSONResponse({"detail": refusal.message}, refusal.status, headers)
    from inferslo.collector.otlp.encodings import encoding_of

    encoding = encoding_of(asked.get("content-type", ""))
    status = encoding.status(RefusedError(refusal.message, refusal.status).grpc_code, refusal.message)
    return Response(status, refusal.status, headers, encoding.CONTENT_TYPE)
