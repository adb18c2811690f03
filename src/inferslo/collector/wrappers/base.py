"""What a wrapper has to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from inferslo.collector.framing.lines import Lines

Piece = tuple[str | None, str, bytes, bool]
"""A time, the stream's name, some content, and whether the application's line ends with it."""


class Wrapper(ABC):
    name: str
    splits: bool = False
    """Whether a runtime writes the whole file, cutting long lines up. Any other line in it is damage."""

    @abstractmethod
    def detect(self, row: bytes) -> bool: ...

    @abstractmethod
    def whole(self, lines: Lines) -> Lines | None:
        """Unwrap a block at once, or return None if some line needs `piece`."""

    @abstractmethod
    def piece(self, row: bytes) -> Piece | None:
        """Unwrap one line, or return None if it is not wrapped."""


def as_texts(times: Sequence[bytes]) -> list[str]:
    return b"\n".join(times).decode().split("\n")
