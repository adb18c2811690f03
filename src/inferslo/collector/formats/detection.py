"""Telling formats from lines, one line at a time, so that blocks may be cut anywhere."""

from collections.abc import Callable, Iterable
from functools import cache

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import SAMPLES, naming, reject
from inferslo.collector.formats import servers
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.csv_grammar import column_names
from inferslo.collector.formats.generic import GENERIC
from inferslo.collector.formats.json_lines import JsonLines
from inferslo.collector.formats.logfmt import Logfmt
from inferslo.collector.framing.lines import Lines
from inferslo.config.base import suggest
from inferslo.config.sources import Reading
from inferslo.errors import UsageError

_OTHER_NAMES = {"jsonl": "json", "ndjson": "json", "tsv": "csv"}
_PATIENCE = 20
"""How many unknown lines may be a title or a banner before they count as rejected."""
_BANNER_PATIENCE = 10_000
_UNKNOWN = (
    "the line is in no known format; write JSON, logfmt or CSV with a header, or set `format:` or "
    "`pattern:` on the source, and map unusual names with --field, as in --field latency_ms=NAME"
)


@cache
def known_formats() -> dict[str, type[Format]]:
    return {kind.name: kind for kind in servers.FORMATS + GENERIC}


def named_format(reading: Reading) -> type[Format] | None:
    """Return the format that the source asks for, or None to detect it."""
    name = (reading.format or "auto").strip().lower()
    if name == "auto" and reading.pattern is None:
        return None
    name = "regex" if name == "auto" else _OTHER_NAMES.get(name, name)
    formats = known_formats()
    if name not in formats:
        raise UsageError(f"{name} is not a log format; {suggest(name, formats)}")
    if name == "regex" and reading.pattern is None:
        raise UsageError("the regex format needs a `pattern:` whose named groups are the fields")
    if name != "regex" and reading.pattern is not None:
        raise UsageError(f"`pattern:` has no use in the {name} format; remove it or `format:`")
    return formats[name]


def first_proof(
    lines: Lines, kinds: Iterable[type[Format]], proves: Callable[[type[Format], str], bool]
) -> tuple[int, type[Format]] | None:
    """Return the first line that proves one of these formats, and the first format that it proves."""
    found = None
    for kind in kinds:
        end = found[0] if found else len(lines)
        if not end:
            break
        markers = kind.markers
        if lines.objects.all():  # Searching for every server's words would take as long as parsing.
            if kind.text_only:
                continue
            markers = [marker for marker in markers if marker.startswith(b'"')] or markers
        marked = np.flatnonzero(lines.holding(markers)[:end]).tolist() if markers else range(end)
        found = next(((index, kind) for index in marked if proves(kind, lines.text(index))), found)
    return found


def is_banner(line: str) -> bool:
    return any(kind.is_banner(line) for kind in servers.FORMATS)


class Doubts(msgspec.Struct):
    """The lines before any format is known. They may yet turn out to be a title or a banner."""

    count: int = 0
    first_lines: list[int] = []
    patience: int = _PATIENCE

    def read(self, lines: Lines, builder: Builder, out: Decoded) -> None:
        # These are no requests, but their own format says best why not.
        objects: list[int] = []
        pairs: list[int] = []
        for index, line in enumerate(lines.texts):
            if not line.strip():
                continue
            if self.patience < _BANNER_PATIENCE and is_banner(line):
                self.patience = _BANNER_PATIENCE
            if self.patience == _BANNER_PATIENCE:
                self._add(lines.numbers[index], builder, out)
            elif JsonLines.resembles(line) or line.endswith("}"):
                objects.append(index)
            elif Logfmt.resembles(line):
                pairs.append(index)
            else:
                if lines.numbers[index] == 1:
                    builder.note_keys(column_names(line))
                self._add(lines.numbers[index], builder, out)
        for generic, indexes in ((JsonLines, objects), (Logfmt, pairs)):
            if indexes:
                generic(builder).read(lines.take(indexes), out)

    def excuse(self, out: Decoded) -> None:
        """A format has been found, so what came before it was a banner."""
        out.ignored += self.count
        self.count, self.first_lines = 0, []

    def reject(self, builder: Builder, out: Decoded) -> None:
        if self.count:
            for line in self.first_lines:
                reject(out, line, "unknown_format", _UNKNOWN + naming(builder.unused_keys, "unused"))
            out.rejected["unknown_format"] += self.count - len(self.first_lines)
        self.count, self.first_lines = 0, []

    def _add(self, line: int, builder: Builder, out: Decoded) -> None:
        self.count += 1
        if len(self.first_lines) < SAMPLES:
            self.first_lines.append(line)
        if self.count > self.patience:
            self.reject(builder, out)
            self.patience = 0
