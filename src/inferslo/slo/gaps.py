"""Silences that a service's usual traffic does not explain, found after the fact."""

import numpy as np

from inferslo.records import Floats, Ints, Mask
from inferslo.slo.windows import Span
from inferslo.units import DAY_MINUTES

_MIN_MINUTES = 10
_MIN_EXPECTED = 16
"""If this many requests are expected at random, none comes about once in ten million times."""
_HOUR, _WEEK = 60, 7 * DAY_MINUTES
_MIN_SCHEDULED_GAPS = 5
_UNSCHEDULED_FACTOR = 1.5
"""Among scheduled gaps, only one this many times the median counts."""
_MIN_CYCLES = 3


def gaps_in(span: Span, minute: Ints, requests: Ints, width: int, excused: Mask) -> list[Span]:
    """Each `minute[i]` starts `width` minutes with `requests[i]`. `excused` has a value for each minute."""
    counts = np.bincount(minute - span.start, requests, span.stop - span.start).astype(np.float64)
    heard = np.flatnonzero(counts)
    if not len(heard):
        return []
    starts, stops = np.append(0, heard + width), np.append(heard, len(counts))
    long = stops - starts >= _MIN_MINUTES
    starts, stops = starts[long], stops[long]
    expected = np.append(0, np.cumsum(_usual(counts, heard) * ~excused))
    unlikely = expected[stops] - expected[starts] >= _MIN_EXPECTED
    starts, stops = starts[unlikely], stops[unlikely]
    lengths = stops - starts
    # Scheduled work leaves silences that its rate does not predict, and they take most of the time.
    if len(lengths) >= _MIN_SCHEDULED_GAPS and lengths.sum() > len(counts) / 2:
        longer = lengths > _UNSCHEDULED_FACTOR * np.median(lengths)
        starts, stops = starts[longer], stops[longer]
    return [
        Span(span.start + a, span.start + b) for a, b in zip(starts.tolist(), stops.tolist(), strict=True)
    ]


def _usual(counts: Floats, heard: Ints) -> Floats:
    """Return the requests to expect in each minute, allowing for nights and weekends once they show."""
    known = counts[: heard[-1] + 1]
    usual = np.full(len(counts), known.sum() / len(known))
    for cycle, pooled in ((DAY_MINUTES, 1), (_WEEK, 6)):
        if (cycles := len(known) // cycle) >= _MIN_CYCLES:
            hours = np.sort(known[: cycles * cycle].reshape(cycles, -1, _HOUR).mean(axis=2), axis=0)
            # Without the extremes, which may be an outage, or a load test at night.
            extreme = max(cycles // 4, 1)
            by_hour = hours[extreme:-extreme].mean(axis=0)
            # There are few weeks to learn from, so their hours are pooled.
            by_hour = np.mean([np.roll(by_hour, -shift) for shift in range(pooled)], axis=0)
            # The hours beside it too, since a working day's edges move, not least with daylight saving.
            by_hour = np.min([np.roll(by_hour, shift) for shift in (-1, 0, pooled - 1, pooled)], axis=0)
            usual = np.minimum(usual, np.resize(np.repeat(by_hour, _HOUR), len(counts)))
    return usual
