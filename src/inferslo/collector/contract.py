"""The seam between getting bytes (files, pipes, pushes) and understanding them (formats)."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from inferslo.config.sources import Reading
from inferslo.ledger.ingest.delivery import Decoded, Delivery, Notice, Rejection

__all__ = [
    "Decoded",
    "Decoder",
    "Delivery",
    "Input",
    "MakeDecoder",
    "Notice",
    "Rejection",
    "Snapshot",
    "SourceHealth",
]


class Snapshot(Struct, frozen=True):
    """Lets a decoder carry on after a restart. It is stored, so it holds none of the input's text.

    A new decoder, given `state` and fed the last `held` bytes again and then the rest of the input,
    yields exactly what this one would have yielded from the rest.
    """

    held: int
    state: bytes
    pending: bool = False
    """Whether requests are waiting for further lines, so that the decoder needs `tick`."""


class Decoder(Protocol):
    """Reads one stream from its first byte. No input makes it raise."""

    def feed(self, data: bytes) -> Decoded:
        """Take the next bytes, cut anywhere. An unfinished line waits for the next call."""

    def finish(self) -> Decoded:
        """The input has ended: read what was waiting. Feeding more afterwards starts a new line."""

    def tick(self, now: float) -> Decoded:
        """The input has nothing more for now: deliver the requests that have waited too long for more."""

    def hand_over(self) -> bytes:
        """The log has been rotated: give up its unfinished requests, as the next file's first state."""

    def snapshot(self) -> Snapshot: ...


MakeDecoder = Callable[[Reading, bytes | None], Decoder]
"""Returns a decoder for a new stream, or, given a snapshot's state, for one that is resumed."""


class SourceHealth(Struct, frozen=True):
    source: str
    files: int
    """How many streams are open."""
    unread_bytes: int
    problem: str | None = None
    """Why something cannot be read right now, and the fix."""


class Input(Protocol):
    """Something that the agent's loop polls. Nothing here blocks, sleeps or reads a clock."""

    def poll(self, now: float) -> Sequence[Delivery]:
        """Read a bounded amount of what is new, about one block."""

    @property
    def behind(self) -> bool:
        """Whether the last poll left something unread, so that the next should come at once."""

    def checkpoint(self) -> bytes | None:
        """Return the position after everything delivered so far, or None if the last one still holds.

        The agent stores it in the same transaction as the counts of those deliveries.
        """

    def health(self) -> Sequence[SourceHealth]: ...

    def close(self) -> None: ...
