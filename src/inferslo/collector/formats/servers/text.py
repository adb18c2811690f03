"""The one reader of the text formats that are declared: a pattern, a time format and a table of names."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.base import PREFIX
from inferslo.collector.formats.colour import plain_text, without_colour
from inferslo.collector.formats.servers.common import Columns, ServerFormat
from inferslo.collector.framing.lines import Lines
from inferslo.records import Mask

NEVER = "(?!)"
REQUEST = r'"(?P<method>[A-Z]++) (?P<route>[^ ?"]*+)[^"]*+"'
"""An HTTP request's first line, in quotes."""

_EXPONENTS = {"ms": "e-3", "ns": "e-9", **dict.fromkeys(("µs", "\u03bcs", "\ufffds"), "e-6")}
"""An editor may save the micro sign as the Greek letter, or in an encoding other than UTF-8."""
_PICTURES = {"%Y": "YYYY", "%m": "MM", "%b": "MMM", "%d": "DD", "%H:%M:%S": "TTTTTTTT", "%z": "ZZZZZ"}
_MONTHS = {"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * n : 3 * n + 3]: f"{n + 1:02}" for n in range(12)}


class TextFormat(ServerFormat):
    """Each of its regular expressions is looked for after any prefix, and need not reach the line's end."""

    pattern: ClassVar[str]
    """A request's line. Its groups are named for the request line's fields, or `refine` replaces them.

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

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        line = without_colour(line)
        return bool(after_prefix(cls.pattern).match(line) or after_prefix(cls.signs).match(line))

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return cls.banner != NEVER and after_prefix(cls.banner).match(without_colour(line)) is not None

    def claim(self, lines: Lines) -> Mask:
        claimed = lines.holding(marker for marker in self.markers if marker.startswith(b'"'))
        if lines.objects.all() or not any(marker in lines.data for marker in self.markers):
            return claimed
        self._matched = _, _, requests = lines, *self._match(lines)
        claimed |= requests
        if not claimed.all():
            own = after_prefix(self.embedded), after_prefix(self.signs), after_prefix(self.damaged)
            for index in np.flatnonzero(~claimed & lines.holding(self.markers)).tolist():
                line = without_colour(lines.text(index))
                claimed[index] = any(pattern.match(line) for pattern in own)
        return claimed

    def read(self, lines: Lines, out: Decoded) -> None:
        matched, self._matched = self._matched, None
        if lines.objects.all():
            self.read_others(lines, out)
            return
        columns, requests = matched[1:] if matched and matched[0] is lines else self._match(lines)
        places = lines.places
        if not requests.all():
            self.read_others(lines.take(np.flatnonzero(~requests).tolist()) if requests.any() else lines, out)
            if not requests.any():
                return
            columns, places = _only(columns, requests), places.take(np.flatnonzero(requests))
        # Trying the first value spares a pass over most columns.
        columns = {name: values for name, values in columns.items() if values[0] is not None or any(values)}
        for name in {"ts", "start_ts"}.intersection(columns) if self.time_format else ():
            columns[name] = _as_iso(columns[name], self.time_format or "")
        self.refine(columns)
        statuses = self.builder.reading.statuses
        if codes := {code: word for code, word in self.codes.items() if code not in statuses}:
            columns["status"] = list(map(codes.get, columns["status"], columns["status"]))
        if None in columns["status"]:  # `refine` has found that these are no requests after all.
            requests = _present(columns["status"])
            out.ignored += int(np.count_nonzero(~requests))
            columns, places = _only(columns, requests), places.take(np.flatnonzero(requests))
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
        """Return every line's groups, and which lines matched."""
        each_line, text = _each_line(self.pattern), plain_text(lines)
        # This is `findall` without a tuple for each line.
        cells, stride = each_line.split(text), each_line.groups + 1
        if len(cells) != stride * len(lines) + 1:
            # A line that was cut short has run on into the next. To forbid that in a pattern is far slower.
            split = (each_line.split(f"{line}\n") for line in text.split("\n")[:-1])
            cells = [cell for parts in split for cell in parts[:stride]]
        columns: Columns = {name: cells[group::stride] for name, group in each_line.groupindex.items()}
        return columns, _present(cells[stride - 1 :: stride])


def in_seconds(durations: Sequence[str | None]) -> Sequence[str | None]:
    """Spell each of Go's or Rust's units as an exponent, so that the column is read as plain numbers."""
    text = "\n".join([duration or "" for duration in durations])
    for unit, exponent in _EXPONENTS.items():
        text = text.replace(unit, exponent)
    numbers = text.replace("s", "").split("\n")
    if len(numbers) != len(durations):
        return durations
    if "m" in text:  # Such as 1m2.5s.
        return [old if "m" in new else new for old, new in zip(durations, numbers, strict=True)]
    return numbers


@cache
def after_prefix(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern if pattern == NEVER else f"{PREFIX}(?:{pattern})", re.M | re.ASCII)


@cache
def _each_line(pattern: str) -> re.Pattern[str]:
    """Return what matches any one line. Its last group takes part if the line is a request's."""
    return re.compile(rf"(?:{PREFIX}(?:{pattern})()|).*+\n", re.M | re.ASCII)


def _present(values: Sequence[Any]) -> Mask:
    if None not in values:
        return np.ones(len(values), dtype=np.bool_)
    return np.array([value is not None for value in values], dtype=np.bool_)


def _only(columns: Columns, rows: Mask) -> Columns:
    wanted = rows.tolist()
    return {name: list(compress(values, wanted)) for name, values in columns.items()}


def _as_iso(times: Sequence[str], time_format: str) -> Sequence[str]:
    """Respell the times that have this format's length. strptime would take longer than all the rest."""
    length, fields = _layout(time_format)
    spelled = {}
    for time in dict.fromkeys(times):
        year, month, day, clock, zone = fields(time)
        spelled[time] = (
            f"{year}-{_MONTHS.get(month, month)}-{day}T{clock}{zone}" if len(time) == length else time
        )
    return list(map(spelled.__getitem__, times))


@cache
def _layout(time_format: str) -> tuple[int, Callable[[str], tuple[str, ...]]]:
    """Return the length of such a time, and what cuts out its year, month, day, time of day and zone."""
    picture = re.sub("%H:%M:%S|%.", lambda code: _PICTURES[code[0]], time_format)
    return len(picture), itemgetter(*(slice(picture.find(mark), picture.rfind(mark) + 1) for mark in "YMDTZ"))
