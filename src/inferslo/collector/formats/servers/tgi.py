"""Text Generation Inference, as text or JSON."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.numbers import to_seconds
from inferslo.collector.columns.outcomes import outcome_of_phrase
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts, without_colour
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, Row, ServerFormat
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.framing.lines import Lines
from inferslo.records import Outcome

_ROUTES = {
    "generate": "/generate",
    "generate_stream": "/generate_stream",
    "chat_completions": "/v1/chat/completions",
    "completions": "/v1/completions",
}
_HEAD = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]++Z) ++(INFO|ERROR|WARN) ")
_SPAN = re.compile(rf"(?:\w++(?:\{{[^}}]*+\}})?:){{0,3}}?({'|'.join(_ROUTES)})[{{:]")
_TIMINGS = re.compile(
    r'total_time="([^"]++)" validation_time="[^"]*+" queue_time="([^"]++)" inference_time="([^"]++)"'
    r' time_per_token="([^"]++)"'
)
_TARGET = re.compile(r" (text_generation_[\w:]+?): (?:[\w./-]++:(?: ?\d++:)? (?<=\d: ))?")
_EXPONENTS = {"ms": "e-3", "ns": "e-9", **dict.fromkeys(("µs", "\u03bcs", "\ufffds"), "e-6")}
"""An editor may save the micro sign as the Greek letter, or in an encoding other than UTF-8."""
_NO_TIMINGS = ("",) * 4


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


class Tgi(ServerFormat):
    name = "tgi"
    notes = (
        f"TGI logs no TTFT, input tokens or model. For those, {FROM_THE_CLIENT}.",
        "Failures have no duration, and most cancels leave no line.",
    )
    columns = ("ts", "route", "status", "latency_s", "queue_wait_s", "inference", "per_token")
    origins = {  # noqa: RUF012
        "ts": "the line's time",
        "route": "the span's name",
        "status": "the message",
        "latency": "total_time",
        "queue_wait": "queue_time",
        "output_tokens": "inference_time ÷ time_per_token",
    }

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        if "text_generation_" not in line:
            return False
        if line.startswith("{"):
            return (event := _pick(line)) is not None and event.target.startswith("text_generation_")
        return bool(_HEAD.match(text := without_colour(line)) and _TARGET.search(text))

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        # Decoding a block of JSON to text first would cost as much as parsing it.
        each: Sequence[str | bytes] = lines.rows if lines.data[:1] == b"{" else plain_texts(lines)
        for index, line in enumerate(each):
            row = _from_line(line)
            if row:
                rows.append((index, *row))
            elif row is None:
                damaged.append(index)
        self.deliver(rows, lines, out, damaged)

    def refine(self, columns: dict[str, Sequence[Any]]) -> None:
        columns |= {key: _in_seconds(columns[key]) for key in self.columns[3:]}
        inference, per_token = (to_seconds(columns.pop(key), 1.0) for key in ("inference", "per_token"))
        known = (inference > 0) & (per_token > 0)
        tokens = np.divide(inference, per_token, out=np.full(len(known), np.nan), where=known)
        columns["output_tokens"] = np.round(tokens).tolist()


def _in_seconds(durations: Sequence[str]) -> Sequence[str]:
    """Spell each unit as an exponent, so that the whole column can be read as plain numbers."""
    text = "\n".join(durations)
    for unit, exponent in _EXPONENTS.items():
        text = text.replace(unit, exponent)
    numbers = text.replace("s", "").split("\n")
    return numbers if len(numbers) == len(durations) else durations


def _from_line(line: str | bytes) -> Row | None:
    """Return a request's values, no values for any other line, or None for a damaged one."""
    if isinstance(line, bytes):
        if line[:1] == b"{" and (done := _pick_success(line)) and done.span.total_time:
            return _success(done.timestamp, done.span)
        line = without_colour(line[:-1].decode(errors="replace"))
    return _from_json(line) if line[:1] == "{" else _from_text(line)


def _from_text(line: str) -> Row | None:
    head = _HEAD.match(line)
    if head is None or head[2] == "WARN":
        return ()
    span = _SPAN.match(line, head.end())
    route = _ROUTES[span[1]] if span else None
    # The parameters hold the caller's stop strings, so everything is looked for from the right.
    if head[2] == "ERROR":
        target = _TARGET.match(line, max(line.rfind(": text_generation_") + 1, head.end() - 1))
        if target is None:
            return ()
        sent = line.endswith("send_error:", 0, target.start())
        return _failure(head[1], route, sent, target[1], line[target.end() :])
    start = line.rfind('total_time="')
    if not line.rstrip().endswith(": Success"):
        return None if start > 0 and ": text_" not in line[start:] else ()
    timings = _TIMINGS.match(line, max(start, 0))
    return (head[1], route, "ok", *timings.groups()) if timings else None


def _from_json(line: str) -> Row | None:
    event = _pick(line)
    if event is None:
        return None if line.startswith('{"timestamp"') and not line.rstrip().endswith("}") else ()
    spans = [*event.spans, event.span] if event.span else event.spans
    route = next((_ROUTES[span.name] for span in spans if span.name in _ROUTES), None)
    if event.level == "ERROR":
        sent = bool(spans) and spans[-1].name == "send_error"
        return _failure(event.timestamp, route, sent, event.target, event.message)
    if event.message != "Success":
        return ()
    timed = next((span for span in reversed(spans) if span.total_time), None)
    return _success(event.timestamp, timed) if timed else None


def _success(time: Any, span: _Span) -> Row:
    timings = span.total_time, span.queue_time, span.inference_time, span.time_per_token
    return (time, _ROUTES.get(span.name), "ok", *timings)


def _failure(time: Any, route: str | None, sent: bool, target: str, message: str) -> Row:
    """One failed batch is logged by the shard, the client and the launcher, and then sent to each request."""
    if sent:
        status = "oom" if outcome_of_phrase(message) is Outcome.OOM else "error"
    elif "client" in target or message.startswith("Request failed during generation"):
        return ()
    elif message.startswith(("no permits available", "Model is overloaded")):
        status = "overloaded"
    elif message.startswith("Incomplete generation"):
        status = "error"
    elif message.startswith("Failed to send event"):
        status = "cancelled"
    elif route is None:
        # The messages above are always of one request. Outside a request's span, no other is.
        return ()
    elif message.startswith("Entry response channel error"):
        # On this route the line above has told of the same cancel.
        if route == _ROUTES["completions"]:
            return ()
        status = "cancelled"
    else:
        # The router logs what is wrong with a request bare, and the backends have no other reason to.
        status = "invalid" if target.startswith("text_generation_router::") else "error"
    return (time, route, status, *_NO_TIMINGS)
