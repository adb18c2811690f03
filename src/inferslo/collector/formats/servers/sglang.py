"""SGLang's request log, as JSON or text, and the files that it exports request metrics to."""

import re
from typing import Any
from zlib import crc32

import msgspec

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.dates import leading_time
from inferslo.collector.columns.outcomes import outcome_of_phrase
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts
from inferslo.collector.formats.servers.common import Row, ServerFormat
from inferslo.collector.formats.servers.objects import Picker
from inferslo.collector.framing.lines import Lines

_FLAGS = "--log-requests --log-requests-format json --log-requests-level 0 --enable-metrics"
_OWN = re.compile(
    r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[^\]]{0,40}\] (?:server_args=ServerArgs\(|(?:Prefill|Decode) batch[.,]"
    r"|(?:Receive|Finish): obj=\w+ReqInput\(|The server is fired up|ReqTimeStats\(|KV cache pool is full"
    r"|Request is disconnected from the client side)"
)
_BANNER = re.compile(r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[^\]]{0,40}\] INFO:  ")
_EVENT = re.compile(r'"event": ?"request\.(finished|received)"')
# After no quote, so that a prompt cannot say it.
_GONE = re.compile(
    r"[^\"']{0,120}?Request is disconnected from the client side [^=]{0,60}rid='([^']{1,200})'"
)
_SCALAR = re.compile(r"""'(\w++)': (?:<[\w.]++: )?(\d[\d.e+-]*+|'[^']*+'|"[^"]*+")""")
_REMEMBERED = 256


class _Meta(msgspec.Struct, gc=False):
    id: Any = None
    finish_reason: Any = None
    request_finished_ts: Any = None
    e2e_latency: Any = None
    first_token_latency: Any = None
    queue_time: Any = None
    prompt_tokens: Any = None
    cached_tokens: Any = None
    completion_tokens: Any = None


class _Reply(msgspec.Struct, gc=False):
    meta_info: _Meta | None = None


class _Asked(msgspec.Struct, gc=False):
    stream: Any = None


class _Record(_Meta, gc=False):
    """A log line has `meta_info` under `out`, and an exported line has its keys at the top."""

    event: Any = None
    timestamp: Any = None
    obj: _Asked | str | None = None
    out: _Reply | list[_Reply] | None = None


_pick = Picker(_Record).pick
_decode_meta = msgspec.json.Decoder(_Meta).decode


class Sglang(ServerFormat):
    name = "sglang"
    notes = (
        f"SGLang logs requests only with {_FLAGS}. Without the last, TTFT and queue wait are unknown.",
        "It has no route or model. Name the model under `labels:` on the source.",
        "Leave SGLANG_LOG_REQUEST_EXCEEDED_MS unset: it keeps only slow requests.",
    )
    columns = (
        *("status", "request_id", "ts", "stream", "latency_s", "ttft_s", "queue_wait_s"),
        *("input_tokens", "cached_input_tokens", "output_tokens"),
    )
    origins = {  # noqa: RUF012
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
        self._cancelled: list[int] = list(state or ())
        """Checksums of the latest cancelled ids, since one cancel may be logged several times."""

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        if _OWN.match(line) or (_EVENT.search(line) and '"rid"' in line and '"obj"' in line):
            return True
        if '"e2e_latency"' in line and (record := _pick(line)):
            return type(record.finish_reason) is dict or '"request_parameters"' in line
        return False

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _BANNER.match(line) is not None

    def state(self) -> Any:
        return self._cancelled

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        damaged = []
        for index, text in enumerate(plain_texts(lines)):
            start = text.find("] ", 0, 70) + 2 if text[:1] == "[" else 0
            if text.startswith('{"', start):
                found = _from_json(text, start)
            elif text.startswith("Finish: obj=", start):
                found = _from_text(text)
            elif "disconnected from the client" in text:
                gone = _GONE.match(text)
                found = _row(_Meta(gone[1], {"type": "abort"}), leading_time(text), None) if gone else ()
            else:
                found = ()
                if text.startswith("server_args=", start) and " log_requests=False" in text:
                    self.warn(out, f"SGLang was started without its request log; add {_FLAGS}")
            if found is None:
                damaged.append(index)
            elif found and not (found[0] == "cancelled" and self._is_repeat(found[1])):
                rows.append((index, *found))
        self.deliver(rows, lines, out, damaged)

    def _is_repeat(self, request: Any) -> bool:
        checksum = crc32(str(request).encode(errors="replace"))
        if request and checksum in self._cancelled:
            return True
        self._cancelled = [*self._cancelled[-_REMEMBERED:], checksum]
        return False


def _from_json(line: str, start: int) -> Row | None:
    """Return a request's values, no values for any other line, or None for a damaged one."""
    event = _EVENT.search(line, start, start + 120)
    if event and event[1] == "received":
        return ()
    record = _pick(line[start:])
    if record is None:
        return None
    if record.event is None:
        return () if record.finish_reason is record.e2e_latency is None else _row(record, None, None)
    if record.event != "request.finished":
        return ()
    reply = record.out[0] if isinstance(record.out, list) and record.out else record.out
    if not isinstance(reply, _Reply) or reply.meta_info is None:
        return None
    stream = record.obj.stream if isinstance(record.obj, _Asked) else None
    return _row(reply.meta_info, record.timestamp or leading_time(line[:start]), stream)


def _from_text(line: str) -> Row | None:
    # The prompt and the reply come first, and may hold anything.
    start = line.rfind("'meta_info': {")
    if start < 0 or not line.rstrip().endswith("}"):
        return None
    text = line[start + len("'meta_info': ") :]
    try:
        # Python's spelling of plain values is nearly JSON, which is read several times as fast.
        meta = _decode_meta(text[:-1].replace("'", '"').replace("None", "null").replace("False", "false"))
    except (ValueError, RecursionError):
        values = {key: value.strip("'") for key, value in reversed(_SCALAR.findall(text))}
        meta = _Meta(*map(values.get, _Meta.__struct_fields__))
        meta.finish_reason = values
    return _row(meta, meta.request_finished_ts or leading_time(line), None)


def _row(meta: _Meta, time: Any, stream: Any) -> Row:
    if type(meta.id) is str and meta.id.startswith("HEALTH_CHECK"):
        return ()
    _, reason, finished, *measures = msgspec.structs.astuple(meta)[: len(_Meta.__struct_fields__)]
    return (_status(reason), meta.id, finished or time, stream, *measures)


def _status(reason: Any) -> Any:
    details = reason if type(reason) is dict else {}
    if "abort" not in (reason, details.get("type")):
        # `stop` and `length` are known as good statuses, and any other is reported.
        return details.get("type") or "ok"
    code = details.get("status_code")
    # Timeouts and a full queue are all 503, and running out of memory is 500.
    phrase = None if str(code).startswith("4") else outcome_of_phrase(str(details.get("message")))
    return phrase.word if phrase else code or "cancelled"
