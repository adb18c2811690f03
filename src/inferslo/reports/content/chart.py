"""A line chart, and axes with round ticks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import count, takewhile
from typing import NamedTuple

from inferslo.units import DAY, HOUR, MINUTE

_MAX_TICKS = 5
"""So many labels fit across a phone."""

_TIME_STEPS = (
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 4, 7, 14)),
)
_MONTH = 30 * DAY


class Mark(NamedTuple):
    label: str
    at: float


class Line(NamedTuple):
    name: str
    points: Sequence[tuple[float, float | None]]
    """In order of x. None breaks the line."""
    bad: bool = False


@dataclass(frozen=True, slots=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[Mark]
    spell: Callable[[float], str]
    log: bool = False
    title: str = ""

    def place(self, value: float) -> float:
        """Return how far along a value lies, from 0 to 1."""
        value = min(max(value, self.low), self.high)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    description: str
    """What it shows, for those who cannot see it."""
    x: Axis
    y: Axis
    lines: Sequence[Line]
    limits: Sequence[Mark] = ()
    """Levels of y."""
    marks: Sequence[Mark] = ()
    """Places on x."""
    incidents: Sequence[tuple[float, float]] = ()
    """Spans of x to shade."""


def number_axis(
    values: Iterable[float], spell: Callable[[float], str], *, log: bool = False, title: str = ""
) -> Axis:
    """Return an axis that holds these values, and zero unless it is logarithmic."""
    finite = [value for value in values if math.isfinite(value)]
    positive = [value for value in finite if value > 0]
    if log and positive:
        first = math.floor(math.log10(min(positive)))
        last = max(math.ceil(math.log10(max(positive))), first + 1)
        powers = range(first, last + 1, math.ceil((last - first + 1) / _MAX_TICKS))
        ticks = [Mark(spell(10.0**power), 10.0**power) for power in powers]
        return Axis(10.0**first, 10.0**last, ticks, spell, True, title)
    low, high = min([0.0, *finite]), max([0.0, *finite])
    high = 1 if low == high else high
    size = 10.0 ** math.floor(math.log10((high - low) / _MAX_TICKS))
    for step in (size * factor for factor in (1, 2, 2.5, 5, 10, 20)):
        first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
        if last - first <= _MAX_TICKS:
            break
    ticks = [Mark(spell(n * step), n * step) for n in range(first, last + 1)]
    return Axis(first * step, last * step, ticks, spell, False, title)


def time_axis(start: float, end: float, zone: tzinfo) -> Axis:
    """Return an axis of epoch seconds, with ticks on the zone's round minutes, midnights or months."""
    end = max(end, start + MINUTE)

    def spell(timestamp: float) -> str:
        moment = datetime.fromtimestamp(timestamp, zone)
        return f"{moment.day} {moment:%b %H:%M}"

    ticks = takewhile(
        lambda tick: tick.at <= end, _time_ticks(datetime.fromtimestamp(start, zone), end - start)
    )
    # An hour that daylight saving skips lands on the next one.
    return Axis(start, end, list({tick.at: tick for tick in ticks if tick.at >= start}.values()), spell)


def _time_ticks(start: datetime, seconds: float) -> Iterator[Mark]:
    midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
    step = next((step for step in _TIME_STEPS if seconds / step < _MAX_TICKS), None)
    for number in count():
        if step is None:
            months = start.month - 1 + number * math.ceil(seconds / _MONTH / (_MAX_TICKS - 0.5))
            moment = midnight.replace(start.year + months // 12, months % 12 + 1, 1)
            label = f"1 {moment:%b}" if seconds < 12 * _MONTH else f"{moment:%b ’%y}"
        else:
            moment = midnight + timedelta(seconds=number * step)
            label = f"{moment:%H:%M}" if moment.hour or moment.minute else f"{moment.day} {moment:%b}"
        yield Mark(label, moment.timestamp())
