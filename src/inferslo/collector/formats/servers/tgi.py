"""Text Generation Inference, as text or JSON."""

import re
from itertools import compress, count
from typing import Any, Literal

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.numbers import to_seconds
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, NO_TTFT, Columns, Row
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.formats.servers.text import TextFormat
from inferslo.collector.formats.servers.text_columns import in_seconds, map_distinct
from inferslo.collector.framing.cells import Scalars
from inferslo.collector.framing.lines import Lines
from inferslo.instrument.outcomes import classify
from inferslo.records import BlindSpot

_ROUTES = {
    "generate": "/generate",
    "generate_stream": "/generate_stream",
    "chat_completions": "/v1/chat/completions",
    "completions": "/v1/completions",
}
TIME = r"(?P<ts>\d{4}-\d\d-\d\dT[\d:.]++Z) ++"
_TARGET = re.compile(r" (text_generation_[\w:]+?): (?:[\w./-]++:(?: ?\d++:)? (?<=\d: ))?")
_OF_ONE_REQUEST = {
    "no permits available": "overloaded",
    "Model is overloaded": "overloaded",
    "Incomplete generation": "error",
    "Failed to send event": "cancelled",
}
"""These messages count even outside a request's span."""
_NO_TIMINGS = ("",) * 4
UNLOGGED_CANCELS = BlindSpot(
    "some_failures", "most calls whose caller gave up leave no line", FROM_THE_CLIENT
)


class _Span(msgspec.Struct, gc=False):
    name: str = ""
    total_time: str = ""
    queue_time: str = ""
    inference_time: str = ""
    time_per_token: str = ""


class _Event(msgspec.Struct, gc=False):
    timestamp: Any = None
    level: str = ""
    message: str = ""
    target: str = ""
    span: _Span | None = None
    spans: list[_Span] = []


class _Success(msgspec.Struct, gc=False):
    """The usual line, without the list that repeats its span."""

    timestamp: Any
    level: Literal["INFO"]
    message: Literal["Success"]
    span: _Span


_pick, _pick_success = Picker(_Event).pick, Picker(_Success).pick


class Tgi(TextFormat):
    name = "tgi"
    markers = (b"text_generation_", b'"text_generation_', b" validation_time=")
    keyed = True
    # The parameters hold the caller's stop strings, so everything is looked for from the right.
    pattern = (
        rf"{TIME}(?:INFO|ERROR(?=(?P<failure> .*text_generation_.*+))) "
        rf"(?:(?:\w++(?:\{{[^}}\n]*+\}})?:){{0,3}}?(?P<route>{'|'.join(_ROUTES)})[{{:]|)"
        r'(?(failure)|.*total_time="(?P<latency_s>[^"]++)" validation_time="[^"]*+" '
        r'queue_time="(?P<queue_wait_s>[^"]++)" inference_time="(?P<inference>[^"]++)" '
        r'time_per_token="(?P<per_token>[^"]++)".*: Success *+$)'
    )
    signs = rf"{TIME}(?:INFO|ERROR|WARN)(?!.*: Success *+$).* text_generation_[\w:]+: "
    damaged = rf'{TIME}INFO (?:.*total_time="|(?=.*text_generation_).*: Success *+$)'
    columns = ("ts", "route", "status", "latency_s", "queue_wait_s", "inference", "per_token")
    origins = {"ts": "the line's time", "route": "the span's name", "status": "the message"}
    origins |= {"latency": "total_time", "queue_wait": "queue_time"}
    origins |= {"output_tokens": "inference_time ÷ time_per_token"}
    blind_spots = (
        UNLOGGED_CANCELS,
        NO_TTFT,
        BlindSpot("tokens", "TGI logs no input tokens", FROM_THE_CLIENT),
    )

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        if '"target"' in line and (event := _pick(line)):
            return event.target.startswith("text_generation_")
        return super().detect(line, builder)

    def read_others(self, lines: Lines, out: Decoded) -> None:
        objects = lines.objects if lines.objects.all() else lines.objects | lines.holding([b'{"timestamp"'])
        super().read_others(lines.some(np.flatnonzero(~objects)), out)
        events = list(map(_from_json, (lines := lines.some(np.flatnonzero(objects))).rows))
        rows = [(index, *event) for index, event in enumerate(events) if event]
        self.deliver(rows, lines, out, [index for index, event in enumerate(events) if event is None])

    def refine(self, columns: Columns) -> None:
        if "status" not in columns:
            routes = map_distinct(_ROUTES.get, columns.get("route") or [None] * len(columns["ts"]))
            failures = list(columns.pop("failure", ()))
            statuses: list[str | None] = ["ok"] * len(routes)
            for row in compress(count(), failures):
                statuses[row] = _text_status(failures[row], routes[row])
            columns |= {"route": routes, "status": statuses}
        columns |= {key: in_seconds(columns[key]) for key in self.columns[3:] if key in columns}
        if "inference" in columns:
            inference, per_token = (to_seconds(columns.pop(key), 1.0) for key in ("inference", "per_token"))
            known = (inference > 0) & (per_token > 0)
            tokens = np.divide(inference, per_token, out=np.full(len(known), np.nan), where=known)
            columns["output_tokens"] = Scalars(np.round(tokens))


def _text_status(failure: str, route: str | None) -> str | None:
    target = _TARGET.match(failure, failure.rfind(": text_generation_") + 1)
    if target is None:
        return None
    sent = failure.endswith("send_error:", 0, target.start())
    return _failure(route, sent, target[1], failure[target.end() :])


def _from_json(line: bytes) -> Row | None:
    """Return a request's values, no values for any other line, or None for a damaged one."""
    if (done := _pick_success(line)) and done.span.total_time:
        return _success(done.timestamp, done.span)
    event = _pick(line)
    if event is None:
        return None if b'{"timestamp"' in line and not line.rstrip().endswith(b"}") else ()
    spans = [*event.spans, event.span] if event.span else event.spans
    route = next((_ROUTES[span.name] for span in spans if span.name in _ROUTES), None)
    if event.level == "ERROR":
        sent = bool(spans) and spans[-1].name == "send_error"
        status = _failure(route, sent, event.target, event.message)
        return (event.timestamp, route, status, *_NO_TIMINGS) if status else ()
    if event.message != "Success":
        return ()
    timed = next((span for span in reversed(spans) if span.total_time), None)
    return _success(event.timestamp, timed) if timed else None


def _success(time: Any, span: _Span) -> Row:
    timings = span.total_time, span.queue_time, span.inference_time, span.time_per_token
    return (time, _ROUTES.get(span.name), "ok", *timings)


def _failure(route: str | None, sent: bool, target: str, message: str) -> str | None:
    """One failed batch is logged by the shard, the client and the launcher, and then sent to each request."""
    if sent:
        return classify("error", message).outcome
    if "client" in target or message.startswith("Request failed during generation"):
        return None
    for start, status in _OF_ONE_REQUEST.items():
        if message.startswith(start):
            return status
    if route is None:
        return None
    if message.startswith("Entry response channel error"):
        # On this route `Failed to send event` has told of the same cancel.
        return None if route == _ROUTES["completions"] else "cancelled"
    # The router logs what is wrong with a request bare, and the backends have no other reason to.
    return "invalid" if target.startswith("text_generation_router::") else "error"
