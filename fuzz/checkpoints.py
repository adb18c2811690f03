"""Stored read positions: they are damaged, a newer release's, or can be stored again."""

import zlib

from inferslo.collector.tail.checkpoint import Checkpoint, DamagedCheckpointError, Position, decode, encode
from inferslo.errors import UsageError


def check(data):
    # Next to nothing gets past zlib's checksum, so the content is tried by itself too.
    for stored in (data, zlib.compress(data)):
        try:
            again = encode(decode(stored))
        except DamagedCheckpointError:
            pass
        except UsageError as error:
            assert "--state" in str(error) and zlib.decompress(stored)[0] > 1
        else:
            assert encode(decode(again)) == again


def seeds():
    position = Position(
        b"*.log", b"/var/log", b"a.log.1", b"a.log", 7, state=b"{}", exhausted=(1, 2), lost_at=1.5
    )
    stored = encode(Checkpoint([b"*.log"], [position]))
    yield from (stored, zlib.decompress(stored))
