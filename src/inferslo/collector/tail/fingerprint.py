"""Recognises content that has been read, from a few digests and none of its text."""

import hashlib
from collections.abc import Callable
from itertools import islice

import msgspec

WINDOW = 4096
_FIRST_MARK = 16
_DIGEST_BYTES = 6

Window = tuple[int, int]
"""A start and an end offset."""
Digests = Callable[[Window], bytes | None]
"""Returns the digest of a part of some content, or None if the content ends sooner."""


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


def windows(length: int) -> list[Window]:
    """Return the parts that stand for content: a mark at each doubling of the offset, then the end.

    Marks stay put as content grows, so they also recognise a copy that stops short. The end tells
    apart files that start alike, for however long they do.
    """
    ends = [_FIRST_MARK << doublings for doublings in range((length // _FIRST_MARK).bit_length())]
    return [(max(end - WINDOW, 0), end) for end in (*ends, length)]


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    """Stands for the first `length` bytes of some content."""

    length: int = 0
    digests: tuple[bytes, ...] = (digest(b""),)
    """One for each of `windows(length)`."""

    @classmethod
    def of(cls, content: Digests, length: int) -> "Fingerprint":
        return cls(length, tuple(content(window) or b"" for window in windows(length)))

    def extended(self, data: bytes, start: int) -> "Fingerprint":
        """Return the fingerprint up to the end of `data`, which starts at least WINDOW before ours ends."""
        marks, length = self.digests[:-1], start + len(data)
        added = (digest(data[a - start : b - start]) for a, b in windows(length)[len(marks) :])
        return Fingerprint(length, (*marks, *added))

    def ends(self, data: bytes) -> bool:
        """Whether these are the last bytes that the fingerprint stands for."""
        return digest(data[-WINDOW:]) == self.digests[-1]

    def agreement(self, content: Digests, marks: int | None = None) -> int | None:
        """Return how many leading bytes are known to match `content`, or None if it differs.

        That is `length` if `content` holds all of ours. `marks` limits the check to that many and the end.
        """
        *parts, end = zip(windows(self.length), self.digests, strict=True)
        agreed = 0
        for window, expected in (*islice(parts, marks), end):
            if (found := content(window)) is None:
                break
            if found != expected:
                return None
            agreed = window[1]
        else:
            return self.length
        return min(agreed, self.length - 1)
