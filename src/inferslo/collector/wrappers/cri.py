"""The files that containerd and CRI-O write under /var/log/pods."""

import re

from inferslo.collector.framing.lines import Lines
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
        parts = _WHOLE.split(b"\n" + lines.data)
        if len(parts) != 2 * len(lines) + 1:
            return None
        return Lines(b"\n".join(parts[2::2]), lines.numbers, as_texts(parts[1::2]))

    def piece(self, row: bytes) -> Piece | None:
        found = _PIECE.match(row)
        return found and (found[1].decode(), found[2].decode(), row[found.end() : -1], found[3] == b"F")
