"""A large block is scanned by its layout and a small one is parsed. Both must give the same."""

from unittest.mock import patch

from fuzz import logs
from inferslo.collector.framing import scanner
from tests.support.server_logs import cri, docker

_READINGS = (
    {},
    {"decimal_mark": "comma", "timezone": "Europe/Berlin"},
    {"fields": {"latency_ms": "end - begin"}},
)
_ROWS = 30
"""Enough for the converters that take whole columns."""


def check(data):
    reading, log = _READINGS[sum(data[:1]) % len(_READINGS)], data[1:] + b"\n"
    first, _, rest = log.partition(b"\n")
    log = first + b"\n" + rest * (_ROWS // max(rest.count(b"\n"), 1) + 1)
    results = []
    for fewest in (1, 10**9):
        with patch.object(scanner, "_FEWEST_LINES", fewest):
            results.append(logs.read(log, **reading))
    logs.check_same(*results)
    assert results[0].notices == results[1].notices


def seeds():
    compact = logs.JSON.replace(", ", ",").replace(": ", ":")
    for text in (logs.JSON, compact, logs.LOGFMT):
        lines = text.splitlines(keepends=True)
        for log in (text, *(line * 3 for line in lines[:3])):
            yield from (bytes([choice]) + log.encode() for choice in range(len(_READINGS)))
    yield from (b"\0" + wrap(compact) for wrap in (cri, docker))
    yield from (b"\0" + text.encode() for text in logs.texts())
