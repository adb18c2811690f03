"""The one reader of the text formats that are declared: a pattern, a time format and a table of names."""

import re
from collections.abc import Mapping
from functools import cache
from typing import ClassVar

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.base import PREFIX
from inferslo.collector.formats.colour import plain_bytes, without_colour
from inferslo.collector.formats.servers.common import Columns, ServerFormat
from inferslo.collector.formats.servers.line_shapes import MIN_LINES, match_by_shape
from inferslo.collector.formats.servers.text_columns import as_iso, map_distinct, only, present
from inferslo.collector.framing.lines import Lines
from inferslo.records import Mask

NEVER = "(?!)"
REQUEST = r'"(?P<method>[A-Z]++) (?P<route>[^ ?"]*+)[^"]*+"'
"""An HTTP request's first line, in quotes."""

_BLOCKS_AFTER_VARIED_LINES = 8
"""How many blocks are matched line by line after one that had too many shapes."""


class TextFormat(ServerFormat):
    """Each of its regular expressions is looked for after any prefix, and need not reach the line's end."""

    pattern: ClassVar[str]
    """A request's line. Its groups are named for the request line's fields, or `refine` replaces them.

    It is about twice as fast if it names no particular digit: see `line_shapes`.
    A group that no line of a block has is left out. `refine` drops a row by giving it None for a status.
    """
    time_format: ClassVar[str | None] = None
    """In strptime's words, for times that are not ISO 8601."""
    signs: ClassVar[str] = NEVER
    """Other lines that only this server writes."""
    banner: ClassVar[str] = NEVER
    """Other lines that it writes, and that prove nothing."""
    damaged: ClassVar[str] = NEVER
    """How a request's line starts."""
    embedded: ClassVar[str] = NEVER
    """Another server's lines that it copies into its own log."""
    codes: ClassVar[Mapping[str, str]] = {}
    """Statuses that mean something else here than usual. A source's `statuses:` come first."""

    def __init_subclass__(cls) -> None:
        cls.text_only = not cls.keyed

    _matched: tuple[Lines, Columns, Mask] | None = None
    """What `claim` found, for the `read` that follows it."""
    _blocks_until_shapes = 0
    _matched_by_shape = False

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        line = without_colour(line)
        return bool(after_prefix(cls.pattern).match(line) or after_prefix(cls.signs).match(line))

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return cls.banner != NEVER and after_prefix(cls.banner).match(without_colour(line)) is not None

    @property
    def is_frugal(self) -> bool:
        return self._matched_by_shape

    def claim(self, lines: Lines) -> Mask:
        of_objects = [marker for marker in self.markers if marker.startswith(b'"')]
        if lines.objects.all() or not any(marker in lines.data for marker in self.markers):
            return lines.holding(of_objects)
        self._matched = _, _, requests = lines, *self._match(lines)
        claimed = requests.copy()
        if len(rest := np.flatnonzero(~requests)):
            others = lines.some(rest)
            claimed[rest] = objects = others.holding(of_objects)
            own = after_prefix(self.embedded), after_prefix(self.signs), after_prefix(self.damaged)
            for index in np.flatnonzero(~objects & others.holding(self.markers)).tolist():
                line = without_colour(others.text(index))
                claimed[rest[index]] = any(pattern.match(line) for pattern in own)
        return claimed

    def read(self, lines: Lines, out: Decoded) -> None:
        matched, self._matched = self._matched, None
        if lines.objects.all():
            self._matched_by_shape = False
            self.read_others(lines, out)
            return
        columns, requests = matched[1:] if matched and matched[0] is lines else self._match(lines)
        places = lines.places
        if not requests.all():
            self.read_others(lines.take(np.flatnonzero(~requests).tolist()) if requests.any() else lines, out)
            if not requests.any():
                return
            places = places.take(np.flatnonzero(requests))
        for name in {"ts", "start_ts"}.intersection(columns) if self.time_format else ():
            columns[name] = as_iso(columns[name], self.time_format or "")
        self.refine(columns)
        statuses = self.builder.reading.statuses
        if codes := {code: word for code, word in self.codes.items() if code not in statuses}:
            columns["status"] = map_distinct(lambda code: codes.get(code, code), columns["status"])
        if not (requests := present(columns["status"])).all():  # `refine` has dropped the others.
            out.ignored += int(np.count_nonzero(~requests))
            columns, places = only(columns, requests), places.take(np.flatnonzero(requests))
        self.add(columns, places, out)

    def read_others(self, lines: Lines, out: Decoded) -> None:
        """Count the lines that `pattern` does not match."""
        damaged, signs = after_prefix(self.damaged).match, after_prefix(self.signs).match
        marked = np.flatnonzero(lines.holding(self.markers)).tolist() if self.damaged != NEVER else ()
        texts = {index: without_colour(lines.text(index)) for index in marked}
        self.deliver(
            [], lines, out, [index for index, text in texts.items() if damaged(text) and not signs(text)]
        )

    def _match(self, lines: Lines) -> tuple[Columns, Mask]:
        """Return the groups of the lines that match, and which lines those are."""
        each_line, data = _each_line(self.pattern), plain_bytes(lines)
        self._blocks_until_shapes -= 1
        self._matched_by_shape = False
        if len(lines) >= MIN_LINES and self._blocks_until_shapes < 0:
            if by_shape := match_by_shape(each_line, data):
                self._matched_by_shape = bool(by_shape[1].mean() > 0.9)
                return by_shape
            self._blocks_until_shapes = _BLOCKS_AFTER_VARIED_LINES
        text = without_colour(data.decode(errors="replace"))
        # This is `findall` without a tuple for each line.
        cells, stride = each_line.split(text), each_line.groups + 1
        if len(cells) != stride * len(lines) + 1:
            # A line that was cut short has run on into the next. To forbid that in a pattern is far slower.
            split = (each_line.split(f"{line}\n") for line in text.split("\n")[:-1])
            cells = [cell for parts in split for cell in parts[:stride]]
        columns: Columns = {name: cells[group::stride] for name, group in each_line.groupindex.items()}
        if not (matched := present(cells[stride - 1 :: stride])).any():
            return {}, matched
        columns = columns if matched.all() else only(columns, matched)
        # Trying the first value spares a pass over most columns.
        return {name: texts for name, texts in columns.items() if texts[0] is not None or any(texts)}, matched


@cache
def after_prefix(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern if pattern == NEVER else f"{PREFIX}(?:{pattern})", re.M | re.ASCII)


@cache
def _each_line(pattern: str) -> re.Pattern[str]:
    """Return what matches any one line. Its last group takes part if the line is a request's."""
    return re.compile(rf"(?:{PREFIX}(?:{pattern})()|).*+\n", re.M | re.ASCII)
