"""What a source hands to the ingest pipeline."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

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


@dataclass(frozen=True, slots=True)
class Delivery:
    """One step of reading one stream."""

    source: str
    """The configured path or glob, or the receiver's name. Used as a metric label."""
    origin: str
    """The file itself, for messages."""
    decoded: Decoded
    written_at: float | None = None
    """When the stream was last written, if known. Lines without a time get this one."""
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
