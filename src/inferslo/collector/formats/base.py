"""What a log format has to do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.framing.lines import Lines
from inferslo.records import BlindSpot, Mask

PREFIX = r"""[^\n"'{]{0,200}?"""
"""What a logger, a runtime or a viewer may put before a line. It ends where quoted text could begin."""


class Format(ABC):
    """Reads its lines of one stream. Its results must not depend on where the blocks were cut.

    A format finds raw values and hands them to `self.builder.add`, under the request line's names.
    It adds other lines to `out.ignored`, or passes them to `findings.reject`, and never raises.
    """

    name: ClassVar[str]
    """What `format:` calls it. When `pattern:` is set, the format named `regex` is used."""
    markers: ClassVar[Sequence[bytes]] = ()
    """One of these is in every line that `detect` accepts, which spares asking it of the others.

    Those for its JSON lines start with a quote.
    """
    text_only: ClassVar[bool] = False
    """Whether none of its lines is a JSON object."""
    yields: ClassVar[bool] = False
    """Whether its requests are too vague to be matched with another format's, and give way to any."""
    shares_stream: ClassVar[bool] = False
    """Whether an application's own request lines are expected among its lines."""
    blind_spots: Sequence[BlindSpot] = ()
    notes: ClassVar[Sequence[str]] = ()
    """What else `inspect` should say of this log."""

    def __init__(self, builder: Builder, state: Any = None) -> None:
        """Start a stream, or resume from `state()`. The builder has the source's `reading` and `limits`."""
        self.builder = builder

    @classmethod
    @abstractmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        """Say whether this one line proves the format. If so, it is the first line that `read` gets."""

    @classmethod
    def is_banner(cls, line: str) -> bool:
        """Say whether this could be the server starting up, which makes detection wait much longer."""
        return False

    def claim(self, lines: Lines) -> Mask:
        """Return the lines that are this format's, so that no other gets them. It changes nothing."""
        if self.markers:
            return lines.holding(self.markers)
        return np.array([self.detect(line, self.builder) for line in lines.texts], dtype=np.bool_)

    def replaces(self, other: "Format") -> bool:
        """Say whether this format, once detected, explains the lines that were taken for the other."""
        return False

    @abstractmethod
    def read(self, lines: Lines, out: Decoded) -> None:
        """Read the lines that it claimed, and perhaps some that no format did."""

    def flush(self, out: Decoded) -> None:  # noqa: B027 - most formats hold nothing back
        """The input has ended: deliver whatever was waiting for more lines."""

    def tick(self, now: float, out: Decoded) -> None:  # noqa: B027
        """The log has been read to its end: deliver whatever has waited too long for more lines."""

    @property
    def pending(self) -> bool:
        """Whether `tick` has anything to wait for."""
        return False

    @property
    def may_be_embedded(self) -> bool:
        """For a format that yields: whether even its first requests should wait for a better account."""
        return True

    def restarts(self, lines: Lines) -> Sequence[int]:
        """For a format that yields: the indexes of the lines in which its server says that it has started."""
        return ()

    @property
    def is_frugal(self) -> bool:
        """Whether it reads this stream in so little memory that it can be given larger blocks."""
        return False

    @property
    def waiting(self) -> Collection[int]:
        """The number of the first line of an unfinished record whose text is needed.

        After a restart `read` gets the lines from there again, so none of them may have been counted.
        A format that can keep its unfinished work as numbers puts that in `state` instead.
        """
        return ()

    def state(self) -> Any:
        """Return what to remember across a restart: JSON values, with none of the input's text."""
        return None

    def mapping(self) -> Mapping[str, Sequence[str]]:
        """Return where in the log each field has come from so far."""
        return self.builder.used
