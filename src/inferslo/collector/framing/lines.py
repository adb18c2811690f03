"""Blocks of whole lines, and cutting a stream into them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import compress, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from inferslo.collector.framing.cells import pick
from inferslo.records import Ints, Mask

_LONG_LINE_BYTES = 2000
BOM = b"\xef\xbb\xbf"
_UTF_16_OR_32 = re.compile(rb"(?:\xff\xfe|\xfe\xff)?\0*+(?:[^\0]\0{1,3}){2}")


@dataclass(frozen=True)
class Places:
    """Where each of some rows came from."""

    numbers: Sequence[int]
    """Each row's line in the input, for messages."""
    times: Sequence[Any] | None = None
    """Each row's time according to its wrapper, as text or None. It stands in for a missing `ts`."""

    def without(self, indexes: Collection[int]) -> Places:
        if not indexes:
            return self
        times = None if self.times is None else remove(list(self.times), indexes)
        return Places(remove(list(self.numbers), indexes), times)

    def take(self, rows: Ints) -> Places:
        return Places(pick(self.numbers, rows), None if self.times is None else pick(self.times, rows))


def remove(items: list[Any], indexes: Iterable[int]) -> list[Any]:
    """Delete these items in place, which for a few of many is far quicker than a new list."""
    for index in sorted(indexes, reverse=True):
        del items[index]
    return items


@dataclass(frozen=True)
class Lines:
    """Whole lines in the order read. They may be blank, and may hold invalid UTF-8."""

    data: bytes
    """Every line ends with a line feed, and no carriage return."""
    numbers: Sequence[int]
    times: Sequence[Any] | None = None
    """As in Places, like `numbers`."""

    @property
    def places(self) -> Places:
        return Places(self.numbers, self.times)

    @classmethod
    def of(cls, rows: Sequence[bytes], numbers: Sequence[int], times: Sequence[Any] | None = None) -> Lines:
        """Make a block from lines that have no line feed."""
        return cls(b"\n".join([*rows, b""]), numbers, times)

    @classmethod
    def numbered(cls, data: bytes, first: int) -> Lines:
        """Make a block of consecutive lines."""
        ends = _line_feeds(data)
        lines = cls(data, range(first, first + len(ends)))
        vars(lines)["ends"] = ends
        return lines

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def ends(self) -> Ints:
        """Where in `data` each line's line feed is."""
        return _line_feeds(self.data)

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate(([0], self.ends + 1))[:-1]

    @cached_property
    def rows(self) -> list[bytes]:
        """Each line, with its line feed."""
        return BytesIO(self.data).readlines()

    @cached_property
    def texts(self) -> list[str]:
        """Each line, without its line feed. Invalid UTF-8 becomes U+FFFD."""
        return self.data.decode(errors="replace").split("\n")[:-1]

    @cached_property
    def located(self) -> Located:
        """Where the lines are, which unlike `data` never takes a copy."""
        return Located(self.data, self.starts, self.ends)

    @cached_property
    def objects(self) -> Mask:
        """The lines that start with a brace."""
        block, starts, _ = self.located
        return np.asarray(np.frombuffer(block, dtype=np.uint8)[starts] == ord("{"))

    def holding(self, markers: Iterable[bytes]) -> Mask:
        """Return the lines that hold any of these."""
        found = np.zeros(len(self), dtype=np.bool_)
        for marker in markers:
            if found.all():
                break
            if (places := self._rare_places(marker)) is not None:
                found[self.ends.searchsorted(places)] = True
            else:
                # `in` would first try the marker as a number, which takes longer than the search.
                rows = compress(self.rows, (~found).tolist())
                found[~found] = np.fromiter(map(bytes.find, rows, repeat(marker)), np.int64) >= 0
        return found

    def _rare_places(self, marker: bytes) -> list[int] | None:
        """Return the marker's first place in each line that holds it, or None if many lines do."""
        data, places = self.data, list[int]()
        at = data.find(marker)
        while at >= 0:
            if len(places) > len(self) // 16:
                return None
            places.append(at)
            at = data.find(marker, data.index(b"\n", at) + 1)
        return places

    def text(self, index: int) -> str:
        """Return one of `texts`."""
        return self.rows[index][:-1].decode(errors="replace")

    def some(self, rows: Ints) -> Lines:
        """Like `take`, for rows in rising order. All of them are this very block."""
        return self if len(rows) == len(self) else self.take(rows.tolist())

    def take(self, indexes: Sequence[int]) -> Lines:
        """Return these lines as a new block."""
        numbers, times, (block, starts, ends) = self.numbers, self.times, self.located
        return Lines(
            Located(block, starts.take(indexes), ends.take(indexes)).joined(),
            [numbers[index] for index in indexes],
            None if times is None else [times[index] for index in indexes],
        )


