"""The one reader of JSON formats that are declared: by the keys that mark them, and a table of names."""

from collections.abc import Collection, Mapping, Sequence
from itertools import starmap
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.names import squash
from inferslo.collector.columns.records import chosen_columns
from inferslo.collector.columns.texts import to_text
from inferslo.collector.columns.times import to_instants
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.json_lines import parse_object, parse_row
from inferslo.collector.formats.json_paths import Getter, Record, at, column_at
from inferslo.collector.framing.cells import Scalars
from inferslo.collector.framing.lines import Lines, Places
from inferslo.collector.screening.where import meets
from inferslo.config.sources import Reading, split_field
from inferslo.records import BlindSpot, Floats, Mask

_IN_UTC = Reading(timezone="UTC")
_DAMAGED = "the line is cut short, or is not one whole JSON object; check that nothing else writes here"
_RECORDS_AT_ONCE = 2048
"""Decoded objects take many times the room of their text."""


class Between(Struct, frozen=True):
    """The seconds from one instant to another."""

    start: str
    end: str | Getter


class JsonFormat(Format):
    """A subclass only declares. The same declaration reads a CSV export with these keys for its columns."""

    keys: ClassVar[Sequence[str]]
    """A record is this format's if it has them all. The first is its marker, so it should be rare."""
    unless: ClassVar[Sequence[str]] = ()
    """With one of these, the record is an application's own, which only copies the format's keys."""
    only: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Which of its records are requests: patterns for some paths, as in a source's `where:`."""
    fields: ClassVar[Mapping[str, str | Getter | Between]]
    """Each of the request line's names, with its unit, and its path. A time with no zone is UTC."""

    def __init_subclass__(cls) -> None:
        cls.markers = cls.markers or (f'"{cls.keys[0]}"'.encode(),)

    @classmethod
    def has_keys(cls, keys: Collection[str]) -> bool:
        return all(key in keys for key in cls.keys) and not any(key in keys for key in cls.unless)

    @classmethod
    def respelled(cls, header: Sequence[str]) -> list[str]:
        """Return a table's header in this format's spelling, whatever a spreadsheet's user did to it."""
        paths = [
            path for source in cls.fields.values() if isinstance(source, str) for path in source.split(" | ")
        ]
        own = {squash(key): key for key in (*paths, *cls.keys)}
        if cls.has_keys(header):
            return list(header)
        return [own.get(squash(name), name.lower().replace(" ", "_")) for name in header]

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        record = parse_object(line)
        return isinstance(record, dict) and cls.has_keys(record)

    def claim(self, lines: Lines) -> Mask:
        claimed = lines.holding(self.markers).copy()
        for key in self.unless:
            for row in np.flatnonzero(claimed & lines.holding((f'"{key}"'.encode(),))).tolist():
                claimed[row] = self.detect(lines.text(row), self.builder)
        return claimed

    def mapping(self) -> Mapping[str, Sequence[str]]:
        paths = {_field(name): source for name, source in self.fields.items() if isinstance(source, str)}
        mapped = self.builder.names.mapped
        return {
            field: paths[field].split(" | ") if field in paths and field not in mapped else keys
            for field, keys in self.builder.used.items()
        }

    def read(self, lines: Lines, out: Decoded) -> None:
        for first in range(0, len(lines), _RECORDS_AT_ONCE):
            parsed = list(map(parse_row, lines.rows[first : first + _RECORDS_AT_ONCE]))
            records = [record for record in parsed if isinstance(record, dict)]
            whole = np.array([isinstance(record, dict) for record in parsed])
            for row in (first + np.flatnonzero(~whole)).tolist():
                if '{"' in (text := lines.text(row)):
                    reject(out, lines.numbers[row], "damaged_line", _DAMAGED)
                else:
                    out.ignored += bool(text.strip())
            self.add(records, lines.places.take(first + np.flatnonzero(whole)), out)

    def add(
        self, records: Sequence[Record], places: Places, out: Decoded, blind_spots: Sequence[BlindSpot] = ()
    ) -> None:
        rows = [row for row, record in enumerate(records) if self.is_request(record)]
        out.ignored += len(records) - len(rows)
        if not (records := [records[row] for row in rows]):
            return
        keys: set[str] = set().union(*records)
        found = {name: _column(name, source, records, keys) for name, source in self.fields.items()}
        columns = {name: values for name, values in found.items() if values is not None}
        if self.builder.names.chosen:
            columns |= chosen_columns(records, self.builder.names, self.builder.note_keys, self.fields)
        self.builder.add(columns, places.take(np.array(rows)), out, blind_spots=blind_spots)

    def is_request(self, record: Record) -> bool:
        texts = ((to_text(at(path)(record)), patterns) for path, patterns in self.only.items())
        return self.has_keys(record) and all(starmap(meets, texts))


def _column(
    name: str, source: str | Getter | Between, records: Sequence[Record], keys: set[str]
) -> Sequence[Any] | None:
    """Return None where no record has a value, so that `inspect` lists only what the log has."""
    if isinstance(source, Between):
        start, end = (_instants(_values(side, records, keys)) for side in (source.start, source.end))
        known = (start > 0) & (end > 0)
        seconds = np.subtract(end, start, out=np.full(len(known), np.nan), where=known)
        return Scalars(np.round(seconds, 6)) if known.any() else None
    values = _values(source, records, keys)
    if values.count(None) == len(values):
        return None
    return Scalars(_instants(values)) if name in ("ts", "start_ts") else values


def _values(source: str | Getter, records: Sequence[Record], keys: set[str]) -> list[Any]:
    return column_at(source, records, keys) if isinstance(source, str) else list(map(source, records))


def _instants(values: Sequence[Any]) -> Floats:
    return to_instants(values, _IN_UTC)[0]


def _field(name: str) -> str:
    try:
        return split_field(name)[0]
    except ValueError:
        return name
