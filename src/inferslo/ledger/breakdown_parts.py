"""Packing breakdowns, and reading any number of them in bounded memory."""

import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from inferslo.ledger.blobs import decompress
from inferslo.slo.breakdown import Breakdown, Cells
from inferslo.slo.windows import Span

_MERGE_AT_CELLS = 30_000


def pack(breakdown: Breakdown, *, compressed: bool) -> bytes:
    # Steps between keys are mostly 1, and most of each number's bytes are 0. Putting like bytes
    # side by side compresses far better, and sooner.
    count = len(breakdown.keys)
    cells = np.empty(2 * count, "<i8")
    cells[:count] = breakdown.keys
    cells[1:count] -= breakdown.keys[:-1]
    cells[count:].view("<f8")[:] = breakdown.values
    if not compressed:
        return cells.tobytes()
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return deflater.compress(cells.view(np.uint8).reshape(-1, 8).T.tobytes()) + deflater.flush()


def unpack(cells: bytes, *, compressed: bool) -> Breakdown:
    if compressed:
        cells = np.frombuffer(decompress(cells), np.uint8).reshape(8, -1).T.tobytes()
    count = len(cells) // 16
    steps, values = np.frombuffer(cells, "<i8", count), np.frombuffer(cells, "<f8", offset=8 * count)
    return Breakdown(steps.cumsum(), values)


def total(parts: Iterable[Breakdown]) -> Breakdown:
    waiting: list[Breakdown] = []
    cells = 0
    for part in parts:
        waiting.append(part)
        cells += len(part.keys)
        # A merge costs by the size of the total too, so a large one waits for more.
        if cells > _MERGE_AT_CELLS + len(waiting[0].keys) // 4:
            waiting, cells = [Breakdown.total(waiting)], 0
    return Breakdown.total(waiting)


class Timed:
    """The charted measures of a span, read from the ledger as a chart moves through it."""

    def __init__(self, span: Span, rows: Sequence[Span], load: Callable[[int], Breakdown]) -> None:
        """`load(i)` returns the breakdown that covers `rows[i]`."""
        self._span, self._rows, self._load = span, rows, load
        self._held: dict[int, Breakdown] = {}

    def timed(self, span: Span) -> Breakdown:
        """Return the sketches of these minutes. Asking in order of time reads each row once."""
        span = Span(max(span.start, self._span.start), min(span.stop, self._span.stop))
        touched = [at for at, row in enumerate(self._rows) if row.start < span.stop and span.start < row.stop]
        self._held = {at: self._held.get(at) or self._part(at) for at in touched}
        return Breakdown.total([part.timed(span) for part in self._held.values()])

    def overall(self) -> Cells:
        return total(self._part(at).moved_to(0) for at in range(len(self._rows))).overall()

    def _part(self, at: int) -> Breakdown:
        part = self._load(at).timed(self._span)
        return Breakdown(part.keys.copy(), part.values.copy())  # A view would hold on to the whole row.
