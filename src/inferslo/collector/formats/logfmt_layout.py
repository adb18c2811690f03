"""The layout of logfmt lines that one program writes: the same keys in the same order, some left out.

A line fits only if it is printable ASCII with no escape, and has one space between its pairs.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from inferslo.collector.framing.cells import Part, part_of
from inferslo.collector.framing.scanner import Scanner


class Pair(Struct, frozen=True):
    key: str
    needed: bool
    room: int
    quoted: bool
    """Whether its value has been seen in quotes."""


class LogfmtLayout:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs = pairs
        self.room = sum(8 * pair.room for pair in pairs)

    def scan(self, scanner: Scanner) -> dict[str, list[Part]]:
        found: dict[str, list[Part]] = {}
        scanner.refuse(b"\\")
        scanner.refuse_unprintable()
        for index, pair in enumerate(self._pairs):
            key, left, parts = (b" " if index else b"") + f"{pair.key}=".encode(), scanner.fits.copy(), []
            if pair.quoted:
                taken, texts = scanner.read(key + b'"', b'"', pair.room, left, past=1)
                parts.append(part_of(texts, taken))
                left &= ~taken
            taken, texts = scanner.read(key, b" \n", pair.room, left)
            parts.append(part_of(texts, taken))
            scanner.fits &= ~(taken & (texts.words[0].astype(np.uint8) == ord('"')))
            if not index:
                scanner.fits &= taken | ~left
            if pair.needed:
                found[pair.key] = parts
        return found
