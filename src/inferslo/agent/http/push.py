"""POST /v1/requests."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Self

from fastapi import APIRouter, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client.metrics_core import Metric

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.http.bodies import read_body
from inferslo.catalogue.self_health import PUSHES
from inferslo.collector.contract import Decoded, Delivery, Rejection
from inferslo.collector.decoder import StreamDecoder
from inferslo.collector.files import BLOCK_BYTES
from inferslo.collector.framing.documents import is_document
from inferslo.collector.screening.pushed import PushedLines
from inferslo.exporters.metrics.exposition import family
from inferslo.units import DAY

SOURCE = "push"

_MAX_ERRORS = 10
_MAX_LINES = 1_000_000
_REFUSALS = {408: "failed", 413: "too_large", 503: "failed"}


class Push(Feature):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._results: Counter[str] = Counter()
        self._day, self._lines = engine.clock() // DAY, PushedLines(engine.config.push)

    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.post("/v1/requests")
        async def push(
            request: Request, idempotency_key: Annotated[str | None, Header()] = None
        ) -> JSONResponse:
            """Take request lines, or a JSON array of them. Success means that they are stored."""
            result = "failed"
            try:
                body = await read_body(request, self._engine.config.limits.body_size)
                result, reply = await run_in_threadpool(self._store, body, idempotency_key)
            except HTTPException as refusal:
                result = _REFUSALS.get(refusal.status_code, "unreadable")
                raise
            except sqlite3.Error:
                message = "the ledger cannot be written, so nothing was stored; send it again later"
                raise HTTPException(503, message, {"Retry-After": "5"}) from None
            finally:
                self._results[result] += 1
            return JSONResponse(reply, 400 if result == "unreadable" else 200)

        return router

    def inherit(self, previous: Self) -> None:
        self._results = previous._results

    def metrics(self, now: float) -> Iterator[Metric]:
        yield family(PUSHES, (({"source": SOURCE, "result": r}, n) for r, n in dict(self._results).items()))

    def _decode(self, body: bytes) -> list[Decoded]:
        """As many short lines as fit would take a minute to reject, or hundreds of megabytes to hold."""
        config, day = self._engine.config, self._engine.clock() // DAY
        if day != self._day:  # As with a rotated log, a sender that was mended is forgiven.
            self._day, self._lines = day, PushedLines(config.push)
        decoder, parts = StreamDecoder(config.push, config.limits, pushed=self._lines), []
        breaks, entries = max(body.count(b"\n"), body.count(b"\r")), 0
        for start in range(0, len(body), BLOCK_BYTES):
            if max(breaks, entries) > _MAX_LINES:
                break
            parts.append(part := decoder.feed(body[start : start + BLOCK_BYTES]))
            entries += part.requests + part.rejected.total() + part.ignored
        if max(breaks, entries) > _MAX_LINES:
            raise HTTPException(413, f"the body has over {_MAX_LINES:,} lines; send fewer at once")
        return [*parts, decoder.finish()]

    def _store(self, body: bytes, key: str | None) -> tuple[str, dict[str, object]]:
        engine, parts = self._engine, self._decode(body)
        accepted = sum(part.requests for part in parts)
        rejected = sum(part.rejected.total() for part in parts)
        # Damage in an array can swallow any number of its elements, so none of it is taken.
        damaged = any(part.rejected["invalid_json"] for part in parts) or body[-65536:].rstrip()[-1:] != b"]"
        if damaged and body[:4096].lstrip()[:1] == b"[" and is_document(body[:4096], final=True):
            message = "the JSON array is damaged or cut short, so nothing was stored; send it again, whole"
            rejection = Rejection(1, "invalid_json", message)
            parts, accepted, rejected = (
                [Decoded(rejected=Counter(invalid_json=1), rejections=[rejection])],
                0,
                1,
            )
        unreadable = rejected > 0 and accepted == 0
        # LiteLLM sends no key when it posts a batch again. Dated attempts cannot happen twice.
        key = key or (hashlib.sha256(body).hexdigest() if _has_dated_attempt(parts) else None)
        with engine.transaction(durable=True):
            # A refused body leaves its key free, so that the corrected one counts.
            fresh = (
                not key or unreadable or engine.ledger.receipts.claim(b"push " + key.encode(), engine.clock())
            )
            for part in parts if fresh else ():
                engine.record(Delivery(SOURCE, SOURCE, part))
        errors = [asdict(rejection) for part in parts for rejection in part.rejections][:_MAX_ERRORS]
        reply = {
            "accepted": accepted,
            "rejected": rejected,
            "ignored": sum(part.ignored for part in parts),
            "duplicate": not fresh,
            "errors": errors,
        }
        return "unreadable" if unreadable else "stored" if fresh else "duplicate", reply


def _has_dated_attempt(parts: list[Decoded]) -> bool:
    return any(
        call_id and ts > 0
        for part in parts
        for batch in part.batches
        for call_id, ts in zip(batch.call_ids or (), batch.ts, strict=False)
    )
