"""One finished request of SGLang's, as JSON or as Python prints it.

Each reader returns the request's values, no values for any other line, or None for a damaged one.
"""

import re
from typing import Any

import msgspec

from inferslo.collector.columns.dates import leading_time
from inferslo.collector.formats.servers.common import Row
from inferslo.collector.formats.servers.objects import Picker
from inferslo.instrument.outcomes import classify

_SCALAR = re.compile(r"""'(\w++)': (?:<[\w.]++: )?(\d[\d.e+-]*+|'[^']*+'|"[^"]*+")""")


class Meta(msgspec.Struct, gc=False):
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
    meta_info: Meta | None = None


class _Asked(msgspec.Struct, gc=False):
    stream: Any = None


class _Record(Meta, gc=False):
    """A log line has `meta_info` under `out`, and an exported line has its keys at the top."""

    event: Any = None
    timestamp: Any = None
    obj: _Asked | str | None = None
    out: _Reply | list[_Reply] | None = None


pick_record = Picker(_Record).pick
_decode_meta = msgspec.json.Decoder(Meta).decode


def from_json(line: str, start: int) -> Row | None:
    record = pick_record(line[start:])
    if record is None:
        return None
    if record.event is None:
        return () if record.finish_reason is record.e2e_latency is None else row_of(record, None, None)
    if record.event != "request.finished":
        return ()
    reply = record.out[0] if isinstance(record.out, list) and record.out else record.out
    if not isinstance(reply, _Reply) or reply.meta_info is None:
        return None
    stream = record.obj.stream if isinstance(record.obj, _Asked) else None
    return row_of(reply.meta_info, record.timestamp or leading_time(line[:start]), stream)


def from_text(line: str) -> Row | None:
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
        meta = Meta(*map(values.get, Meta.__struct_fields__))
        meta.finish_reason = values
    return row_of(meta, meta.request_finished_ts or leading_time(line), None)


def row_of(meta: Meta, time: Any, stream: Any) -> Row:
    if type(meta.id) is str and meta.id.startswith("HEALTH_CHECK"):
        return ()
    _, reason, finished, *measures = msgspec.structs.astuple(meta)[: len(Meta.__struct_fields__)]
    return (_status(reason), meta.id, finished or time, stream, *measures)


def _status(reason: Any) -> Any:
    details = reason if type(reason) is dict else {}
    if "abort" not in (reason, details.get("type")):
        # `stop` and `length` are known as good statuses, and any other is reported.
        return details.get("type") or "ok"
    code = details.get("status_code")
    # Timeouts and a full queue are all 503, and running out of memory is 500.
    outcome = classify("error", str(details.get("message"))).outcome
    return outcome if outcome != "error" and not str(code).startswith("4") else code or "cancelled"
