"""`key=value` pairs, one request a line, perhaps after a logger's prefix."""

import json
import re
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.dates import leading_time
from inferslo.collector.columns.names import PREFIX_TIME
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.formats.base import Format
from inferslo.collector.framing.lines import Lines

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_KEY = r'[^\s="]++'
# Every word matches, so that nothing inside quotes can be taken for a pair. A lone quote matches last.
_WORD = re.compile(rf'({_KEY})=({_QUOTED}|[^\s"]\S*+|(?!"))|(?:[^\s"]++|{_QUOTED})++|(")')
_STARTS_WITH_PAIR = re.compile(r"\s*+[\w.@-]++=")
_unescape = json.JSONDecoder(strict=False).decode
_INVALID = (
    "the line has no key=value pairs, or a quote that is never closed; "
    "have the service write each request as one line, in a single write"
)


class Logfmt(Format):
    name = "logfmt"
    chatty = False

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        pairs = parse_pairs(line)
        # One pair in a sentence, as in "retrying, status=503", proves nothing.
        return (len(pairs) > 1 or cls.resembles(line)) and builder.is_request(pairs)

    @staticmethod
    def resembles(line: str) -> bool:
        return _STARTS_WITH_PAIR.match(line) is not None

    def read(self, lines: Lines, out: Decoded) -> None:
        records, places = list(map(parse_pairs, lines.texts)), lines.places
        if not all(records):
            empty = [index for index, record in enumerate(records) if not record]
            for index in empty:
                if lines.texts[index].strip():
                    reject(out, lines.numbers[index], "invalid_logfmt", _INVALID)
            records, places = list(filter(None, records)), places.without(empty)
        self.builder.add_records(records, places, out)


def parse_pairs(line: str) -> dict[str, Any]:
    """Return the line's pairs, or none if it leaves a quote open."""
    if "=" not in line:
        return {}
    pairs = {}
    for key, value, open_quote in _WORD.findall(line):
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
