"""Short decimal numbers, read from all their digits at once."""

import numpy as np

from inferslo.collector.framing.cells import Texts
from inferslo.collector.framing.scanner import before_first
from inferslo.records import Floats, Mask

_ZEROS, _UP_TO_128, _HIGH_BITS = (np.uint64(byte * 0x0101010101010101) for byte in (ord("0"), 118, 128))
_MERGES = [
    (np.uint64(10**digits << 8 * digits | 1), np.uint64(8 * digits), np.uint64(mask))
    for digits, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0x00000000FFFFFFFF))
]
"""Each joins neighbouring numbers into one of twice the digits."""
_POWERS = 10.0 ** np.arange(9)


def short_decimals(texts: Texts, *, points: bool = True) -> tuple[Mask, Floats]:
    """Return which texts are unsigned JSON numbers of up to 8 characters and no exponent, and their values.

    The digits and the power of ten are both exact, so their quotient is rounded as `float` would round it.
    """
    word, length = texts.words[0], texts.lengths.astype(np.uint8)
    digits, whole, count, plain = word ^ _ZEROS, length, length, length <= 8
    if points and (before_point := before_first(word, b".")).min() < 2**64 - 1:
        whole = np.minimum(np.bitwise_count(before_point) // 8, length)
        count = length - (whole < length)
        plain &= whole + 1 != length
        # Close the gap that the point leaves.
        digits ^= (digits ^ (digits >> 8)) & ~before_point
    plain &= (whole == 1) | ((whole > 1) & (word.astype(np.uint8) != ord("0")))
    # Now there are eight digits, with leading zeros, if every byte is under 10.
    digits <<= (64 - 8 * count).astype(np.uint64)
    plain &= ((digits + _UP_TO_128) | digits) & _HIGH_BITS == 0
    for factor, shift, mask in _MERGES:
        digits *= factor
        digits >>= shift
        digits &= mask
    numbers = digits.view(np.int64).astype(np.float64)
    if count is not whole:
        numbers /= _POWERS.take((count - whole).astype(np.intp), mode="clip")
    return plain, numbers