class Located(NamedTuple):
    """Lines within a block, each from its start to its line feed. Between them is only plain ASCII."""

    block: bytes
    starts: Ints
    ends: Ints

    def joined(self) -> bytes:
        block, spans = self.block, zip(self.starts.tolist(), (self.ends + 1).tolist(), strict=True)
        return b"".join([block[start:end] for start, end in spans])


class Inset(Lines):
    """Lines that are left where they are, after their wrapper's prefixes, until `data` is asked for."""

    def __init__(self, located: Located, numbers: Sequence[int], times: Sequence[Any]) -> None:
        vars(self).update(located=located, numbers=numbers, times=times)

    @cached_property
    def data(self) -> bytes:
        return self.located.joined()


class Dropped(Struct, frozen=True):
    """Stands for a line that cannot be passed on."""

    line: int
    reason: Literal["too_long", "wrong_encoding"] = "too_long"


class LineSplitter:
    def __init__(self, line_size: int, line: int, dropping: str) -> None:
        self.line = line
        """The number of the unfinished line."""
        self.pending = bytearray()
        self.dropping = dropping
        """Not empty while the rest of an over-long line is being dropped."""
        self._line_size = line_size

    def split(self, text: bytes, *, final: bool) -> Iterator[Lines | Dropped]:
        if final and (text or self.pending or self.dropping) and not text.endswith(b"\n"):
            text += b"\n"
        # No piece is longer than the limit, so only the line that it continues can be too long.
        for start in range(0, len(text), self._line_size):
            yield from self._split_piece(text[start : start + self._line_size])

    def _split_piece(self, text: bytes) -> Iterator[Lines | Dropped]:
        if not self.pending:
            # Truncating a file under its writer leaves a hole of any length before the next line.
            text = text.lstrip(b"\0")
        first_end = text.find(b"\n")
        length = len(self.pending) + (len(text) if first_end < 0 else first_end)
        if length > self._line_size and not self.dropping:
            self.pending, self.dropping = bytearray(), "line"
            yield Dropped(self.line)
        if self.dropping:
            if first_end < 0:
                return
            text, self.dropping = text[first_end + 1 :], ""
            self.line += 1
        end = text.rfind(b"\n") + 1
        if not end:
            self.pending += text
            return
        block = b"".join((self.pending, memoryview(text)[:end]))
        self.pending = bytearray(text[end:].lstrip(b"\0"))
        lines = Lines.numbered(_tidy(block), self.line)
        self.line += len(lines)
        if b"\0" in lines.data:
            wide = np.array([_UTF_16_OR_32.match(row) is not None for row in lines.rows])
            yield from (
                Dropped(lines.numbers[row], "wrong_encoding") for row in np.flatnonzero(wide).tolist()
            )
            lines = lines.some(np.flatnonzero(~wide))
        if lines:
            yield lines


def _line_feeds(data: bytes) -> Ints:
    # While the lines are long, going from one to the next is quicker than marking every byte.
    ends, at = list[int](), data.find(b"\n")
    while at >= max(0, _LONG_LINE_BYTES * (len(ends) - 8)):  # A few short ones may come first.
        ends.append(at)
        at = data.find(b"\n", at + 1)
    if at < 0:
        return np.array(ends, dtype=np.int64)
    marks = np.frombuffer(data, dtype=np.uint8) == ord("\n")
    # Looking through eight marks at a time is quicker, and works unless two of them are line feeds.
    bits = np.packbits(marks, bitorder="little")
    cells = np.flatnonzero(bits != 0)
    found = bits.take(cells)
    if np.count_nonzero(found & (lower := found - np.uint8(1))):
        return np.flatnonzero(marks)
    return np.asarray(cells * 8 + np.bitwise_count(lower))


def _tidy(block: bytes) -> bytes:
    """Remove carriage returns, holes, and the byte order marks of files that were joined."""
    if b"\r" in block:
        block = block.replace(b"\r", b"")
    if b"\0" in block:
        block = b"".join([row.lstrip(b"\0") for row in BytesIO(block)])
    if BOM[:1] in block:
        block = block.removeprefix(BOM).replace(b"\n" + BOM, b"\n")
    return block
