"""Encodings, framing, wrappers, detection and every format. Three leading bytes choose how a log is read."""

import json
import random
import re
from dataclasses import dataclass, field
from itertools import pairwise
from unittest.mock import patch

from fuzz.promises import check_decoded
from inferslo.collector.columns.builder import Builder
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.detection import known_formats
from inferslo.collector.framing.encoding import to_utf8
from inferslo.config.limits import Limits
from inferslo.config.sources import Reading
from tests.support import decoding
from tests.support.server_logs import SAMPLES, cri, docker, prefixed

_READINGS = (
    {},
    {"timezone": "Europe/Berlin", "date_order": "day_first", "decimal_mark": "comma"},
    {"fields": {"latency_ms": "end - begin", "status": "a.b"}, "statuses": {"meh": "timeout"}},
    {"pattern": r"^(?P<ts>\S+) (?P<route>\S+) (?P<status>\S+) (?P<latency_ms>\S+)"},
    *({"format": name} for name in known_formats() if name != "regex"),
)
_LIMITS = ({}, {"line_size": 1024, "json_depth": 3, "label_length": 8})
_SEVERAL_LINES_A_REQUEST = ("csv", "llama-server", "tgi", "sglang", "torchserve")
_VISIBLE = re.compile(rb"[!-~]")

RECORDS = [
    {"ts": "2026-03-01T12:00:00.250Z", "route": "/chat", "model": "m", "status": "ok", "latency_ms": 812.5}
    | {"ttft_ms": 90, "input_tokens": 120, "output_tokens": 30, "cost_usd": 0.002, "stream": True},
    {"ts": 1772366401, "route": "/chat", "status": 500, "error": "CUDA out of memory", "request_id": "r1"},
    {"time": "01/03/2026 12:00", "duration": "1.5s", "usage": {"prompt_tokens": 5}, "begin": 1, "end": 9},
    {"level": "info", "msg": "started"},
]
JSON = "".join(json.dumps(record) + "\n" for record in RECORDS)
LOGFMT = "".join(" ".join(f"{k}={json.dumps(v)}" for k, v in one.items()) + "\n" for one in RECORDS)
CSV = "ts,route,status,latency_ms,cost_usd\n"
CSV += '2026-03-01 12:00:00,/a,ok,12.5,$0.1\n1772366401,"/b\nc",503,"1,200",\n'


def check(data):
    choices, log = data[:3].ljust(3, b"\0"), data[3:]
    reading, limits = _READINGS[choices[0] % len(_READINGS)], _LIMITS[choices[1] % len(_LIMITS)]
    whole = read(log, limits=limits, **reading)
    _check_accounts(log, whole)
    if (saved := to_utf8(log)) != log:
        _check_accounts(saved, read(saved, limits=limits, **reading))
    rng = random.Random(choices[2])
    cuts = [rng.randrange(len(log) + 1) for _ in range(rng.choice((1, 3, 8)))]
    restart = rng.random() < 0.5
    check_same(whole, read(log, cuts=cuts, restart=restart, limits=limits, **reading))


@dataclass
class _Result(decoding.Result):
    parts: list = field(default_factory=list)

    def add(self, decoded):
        self.parts.append(decoded)
        super().add(decoded)


def read(log, **options):
    with patch.object(decoding, "Result", _Result):
        result = decoding.decode(log, **options)
    for decoded in result.parts:
        check_decoded(decoded, (options.get("limits") or {}).get("label_length", 200))
    return result


def check_same(one, other):
    # Within a block, requests come format by format.
    assert sorted(map(repr, one.requests)) == sorted(map(repr, other.requests))
    assert (one.rejected, one.ignored) == (other.rejected, other.ignored)


def _check_accounts(log, result):
    """Every line that is not blank is a request, rejected or ignored, and only one of these."""
    detected = result.detected
    if detected.document:
        return
    lines, counted = log.splitlines(), len(result.requests) + result.rejected.total() + result.ignored
    builder = Builder(Reading(), Limits())
    tables = any(Delimited.detect(line.decode(errors="replace"), builder) for line in lines)
    if not tables and {detected.format, *detected.other_formats}.isdisjoint(_SEVERAL_LINES_A_REQUEST):
        assert counted <= len(lines)
        if not detected.wrapper and b"\x1b" not in log:
            assert counted >= sum(bool(_VISIBLE.search(line)) for line in lines)


def texts():
    mixed = [sample.text.splitlines(keepends=True)[-6:] for sample in SAMPLES.values()]
    yield from ("".join(map(str.__add__, one, other)) + JSON for one, other in pairwise(mixed))
    yield from (JSON, LOGFMT, CSV, CSV.replace(",", ";"), json.dumps(RECORDS, indent=1), json.dumps(RECORDS))
    for sample in SAMPLES.values():
        lines = sample.text.splitlines(keepends=True)
        yield from ("".join(part)[:4000] for part in (lines[:12], lines[-30:]))


def seeds():
    yield from (b"\0\0\0" + text.encode() for text in texts())
    yield from (b"\0\1\1" + wrap(text, 100) for wrap in (cri, docker) for text in (JSON, CSV))
    for prefix in ("app-1  | ", "2026-03-01T12:00:00.000000000Z ", "Mar 01 12:00:00 host app[1]: "):
        yield b"\0\0\2" + prefixed(prefix, JSON)
    yield from (b"\1\0\3" + JSON.encode(name) for name in ("utf-16", "utf-16-be", "utf-32", "utf-8-sig"))
    yield b"\2\0\4" + JSON.replace("\n", "\r\n").encode()
    yield b"\3\0\5" + b"2026-03-01T12:00:00Z /chat 200 12\nstarted\n"
