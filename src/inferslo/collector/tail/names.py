"""What a file's name says about the log that it may have been rotated from."""

import re
from collections.abc import Container
from functools import lru_cache

from msgspec import Struct

_STAMP = r"[\d._:T-]*Z?"
_COMPRESSED = re.compile(r"(.+)\.(?:gz|zstd?)")
_SUFFIX = re.compile(rf"(?<=.)[._-](?=\d{_STAMP}$)")
_DATED = re.compile(rf"(.+?)[._-]\d{{4}}-?\d\d-?\d\d{_STAMP}(\.[A-Za-z]\w*)")
_NUMBERED = re.compile(r"(.+)[._-]\d+(\.[A-Za-z]\w*)")
_EXTENDED = re.compile(r"(.+?)(?:~|\.[A-Za-z]+)")
_UNFINISHED = re.compile(r"(.+?)[._-](?:tmp|temp|part|partial|filepart|inprogress)(?:[._-]\w+|\d+)?", re.I)
"""What a compressor or a copier calls its output until that is whole, such as kubelet's 0.log.STAMP.tmp."""


class Lineage(Struct, frozen=True):
    rotated_from: tuple[str, ...]
    """Names that rotation turns into this one: app.log.1, app.log.gz and app-20260301.log give app.log."""
    resembles: tuple[str, ...]
    """Those, and names that this may or may not come from: app-2.log may be another worker's log."""
    suffixed_from: str | None
    """The name without its rotation suffix, if it has one that no live log would: `.1` or `.gz`."""
    copied_from: tuple[str, ...]
    """`rotated_from`, and the same for the name that an unfinished file is about to get."""

    def home(self, known: Container[str]) -> str | None:
        """Return the log that this was rotated from, given the names known to be in use."""
        return next((name for name in reversed(self.rotated_from) if name in known), self.suffixed_from)


@lru_cache(maxsize=16384)
def lineage(name: str) -> Lineage:
    sure, unfinished = [], _UNFINISHED.fullmatch(name)
    if match := _COMPRESSED.fullmatch(name):
        sure.append(name := match[1])
    sure += reversed([name[: match.start()] for match in _SUFFIX.finditer(name)])
    suffixed_from = sure[-1] if sure else None
    name = suffixed_from or name
    if match := _DATED.fullmatch(name):
        sure.append(match[1] + match[2])
    matches = _NUMBERED.fullmatch(name), _EXTENDED.fullmatch(name)
    unsure = ["".join(match.groups()) for match in matches if match]
    finished = (unfinished[1], *lineage(unfinished[1]).rotated_from) if unfinished else ()
    return Lineage(tuple(sure), (*sure, *unsure, *finished), suffixed_from, (*sure, *finished))


def is_scratch(name: str) -> bool:
    """Whether editors and scripts use this name for the old or new version of a file that they rewrite."""
    return name.endswith(("~", ".bak", ".orig", ".tmp", ".new"))
