"""Compressed values. Their checksums show damage inside a row, which SQLite does not see."""

import zlib

from inferslo.ledger.database import DamageError


def decompress(blob: bytes) -> bytes:
    try:
        return zlib.decompress(blob)
    except (zlib.error, TypeError):
        raise DamageError("some of its records cannot be unpacked") from None


def is_intact(blob: bytes) -> bool:
    try:
        decompress(blob)
    except DamageError:
        return False
    return True
