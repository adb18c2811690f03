"""`key=value` pairs, one request a line, perhaps after a logger's prefix."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from itertools import islice
from operator import iadd
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.dates import leading_time
from inferslo.collector.columns.names import PREFIX_TIME
from inferslo.collector.columns.records import patch
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.formats.colour import plain_texts, without_colour
from inferslo.collector.formats.logfmt_layout import LogfmtLayout, Pair
from inferslo.collector.formats.scanned import Layout, Parsed, ScannedFormat
from inferslo.collector.framing.lines import Lines, remove
from inferslo.collector.framing.scanner import MAX_WORDS, room_for

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_KEY = r'[^\s="]++'
# Every word matches, so that nothing inside quotes can be taken for a pair. A lone quote matches last.
_WORD = re.compile(rf'({_KEY})=({_QUOTED}|[^\s"]\S*+|(?!"))|(?:[^\s"]++|{_QUOTED})++|(")')
_STARTS_WITH_PAIR = re.compile(r"\s*+[\w.@-]++=")
_SPAN = re.compile(r"(?<=\w)\{\w++=[^{}]*+\}")
"""Rust's loggers write `name{a=1 b=2}`. Its first and last pairs would be misread, so it proves nothing."""
_PLAIN_KEY = re.compile(r"[\w.@-]{1,100}")
_MAX_KEYS = 64
_MAX_WORDS = 10_000
_unescape = json.JSONDecoder(strict=False).decode
_INVALID = (
    "the line has no key=value pairs, or a quote that is never closed; "
    "have the service write each request as one line, in a single write"
)


class Logfmt(ScannedFormat):
    name = "logfmt"
    _keys: tuple[str, ...] = ()

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        line = _SPAN.sub("", without_colour(line))
        pairs = parse_pairs(line)
        # One pair in a sentence, as in "retrying, status=503", proves nothing.
        return (len(pairs) > 1 or cls.resembles(line)) and builder.is_request(pairs)

    @staticmethod
    def resembles(line: str) -> bool:
        return _STARTS_WITH_PAIR.match(line) is not None

    def learn(self, samples: Lines) -> Layout | None:
        records = [parse_pairs(text) for text in plain_texts(samples) if self.resembles(text)]
        if 2 * len(records) <= len(samples) or not (keys := _widened((), records)):
            return None
        pairs = [
            Pair(
                key,
                self.builder.names.wants(key),
                min(room_for(max(len(record.get(key, "")) for record in records)), MAX_WORDS),
                f'{key}="'.encode() in samples.data,
            )
            for key in filter(str.isascii, keys)
        ]
        self.builder.note_keys(pair.key for pair in pairs if not pair.needed)
        return LogfmtLayout(pairs) if pairs else None

    def record_in(self, line: str) -> dict[str, Any]:
        return parse_pairs(line)

    def parse(self, lines: Lines, out: Decoded) -> Parsed:
        texts, names = plain_texts(lines), self.builder.names
        keys = self._keys = self._keys or _widened((), [parse_pairs(texts[0])])
        matches = list(map(_in_order(keys).fullmatch, texts))
        strays, empty = {}, []
        if None in matches:
            records = {row: parse_pairs(texts[row]) for row, match in enumerate(matches) if match is None}
            empty = [row for row, record in records.items() if not record]
            for row in empty:
                if texts[row].strip():
                    reject(out, lines.numbers[row], "invalid_logfmt", _INVALID)
            texts, matches = remove(list(texts), empty), remove(matches, empty)
            rows = [row for row, match in enumerate(matches) if match is None]
            strays = dict(zip(rows, filter(None, records.values()), strict=True))
            self._keys = _widened(keys, strays.values())
        blank = (None,) * len(keys)
        cells: list[Any] = reduce(iadd, [match.groups() if match else blank for match in matches], [])
        columns = {key: cells[slot :: len(keys)] for slot, key in enumerate(keys) if names.wants(key)}
        self.builder.note_keys(key for key in keys if key not in columns)
        for key, values in columns.items() if b'"' in lines.data else ():
            if '"' in "".join(filter(None, values)):
                columns[key] = [_unquote(value) if value and value[0] == '"' else value for value in values]
        patch(columns, len(texts), strays, names, self.builder.note_keys)
        return Parsed(columns, empty, lambda row: parse_pairs(texts[row]))


@lru_cache(maxsize=64)
def _in_order(keys: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern for lines that have some of these keys in this order, as most of a log's do."""
    pairs = (rf'(?:{re.escape(key)}=({_QUOTED}|(?!")\S*+)(?: |$)|)' for key in keys)
    return re.compile(f"(?=.)(?>{''.join(pairs)})")


def _widened(keys: tuple[str, ...], records: Iterable[dict[str, Any]]) -> tuple[str, ...]:
    """Put each new key after the one that it followed."""
    order = list(keys)
    for record in islice(records, _MAX_KEYS):
        place = 0
        for key in record:
            if key not in order and len(order) < _MAX_KEYS and _PLAIN_KEY.fullmatch(key):
                order.insert(place, key)
            place = order.index(key) + 1 if key in order else place
    return tuple(order)


def parse_pairs(line: str) -> dict[str, Any]:
    """Return the line's pairs, or none if it leaves a quote open."""
    if "=" not in line:
        return {}
    pairs = {}
    for key, value, open_quote in map(re.Match.groups, islice(_WORD.finditer(line), _MAX_WORDS)):
        if key:
            pairs[key] = _unquote(value) if value[:1] == '"' else value
        elif open_quote:
            return {}
    if pairs and not _STARTS_WITH_PAIR.match(line) and (time := leading_time(line)):
        pairs[PREFIX_TIME] = time
    return pairs


def _unquote(value: str) -> str:
    if "\\" in value:
        try:
            return str(_unescape(value))
        except ValueError:
            return value[1:-1].replace('\\"', '"')
    return value[1:-1]
