"""What the commands that print logs put before each line. They have joined split lines already."""

import re

from inferslo.collector.framing.lines import Lines
from inferslo.collector.wrappers.base import Piece, Wrapper

# Nine digits tell these from an application's own times.
_NANO = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(?:Z|[+-]\d\d:\d\d)"
_COLOUR = rb"(?:\x1b\[[\d;]*+m)?"
# The month is in the language of whoever ran journalctl.
_SYSLOG = (
    rb"(?:(\d{4}-\d\d-\d\dT[\d:.]++(?:Z|[+-]\d\d:?\d\d))"
    rb'|[^\s"{]{1,16}+ {1,3}\d\d? \d\d:\d\d:\d\d(?:\.\d++)?) \S++ [\w.@-]++\[\d++\]:(?: |$)'
)

PREAMBLE = re.compile(
    rb"\s*+$|Attaching to |\[\+\] |WARN\[|-- (?:Logs|InputLog|Boot) "
    rb"|\s*+(?:\xe2\x9c\x94 )?(?:Container|Network|Volume) \S++ ++[A-Z]"
)
"""What those commands say of their own before the first line."""


class Prefix(Wrapper):
    def __init__(self, name: str, prefix: bytes, proof: bytes | None = None) -> None:
        """The prefix's one group is its time, if it has one."""
        self.name = name
        self._prefix, self._proof = re.compile(prefix), re.compile(proof or prefix)
        self._each = re.compile(b"\n" + prefix, re.M)

    def detect(self, row: bytes) -> bool:
        return self._proof.match(row) is not None

    def whole(self, lines: Lines) -> Lines | None:
        parts = self._each.split(b"\n" + lines.data)
        if len(parts) != 2 * len(lines) + 1:
            return None
        times = [time and time.decode() for time in parts[1::2]]
        return Lines(b"\n".join(parts[2::2]), lines.numbers, times if any(times) else None)

    def piece(self, row: bytes) -> Piece | None:
        found = self._prefix.match(row)
        return found and (found[1].decode() if found[1] else None, "", row[found.end() : -1], True)


COMPOSE = Prefix(
    "compose",
    rb"%s[\w.-]++ ++\|(?:\x1b\[0m | %s|%s$)(?:(%s)(?: |$))?" % (_COLOUR, _COLOUR, _COLOUR, _NANO),
    # A table's first column is no service: that has a replica's number, or no more bars after it.
    rb"%s(?:[a-zA-Z][\w.-]*[-_]\d++ ++\||[a-z][\w.-]*+  ++\|(?:[^|]*+$|.{0,40}\[GIN\]))" % _COLOUR,
)
TIMESTAMPS = Prefix("timestamps", rb"(%s)(?: |$)" % _NANO)
JOURNAL = Prefix("journal", _SYSLOG)
