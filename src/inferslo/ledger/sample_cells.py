"""Samples summed up by the minute, and packed small."""

import zlib
from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from inferslo.ledger.blobs import decompress
from inferslo.records import Labels, Sample
from inferslo.slo.windows import minute_of

Key = tuple[str, Labels]
"""A metric's name, and a series' labels."""

CELL = np.dtype(
    [("series", "<i4"), ("minute", "<i4"), ("count", "<i4"), ("sum", "<f4"), ("max", "<f4"), ("last", "<f4")]
)
Cells = NDArray[np.void]

_MAX_COUNTERS = 20_000


class Summary(Struct):
    """Some readings of one series. A counter's readings are its increases, so `sum` is how much it grew."""

    count: int
    sum: float
    max: float
    last: float

    @property
    def mean(self) -> float:
        return self.sum / self.count

    def add(self, later: "Summary") -> None:
        self.count += later.count
        self.sum += later.sum
        self.max = max(self.max, later.max)
        self.last = later.last


Minutes = dict[int, dict[Key, Summary]]


class Rollup:
    """Gathers samples, each series' in order of time, until they are taken."""

    def __init__(self) -> None:
        self.minutes: Minutes = {}
        self._totals: dict[Key, float] = {}

    def add(self, samples: Iterable[Sample], into: dict[Key, Summary] | None = None) -> None:
        """With `into`, sum them up there whatever their minute."""
        if len(self._totals) > _MAX_COUNTERS:
            self._totals = {}
        for sample in samples:
            key, value = (sample.name, sample.labels), sample.value
            if sample.name.endswith("_total"):
                before, self._totals[key] = self._totals.get(key, value), value
                value -= before if value >= before else 0  # A counter that fell has started again from 0.
            elif sample.name.endswith("_timestamp_seconds"):
                continue
            series = self.minutes.setdefault(minute_of(sample.ts), {}) if into is None else into
            reading = Summary(1, value, value, value)
            if (summary := series.setdefault(key, reading)) is not reading:
                summary.add(reading)

    def take(self) -> Minutes:
        taken, self.minutes = self.minutes, {}
        return taken


def merged(cells: Cells, width: int) -> Cells:
    """Return one cell for each series and stretch of `width` minutes, by series and then by time."""
    if not len(cells):
        return cells
    cells = cells[np.lexsort((cells["minute"], cells["series"]))]
    cells["minute"] -= cells["minute"] % width
    differs = (np.diff(cells["series"]) != 0) | (np.diff(cells["minute"]) != 0)
    firsts = np.flatnonzero(np.append(True, differs))
    result: Cells = cells[np.append(firsts[1:], len(cells)) - 1]
    result["count"] = np.add.reduceat(cells["count"], firsts)
    result["sum"] = np.add.reduceat(cells["sum"], firsts, dtype=np.float64)
    result["max"] = np.maximum.reduceat(cells["max"], firsts)
    return result


def pack(cells: Cells) -> bytes:
    # Byte by byte across the cells, since most of a series' bytes do not change from minute to minute.
    return zlib.compress(cells.view(np.uint8).reshape(-1, CELL.itemsize).T.tobytes())


def unpack(blob: bytes) -> Cells:
    planes = np.frombuffer(decompress(blob), np.uint8).reshape(CELL.itemsize, -1)
    return planes.T.copy().view(CELL).ravel()
