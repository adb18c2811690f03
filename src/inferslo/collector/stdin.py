"""Reads standard input, without waiting for a writer that has nothing to say."""

import os
import select
import stat
from collections.abc import Sequence

from msgspec import Struct

from inferslo.collector.contract import Decoded, Delivery, MakeDecoder, SourceHealth
from inferslo.config.sources import Source

_BLOCK = 1 << 20
_FULL_PIPE = 1 << 15
_REFILL_SECONDS = 0.05
"""A writer that filled the pipe needs a moment to wake. Left until the next poll, it would crawl."""


class Unfinished(Struct, frozen=True):
    """What another reader needs to carry on, even in the middle of a line."""

    decoder_state: bytes | None
    held: bytes
    ended: bool


class Stdin:
    """The descriptor is shared with other processes, so its flags stay as they are and it is not closed."""

    def __init__(self, source: Source, make_decoder: MakeDecoder, fd: int = 0) -> None:
        self._source = source.path
        self._decoder = make_decoder(source, None)
        self._held = bytearray()
        """The last bytes read, which the decoder has yet to make a request of."""
        self._fd = fd
        self._problem: str | None = None
        self._emptied_at: float | None = None
        """When the pipe was last found with no backlog, since its first lines came."""
        self.behind = False
        self.ended = False
        """Whether the end of the input, with its last line, has been delivered."""

    def unfinished(self) -> Unfinished:
        return Unfinished(self._decoder.snapshot().state, bytes(self._held), self.ended)

    def resume(self, earlier: Unfinished, source: Source, make_decoder: MakeDecoder) -> Delivery:
        """Carry on from another reader. Return what its last bytes give under these settings."""
        self._decoder = make_decoder(source, earlier.decoder_state)
        decoded, self.ended = self._decoder.feed(earlier.held), earlier.ended
        self._hold(earlier.held)
        return Delivery(self._source, "standard input", decoded)

    def poll(self, now: float) -> Sequence[Delivery]:
        if self.ended:
            return []
        data, wait = bytearray(), 0.0
        written_at = None
        try:
            status = os.fstat(self._fd)
            written_at = status.st_mtime if stat.S_ISREG(status.st_mode) else None
            while len(data) < _BLOCK and not self.ended and self._is_readable(wait):
                chunk = os.read(self._fd, _BLOCK - len(data))
                data += chunk
                self.ended, wait = not chunk, _REFILL_SECONDS * (len(chunk) >= _FULL_PIPE)
        except BlockingIOError:
            pass  # Another reader was quicker.
        except OSError as error:
            self._problem = f"cannot read standard input: {error.strerror}; pipe a log in, or name a file"
            self.ended = True
        # A pipe holds only 64 KiB, so a writer that filled it is waiting with more.
        self.behind = len(data) >= _FULL_PIPE and not self.ended
        results = [self._decoder.feed(bytes(data))] if data else []
        if self.ended:
            results.append(self._decoder.finish())
        elif not self.behind and (late := self._decoder.tick(now)) != Decoded():
            results.append(late)
        if results:
            self._hold(data)
        # The first lines may be an old log's, and so may those that come with the end of the input.
        before, keeping_up = self._emptied_at, not (self.behind or self.ended)
        self._emptied_at = now if keeping_up and (data or before is not None) else None
        within = now - before if keeping_up and before is not None else None
        return [
            Delivery(self._source, "standard input", decoded, written_at, appended_within=within)
            for decoded in results
        ]

    def _hold(self, fed: bytes | bytearray) -> None:
        """Keep only the bytes that the decoder has yet to count."""
        self._held += fed  # In place: a pipe brings a long line in hundreds of reads.
        del self._held[: max(len(self._held) - self._decoder.snapshot().held, 0)]

    def _is_readable(self, wait_seconds: float) -> bool:
        return bool(select.select([self._fd], [], [], wait_seconds)[0])

    def checkpoint(self) -> None:
        """What has been read from a pipe cannot be read again, so there is no position to keep."""

    def health(self) -> Sequence[SourceHealth]:
        return [SourceHealth(self._source, files=int(not self.ended), unread_bytes=0, problem=self._problem)]

    def close(self) -> None:
        self.behind = False
