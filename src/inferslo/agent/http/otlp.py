"""POST /v1/traces, and the same over gRPC."""

import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.http.access import gate_of
from inferslo.agent.http.bodies import read_body
from inferslo.agent.http.models import Status
from inferslo.agent.http.openapi import BODY_REFUSALS, Responses, request_body
from inferslo.agent.parts.held_calls import START_GRACE_SECONDS
from inferslo.agent.parts.span_counter import SOURCE, SpanCounter
from inferslo.agent.protocols import MetricSource, Service, Ticker
from inferslo.catalogue.requests import HELD
from inferslo.catalogue.self_health import PUSHES
from inferslo.catalogue.traces import SPANS_RECEIVED
from inferslo.collector.otlp import as_json
from inferslo.collector.otlp.encodings import PROTOBUF_TYPES, encoding_of, media_type
from inferslo.collector.otlp.export import Export
from inferslo.collector.otlp.hops import Hops
from inferslo.collector.otlp.spans import Encoding, RefusedError
from inferslo.exporters.metrics.exposition import family

_RESULTS = {408: "failed", 413: "too_large", 500: "failed", 503: "failed"}

_BODY = {
    "application/json": {
        "schema": {"type": "object", "properties": {"resourceSpans": {"type": ["array", "null"]}}}
    },
    "application/x-protobuf": {"schema": {"type": "string", "format": "binary"}},
}
_RESPONSES: Responses = {
    status: refusal | {"model": Status, "content": {"application/x-protobuf": {}}}
    for status, refusal in BODY_REFUSALS.items()
}
_RESPONSES[415]["description"] = "The Content-Type is not OTLP's, or the encoding is not gzip or deflate."
_RESPONSES[200] = {
    "description": "An ExportTraceServiceResponse. The requests are on disk.",
    "content": {"application/json": {"schema": {"type": "object"}}, "application/x-protobuf": {}},
}

log = logging.getLogger(__name__)


class OtlpReceiver(Service, Ticker, MetricSource):
    def __init__(self, engine: Engine, hops: Hops) -> None:
        self._engine = engine
        self._counter = SpanCounter(engine, engine.config, engine.pipeline, hops)
        self._exports: Counter[str] = Counter()
        self._stop_grpc: Callable[[], None] = lambda: None
        self._one_at_a_time = threading.Lock()
        """Decoding holds the interpreter anyway, and several exports at once would multiply its memory."""

    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.post(
            "/v1/traces", response_class=Response, responses=_RESPONSES, openapi_extra=request_body(_BODY)
        )
        async def traces(request: Request) -> Response:
            """Take OTLP spans, in protobuf or JSON. Success means that their requests are stored."""
            content_type = media_type(request.headers.get("content-type", ""))
            encoding = encoding_of(content_type)
            try:
                body = await self._read(request, content_type)
                reply = await run_in_threadpool(self._take, encoding, body)
            except RefusedError as refusal:
                status = encoding.status(refusal.grpc_code, str(refusal))
                headers = {"Retry-After": "2"} if refusal.http_status == 503 else None
                return Response(status, refusal.http_status, headers, encoding.CONTENT_TYPE)
            return Response(reply, media_type=encoding.CONTENT_TYPE)

        return router

    def start(self) -> None:
        config = self._engine.config
        if config.otlp.grpc_listen:
            from inferslo.collector.otlp.grpc_server import GrpcServer

            take = partial(self._take, encoding_of(PROTOBUF_TYPES[0]))
            server = GrpcServer(config.otlp.grpc_listen, config.limits.body_size, take, gate_of(self._engine))
            self._stop_grpc = server.stop
            log.info("taking OTLP over gRPC on %s", server.address)

    def stop(self) -> None:
        self._stop_grpc()
        self.freshen()

    def freshen(self) -> None:
        """Count the spans that nothing is expected to join, because someone asks for the figures."""
        with self._engine.log_errors(self):
            self._counter.release(asked=True)

    def on_tick(self, now: float) -> None:
        if abs(now - self._engine.first_started_at) >= START_GRACE_SECONDS:
            self._counter.release(asked=False)

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(PUSHES, (({"source": SOURCE, "result": r}, n) for r, n in dict(self._exports).items()))
        yield family(SPANS_RECEIVED, (({"result": r}, n) for r, n in self._counter.results.items() if n))
        yield family(HELD, [({"source": SOURCE}, len(self._counter.held))])

    async def _read(self, request: Request, content_type: str) -> bytes:
        if content_type not in (*PROTOBUF_TYPES, as_json.CONTENT_TYPE):
            advice = "this Content-Type is not OTLP's; send application/x-protobuf or application/json"
            raise self._counted(RefusedError(advice, 415))
        try:
            return await read_body(request, self._engine.config.limits.body_size)
        except HTTPException as refusal:
            raise self._counted(RefusedError(refusal.detail, refusal.status_code)) from None

    def _take(self, encoding: Encoding, body: bytes) -> bytes:
        """Store an export and return the reply, or raise RefusedError."""
        # Not the error itself: in a cycle with this frame, it would keep the body until a collection.
        message, status = "the agent failed on this export; its log says why", 500
        with self._one_at_a_time, self._engine.log_errors(self):
            try:
                export = Export.of(encoding.spans(body), self._engine.config.otlp)
                retried = self._counter.store(export) if export.requests or export.others else 0
            except RefusedError as error:
                message, status = str(error), error.http_status
            except sqlite3.Error:
                message = "the ledger cannot be written, so nothing was stored; send it again later"
                status = 503
            else:
                self._exports["duplicate" if 0 < retried == len(export.requests) else "stored"] += 1
                why = "; ".join(dict.fromkeys(one.message for one in export.decoded.rejections))
                return encoding.response(export.others["rejected"], why)
        raise self._counted(RefusedError(message, status))

    def _counted(self, refusal: RefusedError) -> RefusedError:
        self._exports[_RESULTS.get(refusal.http_status, "unreadable")] += 1
        return refusal
