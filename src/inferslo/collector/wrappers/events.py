"""The events in which CloudWatch, Loki and Fluent Bit quote a line."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

Entry = tuple[bytes, Any]
"""A line, and its time if the export has one."""

_EVENT_KEY = re.compile(rb'"(?:@?message|line|log)"\s*+:\s*+"')


class _Event(Struct):
    """CloudWatch's, as its API and Logs Insights give it; logcli's and Grafana's; or Fluent Bit's."""

    message: str | None = None
    stream_name: Raw = msgspec.field(name="logStreamName", default=Raw())
    ingested: Raw = msgspec.field(name="ingestionTime", default=Raw())
    insights_message: Raw = msgspec.field(name="@message", default=Raw())
    insights_time: str | None = msgspec.field(name="@timestamp", default=None)
    line: str | None = None
    labels: Raw = Raw()
    fields: Raw = Raw()
    log: str | None = None
    kubernetes: Raw = Raw()
    timestamp: int | str | None = None


class _Stream(Struct):
    values: list[list[Raw]]


class _Streams(Struct):
    result: list[_Stream]


class _Loki(Struct):
    data: _Streams


class _Cell(Struct, gc=False):
    field: str
    value: str


class _Insights(Struct):
    results: list[list[_Cell]]


def quoted_line(row: bytes, *, quoted: bool = False) -> Entry | None:
    """An application's own line may have a `message` too, so an event also needs its store's keys."""
    if b'"@message"' not in row and not _EVENT_KEY.search(row):
        return None
    try:
        event = msgspec.json.decode(row, type=_Event)
        if inner := bytes(event.insights_message):
            text, time = (
                msgspec.json.decode(inner) if inner[:1] == b'"' else inner.decode(),
                event.insights_time,
            )
            return text.encode(), in_utc(time)
    except (ValueError, RecursionError):
        return None
    if event.message is not None and (quoted or event.stream_name or event.ingested):
        text = event.message
    elif event.line is not None and event.timestamp and (event.labels or event.fields):
        text = event.line
    elif event.log is not None and event.kubernetes:
        text = event.log
    else:
        return None
    # Fluent Bit's record comes inside CloudWatch's or Loki's.
    inner_text, inner_time = quoted_line(text.encode()) or (text.encode(), None)
    return inner_text, inner_time or (event.timestamp and str(event.timestamp))


def loki_lines(row: bytes) -> list[Entry]:
    """A reply has one stream after another, each with its newest line first."""
    streams = msgspec.json.decode(row, type=_Loki).data.result
    pairs = [
        [msgspec.json.decode(part, type=str) for part in value[:2]] for one in streams for value in one.values
    ]
    entries = ((text.encode(), time) for time, text in sorted(pairs, key=lambda pair: int(pair[0])))
    return [((quoted_line(text) or (text,))[0], time) for text, time in entries]


def insights_lines(row: bytes) -> list[Entry]:
    results = (
        {cell.field: cell.value for cell in cells}
        for cells in msgspec.json.decode(row, type=_Insights).results
    )
    return [
        (
            one["@message"].encode() if "@message" in one else msgspec.json.encode(one),
            in_utc(one.get("@timestamp")),
        )
        for one in sorted(results, key=lambda one: one.get("@timestamp", ""))
    ]


def in_utc(time: str | None) -> str | None:
    """Logs Insights writes UTC without saying so."""
    return f"{time}Z" if time and time[10:11] == " " and time[-1].isdigit() else time
