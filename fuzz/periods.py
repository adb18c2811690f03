"""Durations, sizes, and what --period, --from, --to and --at take, one a line."""

from contextlib import suppress

from inferslo.errors import UsageError
from inferslo.reports.time_arguments import TimeArguments
from inferslo.reports.time_range import TimeRange
from inferslo.slo.periods import MAX_STEPS, step_edges, step_minutes
from inferslo.units import format_duration, format_window, parse_duration, parse_size
from tests.support.traffic import NOON

_ZONES = ("UTC", "Europe/Berlin", "Pacific/Apia", "Australia/Lord_Howe", "America/Sao_Paulo")


def check(data):
    zone = _ZONES[sum(data[:1]) % len(_ZONES)]
    words = data[1:].decode(errors="surrogateescape").split("\n")[:4]
    with suppress(ValueError):
        assert parse_size(words[0]) >= 0
    with suppress(ValueError):
        seconds = parse_duration(words[0])
        assert seconds >= 0 and format_duration(seconds) and format_window(seconds)
    try:
        frame = TimeRange.asked(TimeArguments(*(word or None for word in words)), (), NOON, zone)
    except UsageError:
        return
    if period := frame.period:
        assert period.span.start < period.span.stop and frame.previous.span.stop == period.span.start
        edges = step_edges(period.span, step_minutes(period.span), zone)
        assert (edges[0], edges[-1]) == period.span and len(edges) <= MAX_STEPS + 3


def seeds():
    texts = (
        *("2026-11", "2026-Q4", "2026-W48", "2011-12-30", "1972", "last-month", "7d", "1h30m", "16MiB"),
        *("\n2026-02-01\n2026-02-10T12:00+01:00", "yesterday\n\n\n2026-02-10 12:00", "\n1772366400"),
    )
    yield from (bytes([choice]) + text.encode() for choice, text in enumerate(texts))
