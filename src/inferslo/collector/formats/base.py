"""What a log format has to do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.framing.lines import Lines


class Format(ABC):
    """Reads one stream. Its results must not depend on where the blocks were cut.

    A format finds raw values and hands them to `self.builder.add`, under the request line's names.
    It adds other lines to `out.ignored`, or passes them to `findings.reject`, and never raises.
    """

    name: ClassVar[str]
    """What `format:` calls it. When `pattern:` is set, the format named `regex` is used."""
    chatty: ClassVar[bool] = True
    """Whether lines that are not requests are normal, so that those before detection count as ignored."""
    notes: ClassVar[Sequence[str]] = ()
    """What this log cannot tell, and what to switch on."""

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

    @abstractmethod
    def read(self, lines: Lines, out: Decoded) -> None: ...

    def flush(self, out: Decoded) -> None:  # noqa: B027 - most formats hold nothing back
        """The input has ended: deliver whatever was waiting for more lines."""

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
