"""Formats whose lines mostly share one layout, which is learned from a few and then scanned for in all.

Scanning makes no Python object for a value. A line that does not fit is parsed, with the same result.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from inferslo.collector.contract import Decoded
from inferslo.collector.formats.base import Format
from inferslo.collector.framing.cells import Part, pick, splice
from inferslo.collector.framing.lines import Lines
from inferslo.collector.framing.scanner import Scanner, worth_scanning
from inferslo.collector.screening.sample import RecordOf
from inferslo.records import Mask

_SAMPLES = 64
_BLOCKS_BETWEEN_LESSONS = 16
_MAX_PARSED_BYTES = 5 * 2**18
"""Parsing can take thirty times the room of the text, so a block that was sized for scanning is cut."""


class Parsed(Struct, frozen=True):
    columns: Mapping[str, Sequence[Any]]
    failed: Collection[int]
    """The indexes of the lines that hold no record, and so have no row."""
    record_of: RecordOf


class Layout(Protocol):
    @property
    def room(self) -> int:
        """How many bytes it keeps of each line."""

    def scan(self, scanner: Scanner) -> dict[str, list[Part]]:
        """Walk to the end of the lines, and return the values under each key that may hold a field."""


_Scan = tuple[Lines, dict[str, list[Part]], Mask]


def _scan(layout: Layout | None, lines: Lines) -> _Scan | None:
    # Many short lines would each take the room of a long one.
    if layout is None or not worth_scanning(lines) or layout.room * len(lines) > 4 * len(lines.located.block):
        return None
    scanner = Scanner(lines)
    return lines, layout.scan(scanner), scanner.finish()


class ScannedFormat(Format):
    _scanned: _Scan | None = None
    _layout: Layout | None = None
    _doubted = True
    _next_lesson = 0

    @abstractmethod
    def parse(self, lines: Lines, out: Decoded) -> Parsed:
        """Read any lines, and reject those that hold no record."""

    @abstractmethod
    def learn(self, samples: Lines) -> Layout | None:
        """Return a layout that most of these lines fit, and tell the builder of its unused keys."""

    @abstractmethod
    def record_in(self, line: str) -> Mapping[str, Any]:
        """Parse one line that fits the layout."""

    @property
    def is_frugal(self) -> bool:
        return self._layout is not None and not self._doubted

    def fitting(self, lines: Lines) -> Mask:
        """Return the lines that are laid out like those before them, and so are in no other format."""
        self._scanned = _scan(self._layout, lines)
        return self._scanned[2] if self._scanned else np.zeros(len(lines), dtype=np.bool_)

    def read(self, lines: Lines, out: Decoded) -> None:
        scanned, self._scanned = self._scanned, None
        layout = self._layout_for(lines) if worth_scanning(lines) else None
        if not (scanned := scanned if scanned and scanned[0] is lines else _scan(layout, lines)):
            self._doubted = True
            return self._parse_all(lines, out)
        _, found, fits = scanned
        share = int(np.count_nonzero(fits)) / len(lines)
        # A line that does not fit is read twice, so with many of them parsing alone is quicker.
        self._layout, self._doubted = layout if share > 0.75 else None, share < 0.95
        _, starts, ends = lines.located
        if share < 1 and (ends - starts)[~fits].sum() > _MAX_PARSED_BYTES:
            return self._parse_all(lines, out)
        return self._add(lines, found, fits, out)

    def _parse_all(self, lines: Lines, out: Decoded) -> None:
        if len(lines) > 1 and len(lines.data) > _MAX_PARSED_BYTES:
            for half in (range(len(lines) // 2), range(len(lines) // 2, len(lines))):
                self._parse_all(lines.take(half), out)
            return
        parsed = self.parse(lines, out)
        self.builder.add(parsed.columns, lines.places.without(parsed.failed), out, parsed.record_of)

    def _layout_for(self, lines: Lines) -> Layout | None:
        self._next_lesson -= 1
        if self._doubted and self._next_lesson < 0:
            # Steps of the golden ratio fall in with no rhythm that the lines may have.
            rows = np.sort((np.arange(_SAMPLES) * 0.618034 % 1 * len(lines)).astype(np.int64))
            self._layout, self._next_lesson = self.learn(lines.take(rows.tolist())), _BLOCKS_BETWEEN_LESSONS
        return self._layout

    def _add(self, lines: Lines, found: dict[str, list[Part]], fits: Mask, out: Decoded) -> None:
        kept, strays = np.arange(len(lines)), np.flatnonzero(~fits)
        parsed = None
        if len(strays):
            parsed = self.parse(lines.take(strays.tolist()), out)
            failed = list(parsed.failed)
            kept, strays = np.delete(kept, strays[failed]), np.delete(strays, failed)
            row_of = np.empty(len(lines), dtype=np.int64)
            row_of[kept] = np.arange(len(kept))
            for parts in found.values():
                for index, (rows, values) in enumerate(parts):
                    fitting = np.flatnonzero(fits[rows])
                    parts[index] = row_of[rows[fitting]], pick(values, fitting)
            for key, values in parsed.columns.items():
                found.setdefault(key, []).append((row_of[strays], values))

        def record_of(row: int) -> Mapping[str, Any]:
            if parsed and not fits[kept[row]]:
                return parsed.record_of(int(strays.searchsorted(kept[row])))
            block, starts, ends = lines.located
            return self.record_in(block[starts[kept[row]] : ends[kept[row]]].decode(errors="replace"))

        columns = {key: splice(parts, len(kept)) for key, parts in found.items()}
        self.builder.add(columns, lines.places.take(kept), out, record_of)
