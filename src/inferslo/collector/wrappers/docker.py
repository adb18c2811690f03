"""The files of Docker's json-file driver."""

from typing import Literal

import msgspec

from inferslo.collector.framing.lines import Lines
from inferslo.collector.wrappers.base import Piece, Wrapper


class _Entry(msgspec.Struct, gc=False):
    log: str
    stream: Literal["stdout", "stderr"]
    time: str


_decode = msgspec.json.Decoder(_Entry).decode


class Docker(Wrapper):
    name = "docker"
    splits = True

    def detect(self, row: bytes) -> bool:
        return b'"log"' in row and self.piece(row) is not None

    def whole(self, lines: Lines) -> Lines | None:
        try:
            entries = list(map(_decode, lines.rows))
        except (ValueError, RecursionError):
            return None
        logs = [entry.log for entry in entries if entry.log[-1:] == "\n"]
        data = "".join(logs).encode()
        if not len(logs) == data.count(b"\n") == len(entries):
            return None
        return Lines(_tidy(data), lines.numbers, [entry.time for entry in entries])

    def piece(self, row: bytes) -> Piece | None:
        try:
            entry = _decode(row.decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
        content = _tidy(entry.log.removesuffix("\n").encode()).replace(b"\n", b" ")
        return entry.time, entry.stream, content, entry.log.endswith("\n")


def _tidy(data: bytes) -> bytes:
    """A container with a terminal ends its lines with a carriage return too."""
    return data.replace(b"\r", b"")
