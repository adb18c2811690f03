"""Taking off what a container runtime puts around each line. For now every line passes unchanged."""

from collections.abc import Collection
from typing import Any

from inferslo.collector.contract import Decoded
from inferslo.collector.framing.lines import Lines
from inferslo.config.limits import Limits


class Unwrapper:
    """One for each stream of lines. What it yields must not depend on where the blocks were cut."""

    def __init__(self, limits: Limits, state: Any = None) -> None:
        self.name: str | None = None
        """The wrapper that was detected."""

    def unwrap(self, lines: Lines, out: Decoded) -> Lines:
        """Return the application's lines that these complete, with the wrapper's `times`."""
        return lines

    def flush(self, out: Decoded) -> Lines:
        """The input has ended: return the unfinished lines as they are."""
        return Lines(b"", ())

    @property
    def waiting(self) -> Collection[int]:
        """The number of the first line of each unfinished fragment.

        A snapshot reaches back to the earliest, so give a fragment up before it is far behind.
        """
        return ()

    def replay(self, lines: Lines) -> None:
        """Rebuild the unfinished fragments after a restart.

        These are the lines from the earliest `waiting` one up to the snapshot, in one block or many.
        Whatever they completed has been counted already.
        """

    def state(self) -> Any:
        """Return what to remember across a restart: JSON values, with none of the input's text."""
        return None
