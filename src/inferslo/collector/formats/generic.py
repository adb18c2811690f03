"""Which lines are JSON, logfmt or CSV, in a stream that may hold other formats too."""

import re
from collections.abc import Sequence

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.colour import without_colour
from inferslo.collector.formats.csv_grammar import column_names, ends_row
from inferslo.collector.formats.delimited import Delimited
from inferslo.collector.formats.json_lines import JsonLines
from inferslo.collector.formats.logfmt import Logfmt, parse_pairs
from inferslo.collector.framing.lines import Lines
from inferslo.config.sources import DURATIONS, TOKENS
from inferslo.records import Mask

GENERIC: tuple[type[Format], ...] = (JsonLines, Logfmt, Delimited)

_PAIR = re.compile(r"\w=\S")
_HEADER = re.compile(r'(?:"?[A-Za-z][\w .()\[\]-]{0,60}+"?(?:[,;\t]|$)){2,}+$')


def claim(one: Format, lines: Lines, *, among_chatter: bool) -> Mask:
    if isinstance(one, Delimited):
        return _rows(one, lines)
    if isinstance(one, JsonLines):
        return lines.objects if lines.objects.all() else lines.objects | lines.holding([b'{"'])
    return np.array(
        [
            Logfmt.resembles(line)
            or (_has_pairs(line) and (not among_chatter or Logfmt.detect(line, one.builder)))
            for line in lines.texts
        ],
        dtype=np.bool_,
    )


def proves(kind: type[Format], line: str, builder: Builder, active: Sequence[Format]) -> bool:
    """Beside another format it takes more, since a server's own messages can look like pairs or a header."""
    if kind is Delimited and active:
        return bool(_HEADER.match(line)) and _is_plainly_a_request(column_names(line), builder)
    if kind is Logfmt and active:
        if not (Logfmt.resembles(line) or _has_pairs(line)):
            return False
        if not all(one.shares_stream for one in active):
            return _is_plainly_a_request(list(parse_pairs(without_colour(line))), builder)
    return (kind is not JsonLines or "{" in line) and kind.detect(line, builder)


def _has_pairs(line: str) -> bool:
    return "=" in line and '{"' not in line and _PAIR.search(without_colour(line)) is not None


def _is_plainly_a_request(keys: Sequence[str], builder: Builder) -> bool:
    fields = builder.names.resolve(keys)
    return sum(field in fields for field in ("status", "route", *DURATIONS, *TOKENS)) > 1


def _rows(table: Delimited, lines: Lines) -> Mask:
    """Return the lines that have the header's number of cells, or are part of a quoted value."""
    layout, in_quotes, claimed = table.state(), bool(table.waiting), []
    delimiter, fewest = layout.delimiter or ",", len(layout.header) - 1
    for line in lines.texts:
        fits = in_quotes or (line.count(delimiter) >= fewest and not line.startswith('{"'))
        if in_quotes or '"' in line:
            in_quotes = not ends_row(line, delimiter, in_quotes=in_quotes)
        claimed.append(fits or in_quotes)
    return np.array(claimed, dtype=np.bool_)
