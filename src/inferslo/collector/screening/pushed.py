"""Looks at pushes as one stream, since a single body may be too short to show its kinds of line."""

import copy
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inferslo.collector.columns.names import names_for
from inferslo.collector.screening.doubts import about_lines
from inferslo.collector.screening.sample import RecordOf, Sample
from inferslo.config.sources import Reading
from inferslo.records import BlindSpot, Ints

_MAX_KEYS = 200


class PushedLines:
    """Shared by the decoders of all pushes, in any thread."""

    def __init__(self, reading: Reading) -> None:
        self._sample = Sample(names_for(tuple(reading.fields.items()), tuple(reading.where)))
        self._used: defaultdict[str, list[str]] = defaultdict(list)
        self._doubts: tuple[BlindSpot, ...] | None = ()
        self._lock = threading.Lock()
        self._read_only = False
        self.lines = 0

    def read_only(self) -> "PushedLines":
        """Return a view for decoding lines a second time, which would otherwise look like repeated ids."""
        view = copy.copy(self)
        view._read_only = True
        return view

    def add(
        self, rows: Ints, shapes: NDArray[np.uint8], ids: Sequence[Any] | None, record_of: RecordOf
    ) -> None:
        if self._read_only:
            return
        with self._lock:
            lines = range(self.lines, self.lines + int(rows[-1]) + 1)
            self.lines = lines.stop
            if self._sample.add(rows, shapes, lines, ids, record_of):
                self._doubts = None

    def doubts(self, used: Mapping[str, Sequence[str]], min_lines: int) -> tuple[BlindSpot, ...]:
        """`used` has the keys of each field in the push that asks."""
        with self._lock:
            for field, keys in used.items():
                self._used[field] = list(dict.fromkeys([*self._used[field], *keys]))[:_MAX_KEYS]
            if self._doubts is None:
                self._doubts = tuple(about_lines(self._sample, self._used, min_lines))
            return self._doubts
