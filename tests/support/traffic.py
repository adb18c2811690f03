"""Request lines for tests."""

import json

from inferslo.units import rfc3339

NOON = 1_772_366_400.0
"""2026-03-01T12:00:00Z, a Sunday."""


def line(ts=None, **fields):
    """Return one request line with its newline. A field given as None is left out."""
    request = {"ts": ts and rfc3339(ts), "route": "/chat", "model": "m", "latency_ms": 500, "status": "ok"}
    return json.dumps({key: value for key, value in (request | fields).items() if value is not None}) + "\n"


def lines(count, start, seconds=0.0, **fields):
    """Return `count` lines spread evenly over `seconds` from `start`."""
    return "".join(line(start + seconds * index / count, **fields) for index in range(count))
