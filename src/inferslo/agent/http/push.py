"""POST /v1/requests."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.http.bodies import read_body
from inferslo.agent.http.models import Problem
from inferslo.agent.http.openapi import BODY_REFUSALS, TEXT, Responses, reply, request_body
from inferslo.agent.http.push_store import MAX_GROUPED_BYTES, SOURCE, Pushed, PushStore
from inferslo.agent.protocols import MetricSource
from inferslo.catalogue.self_health import PUSHES
from inferslo.collector.pushes import TooManyLinesError
from inferslo.exporters.metrics.exposition import family

_REFUSALS = {408: "failed", 413: "too_large", 503: "failed"}

_LINE = {"type": "object", "description": "A request line. Any field may be absent."}
_BODY = {
    "application/json": {
        "schema": {"anyOf": [_LINE, {"type": "array", "items": _LINE}]},
        "example": [{"route": "/chat", "model": "llama-3.1-8b", "latency_ms": 840, "status": "ok"}],
    },
    "application/x-ndjson": TEXT,
    "text/plain": {**TEXT, "example": "route=/chat latency_ms=840 status=ok"},
}
_RESPONSES: Responses = BODY_REFUSALS | {
    200: reply("The readable lines are on disk.", Pushed),
    400: reply("Nothing could be read, so nothing was stored.", Pushed | Problem),
}
_Key = Annotated[
    str, Header(description="A push whose key was stored in the last 10 minutes counts nothing.")
]


class Push(MetricSource):
    def __init__(self, engine: Engine) -> None:
        self._max_bytes = engine.config.limits.body_size
        self._store = PushStore(engine)
        self._results: Counter[str] = Counter()

    def routes(self) -> APIRouter:
        router = APIRouter()
        router.post("/v1/requests", responses=_RESPONSES, openapi_extra=request_body(_BODY))(self.push)
        return router

    async def push(self, request: Request, idempotency_key: _Key = "") -> Response:
        """Take request lines, or a JSON array of them. Success means that they are stored."""
        result = "failed"
        try:
            pushed = await self._read_and_store(request, idempotency_key)
            result = "unreadable" if pushed.unreadable else "duplicate" if pushed.duplicate else "stored"
        except HTTPException as refusal:
            result = _REFUSALS.get(refusal.status_code, "unreadable")
            raise
        finally:
            self._results[result] += 1
        return Response(
            msgspec.json.encode(pushed), 400 if pushed.unreadable else 200, None, "application/json"
        )

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(PUSHES, (({"source": SOURCE, "result": r}, n) for r, n in dict(self._results).items()))

    async def _read_and_store(self, request: Request, key: str | None) -> Pushed:
        body = await read_body(request, self._max_bytes, queued_bytes=MAX_GROUPED_BYTES)
        try:
            if len(body) <= MAX_GROUPED_BYTES:
                return await self._store.store_grouped(body, key)
            return await run_in_threadpool(self._store.store, body, key)
        except TooManyLinesError as error:
            raise HTTPException(413, str(error)) from None
        except sqlite3.Error:
            message = "the ledger cannot be written, so nothing was stored; send it again later"
            raise HTTPException(503, message, {"Retry-After": "5"}) from None
