"""The files that containerd and CRI-O write under /var/log/pods."""

import re

import numpy as np

from inferslo.collector.framing.cells import Texts
from inferslo.collector.framing.lines import Inset, Lines
from inferslo.collector.framing.scanner import Scanner, worth_scanning
from inferslo.collector.wrappers.base import Piece, Wrapper, as_texts

_TIME = rb"(\d{4}-[\d:.TZ+-]{15,30}+)"
_PIECE = re.compile(rb"%s (stdout|stderr) ([PF])(?::\S*+)?(?: |$)" % _TIME)
_WHOLE = re.compile(rb"\n%s std(?:out|err) F " % _TIME)


class Cri(Wrapper):
    name = "cri"
    splits = True

    def detect(self, row: bytes) -> bool:
        return _PIECE.match(row) is not None

    def whole(self, lines: Lines) -> Lines | None:
        if worth_scanning(lines):
            return _scan(lines)
        parts = _WHOLE.split(b"\n" + lines.data)
        if len(parts) != 2 * len(lines) + 1:
            return None
        return Lines(b"\n".join(parts[2::2]), lines.numbers, as_texts(parts[1::2]))

    def piece(self, row: bytes) -> Piece | None:
        found = _PIECE.match(row)
        return found and (found[1].decode(), found[2].decode(), row[found.end() : -1], found[3] == b"F")


def _scan(lines: Lines) -> Lines | None:
    """Do what _WHOLE does."""
    scanner = Scanner(lines)
    timed, times = scanner.read(b"", b" ", 5, scanner.fits)
    whole = scanner.skip(b" stdout F ", timed)
    if not whole.all():
        whole |= scanner.skip(b" stderr F ", timed & ~whole)
    if not (whole.all() and _are_times(times)):
        return None
    return Inset(lines.located._replace(starts=scanner.at), lines.numbers, times)


def _are_times(texts: Texts) -> bool:
    cells = texts.characters()
    allowed = cells - np.uint8(ord("0")) < 10
    for sign in b":.TZ+-\0":
        allowed[5:] |= cells[5:] == sign
    allowed[4] = cells[4] == ord("-")
    return bool(allowed.all() and texts.lengths.min() >= 20 and texts.lengths.max() <= 35)
