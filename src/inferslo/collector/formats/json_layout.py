"""The layout of JSON lines that one program writes: the same keys in the same order, some left out.

A line fits only if it is valid JSON with no escape, no array and no unusual spacing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.decimals import short_decimals
from inferslo.collector.columns.names import Names
from inferslo.collector.formats.json_shapes import can_name_a_slot
from inferslo.collector.framing.cells import Part, Scalars, Texts, part_of
from inferslo.collector.framing.lines import Lines
from inferslo.collector.framing.scanner import MAX_WORDS, Scanner, room_for
from inferslo.records import Mask

_MAX_MEMBERS = 64
_DEEPEST = 4
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_scalars = msgspec.json.Decoder(list[int | float | str | bool | None]).decode


class _Member(Struct):
    """A key, and each kind of value that it has been seen with."""

    key: str
    path: str
    needed: bool
    text_room: int = 0
    bare_room: int = 0
    """For a number, a boolean or null."""
    members: list[_Member] = []


class JsonLayout:
    def __init__(self, members: list[_Member], space: bytes) -> None:
        self._members, self._space = members, space
        self.room = sum(8 * (member.text_room + member.bare_room) for member in _all(members))

    @classmethod
    def learned(cls, samples: Lines, builder: Builder) -> JsonLayout | None:
        names, depth = builder.names, min(builder.limits.json_depth, _DEEPEST)
        records = [record for record in map(_record, samples.rows) if _is_plain(record, names, depth)]
        usual = Counter(map(tuple, records))
        members: list[_Member] = []
        for record in sorted(records, key=lambda record: -usual[tuple(record)]):
            _widen(members, record, names)
        paths = [member.path for member in _all(members)]
        if 2 * len(records) <= len(samples) or len(paths) > _MAX_MEMBERS or len(set(paths)) < len(paths):
            return None
        builder.note_keys(_unused(members, names))
        return cls(members, b" " * (samples.data.count(b'": ') > samples.data.count(b'":') / 2))

    def scan(self, scanner: Scanner) -> dict[str, list[Part]]:
        found: dict[str, list[Part]] = {member.path: [] for member in _all(self._members) if member.needed}
        scanner.refuse(b"\\")
        self._walk(scanner, self._members, scanner.fits.copy(), found)
        return found

    def _walk(
        self, scanner: Scanner, members: list[_Member], inside: Mask, found: dict[str, list[Part]]
    ) -> None:
        """Read one object, in the lines that have it."""
        for index, member in enumerate(members):
            key = b'%s"%s":%s' % (b"," + self._space if index else b"{", member.key.encode(), self._space)
            left, parts = inside & scanner.fits, found.get(member.path, [])
            if member.text_room:
                taken, texts = scanner.read(key + b'"', b'"', member.text_room, left, past=1)
                parts += [part_of(texts, taken)] if member.needed else []
                left = left & ~taken
            if member.members:
                taken = scanner.skip(key + b"{", left)
                scanner.at -= taken
                self._walk(scanner, member.members, taken, found)
                left = left & ~taken
            if member.bare_room:
                taken, tokens = scanner.read(key, b",}", member.bare_room, left)
                # Even a value that is not needed has to be valid.
                parts += _read_bare(tokens, taken, scanner)
                left = left & ~taken
            if not index:
                scanner.fits &= ~left
        scanner.fits &= scanner.skip(b"}", inside) | ~inside


def _read_bare(tokens: Texts, among: Mask, scanner: Scanner) -> Iterator[Part]:
    """Yield the values that are not null, and give up on the lines where one is not valid."""
    short, numbers = short_decimals(tokens)
    yield part_of(Scalars(numbers), among & short)
    if not (among := among & ~short).any():
        return
    word = tokens.words[0]
    flags = (word == _TRUE) | (word == _FALSE)
    yield part_of(Scalars(word == _TRUE), among & flags)
    rows = np.flatnonzero(among & ~flags & (word != _NULL))
    if not len(rows):
        return
    text = tokens.take(rows).joined(b",")[:-1]
    if (values := _scalars(text, len(rows))) is None:
        each = [_scalars(token, 1) for token in text.split(b",")]
        valid = np.array([value is not None for value in each])
        scanner.fits[rows[~valid]] = False
        rows, values = rows[valid], [value[0] for value in each if value]
    yield rows, values


def _scalars(text: bytes, count: int) -> list[Any] | None:
    """The count shows that no comma has ended up inside a string."""
    try:
        values = _decode_scalars(b"[%s]" % text)
    except ValueError:
        return None
    return values if len(values) == count else None


def _record(row: bytes) -> dict[str, Any]:
    try:
        return _decode_object(row) if len(row) < 8 * MAX_WORDS * _MAX_MEMBERS and b"\\" not in row else {}
    except (ValueError, RecursionError):
        return {}


def _is_plain(value: Any, names: Names, depth: int, path: str = "") -> bool:
    """Say whether a layout can describe this value. An object that is itself a field's value is not plain."""
    if type(value) is not dict:
        return type(value) is not list and _room(value) <= MAX_WORDS
    if not (depth and 0 < len(value) <= _MAX_MEMBERS) or (path and names.wants(path[:-1])):
        return False
    return all(
        can_name_a_slot(key) and key.isascii() and _is_plain(inner, names, depth - 1, f"{path}{key}.")
        for key, inner in value.items()
    )


def _room(value: Any) -> int:
    return room_for(len(value.encode()) if type(value) is str else len(str(value)))


def _widen(
    members: list[_Member], record: dict[str, Any], names: Names, prefix: str = "", entered: bool = True
) -> None:
    """Put each new key after the one that it followed. Every line that fits starts with the same key."""
    place = min(len(members), 1)
    for key, value in record.items():
        keys, path = [member.key for member in members], prefix + key
        if key in keys:
            place = keys.index(key)
        else:
            members.insert(place, _Member(key, path, entered and names.wants(path)))
        member, place = members[place], place + 1
        if type(value) is dict:
            _widen(member.members, value, names, f"{path}.", entered and names.enters(path))
        elif type(value) is str:
            member.text_room = max(member.text_room, _room(value))
        else:
            member.bare_room = max(member.bare_room, _room(value))


def _all(members: list[_Member]) -> Iterator[_Member]:
    for member in members:
        yield member
        yield from _all(member.members)


def _unused(members: list[_Member], names: Names) -> Iterator[str]:
    for member in members:
        if names.enters(member.path):
            yield from _unused(member.members, names)
        elif not member.needed:
            yield member.path
