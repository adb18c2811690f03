"""SGLang's request log, as JSON or text, and the files that it exports request metrics to."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.dates import leading_time
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.base import PREFIX
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, Row, ServerFormat
from inferslo.collector.formats.servers.sglang_records import Meta, from_json, from_text, pick_record, row_of
from inferslo.collector.formats.servers.sglang_requests import OpenRequests, key_of
from inferslo.collector.framing.lines import Lines
from inferslo.config.sources import Source
from inferslo.records import BlindSpot, Mask

_FLAGS = "--log-requests --log-requests-format json --log-requests-level 0 --enable-metrics"
_HEAD = re.compile(rf"{PREFIX}\[(\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d)[^\]]{{0,40}}\] ")
_OWN = re.compile(
    rf"{_HEAD.pattern}(?:server_args=(?:ServerArgs\(|\{{')|(?:Prefill|Decode) batch[.,]"
    r"|(?:Receive|Finish): obj=\w+ReqInput\(|The server is fired up|ReqTimeStats\(|KV cache pool is full"
    r"|Request is disconnected from the client side)"
)
_ACCESS = re.compile(rf"{_HEAD.pattern}INFO:  ")
_EVENT = re.compile(r'"event": ?"request\.(finished|received)"')
# The id of a call with several prompts or completions is a list, and they finish under other ids.
_JSON_ID, _TEXT_ID = re.compile(r'"rid": ?(?:"([^"]{1,200})")?'), re.compile(r"[ (]rid=(?:'([^']{1,200})')?")
# After no quote, so that a prompt cannot say it.
_GONE = re.compile(
    r"[^\"']{0,320}?Request is disconnected from the client side [^=]{0,60}rid='([^']{1,200})'"
)
_UNLOGGED = re.compile(r" log_requests=False|'log_requests': False")
_UNFINISHED = "unfinished"
"""The status of a request that has no last line. It is a timeout unless `statuses:` says otherwise."""
_RUNNING = (
    "these requests had not finished when SGLang's log ended, and are not counted; if the server crashed "
    "there, they failed"
)


class Sglang(ServerFormat):
    name = "sglang"
    markers = (
        *(b'"request.', b'"e2e_latency"', b"ReqInput(", b"server_args=", b" batch", b"is fired up"),
        *(b"ReqTimeStats(", b"KV cache pool", b"disconnected from the client"),
    )
    blind_spots = (
        BlindSpot(
            "some_failures",
            "SGLang's request log does not say why a request never finished, so a stream that its caller "
            "stopped and a prompt that was too long count as timeouts, and a lost batch is not seen",
            f"{FROM_THE_CLIENT}, or set `statuses: {{unfinished: cancelled}}` to leave them unjudged",
        ),
    )
    notes = (
        f"SGLang logs requests only with {_FLAGS}. Without the last, TTFT and queue wait are unknown.",
        "It has no route or model. Name the model under `labels:` on the source.",
        "Leave SGLANG_LOG_REQUEST_EXCEEDED_MS unset: with it, quick requests look as if they never finished.",
    )
    columns = (
        *("status", "request_id", "ts", "stream", "latency_s", "ttft_s", "queue_wait_s"),
        *("input_tokens", "cached_input_tokens", "output_tokens"),
    )
    origins = {
        "status": "finish_reason",
        "request_id": "id",
        "ts": "request_finished_ts, or the line's time",
        "stream": "obj.stream",
        "latency": "e2e_latency",
        "ttft": "first_token_latency",
        "queue_wait": "queue_time",
        "input_tokens": "prompt_tokens",
        "cached_input_tokens": "cached_tokens",
        "output_tokens": "completion_tokens",
    }
    local_times = keyed = True

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        if isinstance(state, list):  # The checksums of cancelled ids, as the first release stored them.
            state = {"counted": dict.fromkeys(map(str, state), True)}
        self._open = msgspec.convert(state or {}, OpenRequests, str_keys=True)

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        if _OWN.match(line) or (_EVENT.search(line) and '"rid"' in line and '"obj"' in line):
            return True
        if '"e2e_latency"' in line and (record := pick_record(line)):
            return type(record.finish_reason) is dict or '"request_parameters"' in line
        return False

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _ACCESS.match(line) is not None

    def claim(self, lines: Lines) -> Mask:
        claimed = lines.holding([b'"request.finished"', b'"request.received"', b'"request_parameters"'])
        rows = np.flatnonzero(~claimed & lines.holding([*self.markers, b"] INFO:  "]))
        claimed[rows] = [
            bool(_ACCESS.match(line) or _GONE.match(line) or self.detect(line, self.builder))
            for line in plain_texts(lines.some(rows))
        ]
        return claimed

    def state(self) -> Any:
        return msgspec.to_builtins(self._open)

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        for index, text in enumerate(plain_texts(lines)):
            head = None if text[:1] == "{" else _HEAD.match(text)
            if time := head[1] if head else leading_time(text[:60]):
                self._open.clock = _as_if_utc(time) or self._open.clock
            found = self._follow(text, head.end() if head else 0, out)
            if found is None:
                damaged.append(index)
            elif found:
                rows.append((index, *self._dated(found)))
            if self._open.received:
                restarted = bool(head) and text.startswith("server_args=", head.end() if head else 0)
                before = inf if restarted else self._open.clock - self._open.patience
                rows += [
                    (index, *row) for row in self._lost(before, self._open.clock, time, crashed=restarted)
                ]
        self.deliver(rows, lines, out, damaged)

    @property
    def pending(self) -> bool:
        return bool(self._open.received)

    def tick(self, now: float, out: Decoded) -> None:
        if self.pending:
            clock = self._open.clock_at(now)
            self.deliver_late(list(self._lost(clock - self._open.patience, clock, now)), out)

    def flush(self, out: Decoded) -> None:
        """A request that has waited for longer than any other took will not finish. A push is only a part."""
        if isinstance(self.builder.reading, Source) and self.pending:
            if self._open.longest:
                clock, longest = self._open.clock, max(self._open.longest, 1)  # Its times are whole seconds.
                last = datetime.fromtimestamp(clock, UTC).isoformat()[:19]
                self.deliver_late(list(self._lost(clock - longest, clock, last)), out)
            self.warn(out, _RUNNING, len(self._open.received))

    def _follow(self, text: str, start: int, out: Decoded) -> Row | None:
        """Return a request's values, no values for any other line, or None for a damaged one."""
        found: Row | None = ()
        if text.startswith("Receive: obj=", start):
            self._receive(_TEXT_ID.search(text, start))
        elif text.startswith("Finish: obj=", start):
            found = from_text(text)
        elif text.startswith("server_args=", start):
            self.warn(
                out, f"SGLang was started without its request log; add {_FLAGS}", bool(_UNLOGGED.search(text))
            )
        elif text.startswith('{"', start) or '"e2e_latency"' in text:
            event = _EVENT.search(text, start, start + 120)
            if event and event[1] == "received":
                self._receive(_JSON_ID.search(text, start))
            else:
                found = from_json(text, start)
        elif "disconnected from the client" in text and (gone := _GONE.match(text)):
            came = self._open.received.get(key_of(gone[1]))
            waited = None if came is None else self._open.clock - came
            found = row_of(Meta(gone[1], {"type": "abort"}, e2e_latency=waited), leading_time(text), None)
        if not found or not found[1]:
            return found
        status, request, ended, _, took, *_ = found
        self._open.learn(None if status == "cancelled" else took, ended)
        return found if self._open.finish(key_of(request), cancelled=status == "cancelled") else ()

    def _receive(self, request: re.Match[str] | None) -> None:
        if request and request[1] and self._open.clock and not request[1].startswith("HEALTH_CHECK"):
            self._open.receive(key_of(request[1]))

    def _dated(self, row: Row) -> Row:
        """An abort has only the line's local time, which the finished requests show how to correct."""
        if type(row[2]) is str and self._open.to_utc is not None:
            return (*row[:2], self._open.clock + self._open.to_utc, *row[3:])
        return row

    def _lost(self, before: float, clock: float, time: Any, *, crashed: bool = False) -> Iterator[Row]:
        """Give up on what came before a time. `time` stands in for the log's clock if its zone is unknown."""
        remapped = _UNFINISHED in self.builder.reading.statuses
        status = "error" if crashed else _UNFINISHED if remapped else "timeout"
        for came in self._open.give_up(before):
            if self._open.to_utc is not None:
                time = self._open.to_utc + min(came + self._open.patience, clock)
            yield (status, None, time, *[None] * (len(self.columns) - 3))


@lru_cache(maxsize=16)
def _as_if_utc(time: str) -> float | None:
    try:
        return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
