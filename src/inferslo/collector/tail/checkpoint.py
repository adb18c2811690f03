"""The stored read positions, from which following resumes. They hold digests, and no log text."""

import zlib
from contextlib import suppress

import msgspec

from inferslo.collector.tail.fingerprint import Fingerprint
from inferslo.errors import UsageError

_VERSION = b"\x01"


class DamagedCheckpointError(Exception):
    """The positions cannot be decoded. Starting over would add every line to the stored counts again."""


class Position(msgspec.Struct, array_like=True):
    """How far one log has been read. It follows the content from file to file.

    Stored as an array: add fields at the end, with defaults. Names are bytes, as they need not be UTF-8.
    """

    source: bytes
    folder: bytes
    name: bytes
    home: bytes
    """The log's own name, before rotation: `app.log` for `app.log.1`."""
    inode: int = 0
    generation: int = 0
    read: Fingerprint = Fingerprint()
    seen: int = 0
    """The length that the content is known to have had."""
    held: int = 0
    state: bytes | None = None
    """With `held`, the decoder's snapshot."""
    finished: bool = True
    """Whether the decoder has been told of the end of input since it was last fed."""
    exhausted: tuple[int, int] | None = None
    """The size and mtime of an archive that has been read to its end."""
    skipped: bool = False
    """A long archive from before the first start: `read` covers its beginning, and none of it is wanted."""
    truncated: bool = False
    """Its file was emptied, so only a copy can continue it."""
    drained: bool = False
    """Its file was deleted and then read to the end, so nothing is missing if it is never found again."""
    lost_at: float | None = None
    """When we stopped expecting to find it."""
    pending: bool = False
    """Whether the decoder holds requests that wait for further lines. Part of its snapshot."""


class Checkpoint(msgspec.Struct, array_like=True):
    started: list[bytes] = []
    """The sources that have been followed before. A new source's already rotated files are skipped."""
    positions: list[Position] = []


def encode(checkpoint: Checkpoint) -> bytes:
    """The version is under zlib's checksum, so that damage cannot pass for a newer release."""
    return zlib.compress(_VERSION + msgspec.msgpack.encode(checkpoint), 1)


def decode(stored: bytes | None) -> Checkpoint:
    """Raises DamagedCheckpointError, or UsageError for a newer release's."""
    if stored is None:
        return Checkpoint()
    with suppress(zlib.error, msgspec.DecodeError):
        content = zlib.decompress(stored)
        if content[:1] > _VERSION:
            raise UsageError(
                "the state's read positions are from a newer release; upgrade, or use another --state"
            )
        return msgspec.msgpack.decode(content[1:], type=Checkpoint)
    raise DamagedCheckpointError("its read positions cannot be decoded")
