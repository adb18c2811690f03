"""Telling a stream's format from its lines, one at a time, so that blocks may be cut anywhere."""

from typing import Any

import msgspec

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import SAMPLES, naming, reject
from inferslo.collector.formats import servers
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.csv_grammar import column_names
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.json_lines import JsonLines
from inferslo.collector.formats.logfmt import Logfmt
from inferslo.collector.framing.lines import Lines
from inferslo.config.base import suggest
from inferslo.config.sources import Reading
from inferslo.errors import UsageError

_GENERIC: tuple[type[Format], ...] = (JsonLines, Logfmt, Delimited)
_OTHER_NAMES = {"jsonl": "json", "ndjson": "json", "tsv": "csv"}
_PATIENCE = 20
"""How many unknown lines may be a title or a banner before they count as rejected."""
_BANNER_PATIENCE = 10_000
_UNKNOWN = (
    "the line is in no known format; write JSON, logfmt or CSV with a header, or set `format:` or "
    "`pattern:` on the source, and map unusual names with --field, as in --field latency_ms=NAME"
)


def known_formats() -> dict[str, type[Format]]:
    return {kind.name: kind for kind in servers.FORMATS + _GENERIC}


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


class Doubts(msgspec.Struct):
    """The unknown lines that may yet turn out to be a title or a banner."""

    count: int = 0
    first_lines: list[int] = []
    patience: int = _PATIENCE


class Detector:
    def __init__(self, builder: Builder, state: Any = None) -> None:
        self._builder = builder
        self.doubts = msgspec.convert(state or {}, Doubts)

    def search(self, lines: Lines, out: Decoded, *, document: bool) -> tuple[type[Format], Lines] | None:
        """Return the format and the lines from the one that proved it, having counted those before."""
        # A piece of a damaged JSON document may look like a header.
        formats = [kind for kind in known_formats().values() if not (document and kind is Delimited)]
        found = None
        # These are no requests, but their own format says best why not.
        objects: list[int] = []
        pairs: list[int] = []
        for index, line in enumerate(lines.texts):
            if not line.strip():
                continue
            if kind := next((kind for kind in formats if kind.detect(line, self._builder)), None):
                found = kind, lines.take(range(index, len(lines))) if index else lines
                self.settle(out, ignore=kind.chatty)
                break
            if self.doubts.patience < _BANNER_PATIENCE and any(kind.is_banner(line) for kind in formats):
                self.doubts.patience = _BANNER_PATIENCE
            if self.doubts.patience == _BANNER_PATIENCE:
                self._doubt(lines.numbers[index], out)
            elif JsonLines.resembles(line):
                objects.append(index)
            elif Logfmt.resembles(line):
                pairs.append(index)
            else:
                if lines.numbers[index] == 1:
                    self._builder.note_keys(column_names(line))
                self._doubt(lines.numbers[index], out)
        for generic, indexes in ((JsonLines, objects), (Logfmt, pairs)):
            if indexes:
                generic(self._builder).read(lines.take(indexes), out)
        return found

    def settle(self, out: Decoded, *, ignore: bool = False) -> None:
        """Count the lines that were in doubt."""
        doubts = self.doubts
        if ignore:
            out.ignored += doubts.count
        elif doubts.count:
            for line in doubts.first_lines:
                reject(out, line, "unknown_format", _UNKNOWN + naming(self._builder.unused_keys, "unused"))
            out.rejected["unknown_format"] += doubts.count - len(doubts.first_lines)
        doubts.count, doubts.first_lines = 0, []

    def _doubt(self, line: int, out: Decoded) -> None:
        doubts = self.doubts
        doubts.count += 1
        if len(doubts.first_lines) < SAMPLES:
            doubts.first_lines.append(line)
        if doubts.count > doubts.patience:
            self.settle(out)
            doubts.patience = 0
