"""Sends one request to an endpoint and measures it."""

import asyncio
import ipaddress
import ssl
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, cast
from urllib.parse import urlsplit

import httpx

from inferslo.collector.probes.calls import build_call
from inferslo.collector.probes.replies import FailedError, ModelReply, Reply, errors_in
from inferslo.config.probes import Target
from inferslo.errors import UsageError
from inferslo.instrument.endings import exception_text
from inferslo.instrument.meanings import BROKEN_STREAM, INVALID, OK, TIMEOUT
from inferslo.instrument.outcomes import classify
from inferslo.records import Outcome, Request
from inferslo.slo.hung.probes import Result

_DRAIN_SECONDS = 0.25
_STATUS_RESULTS = {
    408: Result.TIMEOUT,
    429: Result.RATE_LIMITED,
    502: Result.UNAVAILABLE,  # A proxy's word for a refused connection.
    503: Result.UNAVAILABLE,
    504: Result.TIMEOUT,
    529: Result.UNAVAILABLE,  # Anthropic's for overloaded.
}
_ADVICE = {
    **dict.fromkeys((400, 422), "check `model` and `body`"),
    **dict.fromkeys((401, 403), "check the key"),
    **dict.fromkeys((404, 405), "check the URL and `model`"),
    **dict.fromkeys(range(300, 400), "redirects are not followed, so give the final URL"),
    429: "check the key's rate limit and quota",
}


@dataclass(frozen=True, slots=True)
class Measurement:
    request: Request
    """Without `ts`, `route` and `request_id`, which are the caller's."""
    result: Result
    cause: str
    """What went wrong, with the fix, or empty. It holds nothing of the reply or the key."""
    sent: bool
    """Whether the request can have reached the server."""
    status: int | None


@dataclass(slots=True)
class _Seen:
    sent: bool = False
    status: int | None = None
    first_output_at: float | None = None
    ended_at: float | None = None

    async def trace(self, event: str, details: object) -> None:
        self.sent |= event.endswith("send_request_headers.started")


def connect(target: Target) -> httpx.AsyncClient:
    """Return a client for any number of requests at once. It follows no redirect, for the key's sake."""
    url = urlsplit(target.url)
    return httpx.AsyncClient(
        verify=_tls(url.scheme == "https"),
        timeout=None,
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
        trust_env=not _is_local(url.hostname or ""),
    )


async def measure(
    http: httpx.AsyncClient, target: Target, prompt: str, max_tokens: int, headers: Mapping[str, str]
) -> Measurement:
    """Return within the target's timeout, whatever the endpoint does. `headers` are named in lower case."""
    reply = Reply(target) if target.kind == "http" else ModelReply(target)
    seen, started = _Seen(), time.perf_counter()
    result, cause, verdict = Result.OK, "", OK
    try:
        call = build_call(target, prompt, max_tokens)
        request = http.build_request(
            call.method,
            call.url,
            headers={**headers, **call.headers},
            content=call.body,
            extensions={"trace": seen.trace},
        )
        async with asyncio.timeout(target.timeout):
            await _exchange(http, request, reply, seen)
    except (FailedError, UsageError, OSError, UnicodeError, httpx.HTTPError, httpx.InvalidURL) as error:
        failure = error if isinstance(error, FailedError) else _explained(error, target, seen)
        result, cause, verdict = failure.result, str(failure), failure.verdict
    first = seen.first_output_at if target.streams else None
    tokens: dict[str, Any] = reply.usage.tokens(urlsplit(target.url).hostname or "")
    measured = Request(
        outcome=Outcome[verdict.outcome.upper()],
        error_kind=verdict.error_kind or None,
        latency_seconds=(seen.ended_at or time.perf_counter()) - started,
        ttft_seconds=None if first is None else first - started,
        model=target.model,
        stream=target.streams,
        **tokens,
    )
    return Measurement(measured, result, cause, seen.sent, seen.status)


async def _exchange(http: httpx.AsyncClient, request: httpx.Request, reply: Reply, seen: _Seen) -> None:
    response = await http.send(request, stream=True)
    try:
        seen.status = response.status_code
        async with aclosing(cast(AsyncGenerator[bytes, None], response.aiter_raw())) as pieces:
            if not response.is_success:
                raise _refusal(response.status_code, await anext(pieces, b""))
            async for piece in pieces:
                reply.feed(piece)
                if reply.begun and seen.first_output_at is None:
                    seen.first_output_at = time.perf_counter()
                if reply.done:
                    seen.ended_at = time.perf_counter()
                    await _drain(pieces)
                    break
        reply.finish()
    finally:
        await response.aclose()


async def _drain(pieces: AsyncGenerator[bytes, None]) -> None:
    """Let the server end the response: hanging up first may be logged as a cancelled request."""
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in pieces:
                pass


def _refusal(status: int, body: bytes) -> FailedError:
    # A redirect is not followed, so it is the probe's own URL that is wrong.
    verdict = INVALID if status < 400 else classify(str(status), *errors_in(body), caller_waiting=True)
    result = Result.REJECTED if verdict.outcome == "invalid" else Result.SERVER_ERROR
    if verdict.outcome != "oom":
        result = _STATUS_RESULTS.get(status, result)
    advice = _ADVICE.get(status, "see the server's log")
    return FailedError(result, f"it answered {status}; {advice}", verdict)


def _explained(error: Exception, target: Target, seen: _Seen) -> FailedError:
    """The library's own messages are left out, since they may quote the URL, a header or the reply."""
    limit = f"within {target.timeout:g} s"
    if isinstance(error, UsageError):
        return FailedError(Result.NO_KEY, str(error), INVALID)
    if isinstance(error, TimeoutError) and not seen.sent:
        cause = f"no connection {limit}; check the URL, and whether the server is stuck"
        return FailedError(Result.CONNECT_TIMEOUT, cause, TIMEOUT)
    if isinstance(error, TimeoutError):
        what = "no reply" if seen.status is None else "the reply did not end"
        cause = f"{what} {limit}; check whether the server is stuck or overloaded"
        return FailedError(Result.TIMEOUT, cause, TIMEOUT)
    if seen.status is not None:
        return FailedError(
            Result.CUT_SHORT, "the connection broke during the reply; see the server's log", BROKEN_STREAM
        )
    if "SSL" in str(error):
        cause = "TLS failed; check the URL's scheme, or name the authority's certificate in SSL_CERT_FILE"
    else:
        what = "the connection closed without an HTTP reply" if seen.sent else "it cannot be reached"
        cause = f"{what}; check the URL, and that the server is running"
    return FailedError(Result.UNREACHABLE, cause, classify("error", exception_text(error)))


@cache
def _tls(used: bool) -> ssl.SSLContext:
    # Loading the authorities takes longer than many a request, and a plain URL needs none.
    return ssl.create_default_context() if used else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _is_local(host: str) -> bool:
    """A proxy named in the environment would reach its own loopback, not ours."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
