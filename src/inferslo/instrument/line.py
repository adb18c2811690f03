"""Formats the request line. A value of the wrong kind is left out, and the rest is still written."""

import json
import math
import re
import sys
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from inferslo.instrument.labels import NAMES
from inferslo.instrument.routes import is_housekeeping, split_request

_LONGEST_LABEL = 200
TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def format_label(value: Any) -> str | None:
    if type(value) is not str:
        if isinstance(value, dict | list | bytes):
            return None
        value = str(getattr(value, "value", value))  # An enum's value says more than its name.
    return value[:_LONGEST_LABEL] or None


def _amount(value: Any) -> float | None:
    number = float(value)
    return number if math.isfinite(number) and number >= 0 else None


def _count(value: Any) -> int | None:
    return None if (number := _amount(value)) is None else int(number)


def _milliseconds(value: Any) -> float | None:
    return _amount(round(float(value), 3))


def _traceparent(value: Any) -> str | None:
    return value if TRACEPARENT.fullmatch(value) else None


_FIELDS: dict[str, Callable[[Any], object]] = {
    "request_id": format_label,
    "call_id": format_label,
    "attempts": _count,
    "will_retry": bool,
    **dict.fromkeys(NAMES, format_label),
    "stream": bool,
    **dict.fromkeys(("input_tokens", "cached_input_tokens", "output_tokens"), _count),
    **dict.fromkeys(("cache_write_tokens", "cache_write_1h_tokens"), _count),
    **dict.fromkeys(("queue_wait_ms", "ttft_ms", "latency_ms", "stall_ms"), _milliseconds),
    "cost_usd": _amount,
    "cold_start": bool,
    "degraded": bool,
    "traceparent": _traceparent,
    "status": format_label,
    "error": format_label,
    "error_kind": format_label,
}
_encode = json.JSONEncoder(separators=(",", ":")).encode


def format_line(ended_unix: float, values: Mapping[str, object]) -> bytes:
    moment = datetime.fromtimestamp(ended_unix, UTC).isoformat(timespec="milliseconds")
    line: dict[str, object] = {"ts": moment.replace("+00:00", "Z")}
    for name, clean in _FIELDS.items():
        try:
            if (value := values.get(name)) is not None and (value := clean(value)) is not None:
                line[name] = value
        except Exception:
            continue
    # The application chose to measure this call, although its route reads like a health check's.
    if is_housekeeping(*split_request(str(line.get("route", "")))):
        line["is_request"] = True
    return _encode(line).encode() + b"\n"


def current_traceparent() -> str | None:
    """Return the active OpenTelemetry span's context, if the application has loaded OpenTelemetry."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    span = trace.get_current_span().get_span_context()
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}" if span.is_valid else None
