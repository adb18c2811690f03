"""Walking along all the lines of a block at once, with one cursor in each.

A step costs a few nanoseconds a line, where making one Python object costs some tens.
"""

from functools import lru_cache

import numpy as np

from inferslo.collector.framing.cells import WORD, Texts, Words
from inferslo.collector.framing.lines import Lines
from inferslo.records import Ints, Mask

MAX_WORDS = 31
"""The most room that a value may be given, and the longest that a literal may be, in words of 8 bytes."""

_FEWEST_LINES = 1000
_SHORTEST_LINES = 16
_MARGIN = bytes(16 * MAX_WORDS + 8)
_ONE = np.uint64(1)
_PAST_BYTES = [np.uint64(2**64 - 256**count) for count in range(8)]


class Scanner:
    """Each step applies to the lines `among` which it is asked for, and returns those that took it."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines.located
        self._data = b"".join((_MARGIN, self._lines.block, _MARGIN))
        self.at: Ints = self._lines.starts.copy()
        self.fits: Mask = np.ones(len(lines), dtype=np.bool_)
        """The lines that have been as expected so far. What is read from the others means nothing."""
        self.refuse(b"\0")

    def refuse(self, sign: bytes) -> None:
        """Give up on the lines that hold this byte."""
        if sign in self._lines.block:
            self._refuse_where(np.frombuffer(self._lines.block, dtype=np.uint8) == ord(sign))

    def refuse_unprintable(self) -> None:
        """Give up on the lines that hold a control character, or anything but ASCII."""
        marked = np.frombuffer(self._lines.block, dtype=np.int8) < ord(" ")
        marked[self._lines.ends] = False
        if marked.any():
            self._refuse_where(marked)

    def skip(self, literal: bytes, among: Mask) -> Mask:
        """Step over this text where it comes next."""
        if len(literal) == 1:
            signs = np.frombuffer(self._data, dtype=np.uint8, offset=len(_MARGIN))
            taken: Mask = among & (signs.take(self.at) == literal[0])
        else:
            taken, _ = self._look(literal, 0, among)
        self._advance(len(literal), taken)
        return taken

    def read(self, literal: bytes, stops: bytes, room: int, among: Mask, past: int = 0) -> tuple[Mask, Texts]:
        """Where this text comes next, read what follows it up to any of the `stops`.

        The cursor is left on the stop, or `past` it. A line fits only if that comes within `room` words.
        """
        taken, words = self._look(literal, room, among)
        inside = before_first(words, stops)
        counts = np.bitwise_count(inside) >> 3
        length = counts[0]
        for word in range(1, room):
            going_on = length == 8 * word
            if not _all(going_on):
                inside[word] *= going_on
                counts[word] *= going_on
            length = length + counts[word]
        self.fits &= (length < 8 * room) >= taken
        lengths = length.astype(np.int64)
        self._advance(lengths + (len(literal) + past), taken)
        inside &= words
        return taken & self.fits, Texts(inside, lengths)

    def finish(self) -> Mask:
        """Return the lines that fit and are at their end, which none is that a value ran out of."""
        return np.asarray(self.fits & (self.at == self._lines.ends))

    def _refuse_where(self, marked: Mask) -> None:
        self.fits &= ~np.logical_or.reduceat(marked, self._lines.starts)

    def _advance(self, steps: Ints | int, taken: Mask) -> None:
        self.at += steps if _all(taken) else steps * taken
        np.minimum(self.at, len(self._lines.block), out=self.at)

    def _look(self, literal: bytes, room: int, among: Mask) -> tuple[Mask, Words]:
        """Return the lines that go on with this text, and the words after it."""
        wanted, spare = _as_words(literal), -len(literal) % 8
        size = len(wanted) + room
        # Fetching costs the same for any size, so the literal and the value come together.
        windows = np.ndarray(
            (len(self._lines.block) + 1,), f"V{8 * size}", self._data, len(_MARGIN) - spare, strides=(1,)
        )
        words = windows[self.at].view(WORD).reshape(-1, size).T.copy()
        if spare:
            words[0] &= _PAST_BYTES[spare]
        taken = among
        for found, word in zip(words, wanted, strict=False):
            taken = taken & (found == word)
        return taken, words[len(wanted) :]


def worth_scanning(lines: Lines) -> bool:
    """Starting a step costs the same for any number of lines, and a cursor outweighs a very short line."""
    return _FEWEST_LINES <= len(lines) <= len(lines.located.block) // _SHORTEST_LINES


def before_first(words: Words, signs: bytes) -> Words:
    """Return a mask of each word's bytes before the first of these signs: all eight if it has none."""
    cells = words.view(np.uint8)
    found = cells == signs[0]
    for sign in signs[1:]:
        found |= cells == sign
    flags = found.view(WORD)
    mask: Words = flags - _ONE
    mask &= np.invert(flags, out=flags)
    return mask


def room_for(length: int) -> int:
    """Return the words for a value of about this many bytes, and its stop."""
    return (length + length // 8) // 8 + 1


def _all(mask: Mask) -> bool:
    return bool(np.count_nonzero(mask) == len(mask))  # In a third of the time that `all` takes.


@lru_cache(maxsize=1024)
def _as_words(literal: bytes) -> tuple[np.uint64, ...]:
    """Pad on the left, so that what follows the literal starts a word."""
    return tuple(np.frombuffer(bytes(-len(literal) % 8) + literal, dtype=WORD))
