"""One HTTP request and its response, seen from either side. No method raises."""

import re
import time
from collections.abc import Callable, Iterable, Mapping

from inferslo.instrument import endings
from inferslo.instrument.bodies import Body, body_for
from inferslo.instrument.documents import Excerpt
from inferslo.instrument.endings import Ending
from inferslo.instrument.line import TRACEPARENT
from inferslo.instrument.measurement import Measurement
from inferslo.instrument.providers import model_in
from inferslo.instrument.reply import Reply
from inferslo.instrument.retries import ATTEMPT_HEADER, RETRY_HEADERS, Attempt
from inferslo.instrument.routes import PROBE_HEADER
from inferslo.instrument.safety import guarded
from inferslo.instrument.unpacking import Feed, unpacking

# These values come from the other party, so anything that looks like prose is left out.
_SHAPES = {
    "request_id": re.compile(r"[\w.:=/+-]{1,128}", re.ASCII),
    "model": re.compile(r"\S{1,200}"),
    "traceparent": TRACEPARENT,
}
_TGI_HEADERS = {
    "queue_wait_ms": "x-queue-time",
    "input_tokens": "x-prompt-tokens",
    "output_tokens": "x-generated-tokens",
}
_HEADERS = {
    name.encode(): name
    for name in (
        *("content-type", "content-length", "content-encoding", "x-request-id", "request-id", "traceparent"),
        *_TGI_HEADERS.values(),
        *("user-agent", PROBE_HEADER, ATTEMPT_HEADER, *RETRY_HEADERS),
    )
}


class Exchange:
    def __init__(self, measurement: Measurement, request_headers: Mapping[str, str]) -> None:
        self.measurement = measurement
        self.request_body = Excerpt()
        self.code = 0
        self.seen: dict[str, object] = {
            "request_id": request_headers.get("x-request-id"),
            "traceparent": request_headers.get("traceparent"),
        }
        """Fields that the caller knows. They win over the bodies'."""
        self.withheld: tuple[str, ...] = ()
        """Fields to leave out, whatever was seen."""
        self.attempt: Attempt | None = None
        """Its place in a call, where an SDK may retry it."""
        self.on_end: Callable[[], object] | None = None
        self._reply = Reply(self._on_token)
        self._headers: Mapping[str, str] = {}
        self._body: Body | None = None
        self._feed: Feed | None = None
        self._last_token_at: float | None = None
        self._written = False

    def asked(self) -> dict[str, object]:
        """Return the fields that are known before there is a response."""
        stated = {name: value for name, value in vars(self.measurement).items() if value is not None}
        return (self._fields() or {}) | stated

    def discard(self) -> None:
        """Write no line."""
        self._written = True

    @guarded
    def respond(self, code: int, headers: Mapping[str, str], unpacked: bool = False) -> None:
        self.code, self._headers = code, headers
        self._body = body_for(code, headers, self._reply)
        self._feed = unpacking("" if unpacked else headers.get("content-encoding", ""), self._body.feed)

    @guarded
    def feed(self, data: bytes) -> None:
        # If this raises, the feed stays off, and a body that we could not read is not called cut short.
        feed, self._feed = self._feed, None
        if feed:
            feed(data)
            self._feed = feed
            if self._reply.over:
                self.end()

    @guarded
    def fail(self, error: BaseException) -> None:
        self.end(endings.of_exception(error))

    @guarded
    def end(self, interruption: Ending | None = None, at: float | None = None) -> None:
        """Write the line, once. Without an interruption, the body came to its end."""
        if self._written:
            return
        self._written, ended = True, at or time.perf_counter()
        if self.on_end:
            self.on_end()
        if 300 <= self.code < 400:
            return  # The request that follows the redirect is the one that counts.
        self._finish_body()
        ending, fields = self._ending(interruption), self._fields() or {}
        if ending is endings.CANCELLED and self._last_token_at:
            fields["stall_ms"] = max(ended - self._last_token_at, 0) * 1000
        self._feed, self.request_body = None, Excerpt()
        self.measurement._write(ending, ended, fields, self.attempt, self._hold_seconds(ending))

    def _hold_seconds(self, ending: Ending) -> float | None:
        if not self.attempt or ending.error is None:
            return None
        # A body that breaks off is retried as no reply is, unless the caller already has the stream.
        broke = (
            self.code < 400 and ending.error != "error_in_body" and not (self._body and self._body.streamed)
        )
        return self.attempt.hold_seconds(0 if broke else self.code, self._headers)

    @guarded
    def _finish_body(self) -> None:
        if self._body and self._feed:
            self._body.finish()

    def _on_token(self) -> None:
        if self._body and self._body.streamed:
            self.measurement.first_token()
            self._last_token_at = time.perf_counter()

    def _ending(self, interruption: Ending | None) -> Ending:
        reply = self._reply
        if self.code >= 400:
            oom = interruption and interruption.status == "oom"
            return interruption if interruption and oom else endings.of_http(self.code, reply.errors)
        if reply.failure or reply.over:
            return reply.failure or endings.OK
        if interruption and self.code and interruption.status == "error":
            return interruption._replace(error_kind=endings.kind_after_headers(interruption.error_kind))
        if interruption:
            return endings.OK if interruption is endings.CANCELLED and reply.answered else interruption
        followed = self._feed and self._body and self._body.streamed
        return endings.CUT_SHORT if followed and reply.known and not reply.answered else endings.OK

    @guarded
    def _fields(self) -> dict[str, object]:
        asked, headers = self.request_body.document(), self._headers
        stream = asked.get("stream") is True
        if self._body and self.code < 400:
            stream = self._body.streamed
        stated = {name: headers.get(header) for name, header in _TGI_HEADERS.items()}
        stated["request_id"] = headers.get("x-request-id") or headers.get("request-id")
        fields: dict[str, object] = {"stream": stream}
        # The model that was asked for wins: a failure has no other, and must count with the successes.
        replied = self._reply.fields(str(self.measurement.provider or self.seen.get("provider")))
        model = asked.get("model") or model_in(str(self.seen.get("route")))
        for source in (replied, stated, {"model": model}, self.seen):
            for name, value in source.items():
                if value is not None and (name not in _SHAPES or _fits(name, value)):
                    fields[name] = value
        return fields | dict.fromkeys(self.withheld)


def header_texts(pairs: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """Return the headers that an exchange reads, named in lower case."""
    found = ((_HEADERS.get(name.lower()), value) for name, value in pairs)
    return {name: value.decode("latin-1") for name, value in found if name}


def _fits(name: str, value: object) -> bool:
    return isinstance(value, str) and bool(_SHAPES[name].fullmatch(value))
