"""The seam between getting bytes (files, pipes, pushes) and understanding them (formats)."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from msgspec import Struct

from inferslo.config.sources import Reading
from inferslo.records import Batch


@dataclass(frozen=True, slots=True)
class Rejection:
    """A line that could not be read. It never quotes the line."""

    line: int
    """Counted from 1 at the start of the input."""
    reason: str
    """One of a small fixed set of snake_case words, used as a metric label."""
    message: str
    """The cause and the fix."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the operator should hear once, although the requests still count."""

    kind: str
    """One of a small fixed set of snake_case words, used as a metric label."""
    message: str
    """Says the same each time, so that repeats can be folded: numbers go in `count`."""
    count: int = 1


@dataclass(slots=True)
class Decoded:
    """What some input held."""

    batches: list[Batch] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    """Every rejected line, by reason."""
    rejections: list[Rejection] = field(default_factory=list)
    """The first few for each reason."""
    ignored: int = 0
    """Lines that are understood and are not requests."""
    notices: list[Notice] = field(default_factory=list)

    @property
    def requests(self) -> int:
        return sum(map(len, self.batches))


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


@dataclass(frozen=True, slots=True)
class Delivery:
    """One step of reading one stream."""

    source: str
    """The configured path or glob, or the receiver's name. Used as a metric label."""
    origin: str
    """The file itself, for messages."""
    decoded: Decoded
    written_at: float | None = None
    """When the stream was last written, if known. It stands in for missing timestamps."""
    fresh_requests: int | None = None
    """In a backlog, how many of the last requests can be taken to be that recent. None is all."""
    appended_within: float | None = None
    """If the stream was at its end before these lines and is again: how many seconds lie between."""
    unread_bytes: int = 0
    """What is left in the stream's file."""

    @classmethod
    def joined(cls, steps: Sequence["Delivery"]) -> "Delivery":
        """Return consecutive steps of one stream as one, with one batch."""
        if len(steps) == 1 and len(steps[0].decoded.batches) < 2:
            return steps[0]
        parts = [step.decoded for step in steps]
        decoded = Decoded(
            [Batch.joined([batch for part in parts for batch in part.batches])],
            sum((part.rejected for part in parts), Counter()),
            [rejection for part in parts for rejection in part.rejections],
            sum(part.ignored for part in parts),
            [notice for part in parts for notice in part.notices],
        )
        return replace(steps[-1], decoded=decoded)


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
