"""Taking off what a container runtime puts around each line, and joining the lines that it split."""

from collections.abc import Collection
from itertools import takewhile
from typing import Any

import msgspec

from inferslo.collector.contract import Decoded
from inferslo.collector.findings import reject
from inferslo.collector.framing.lines import Lines
from inferslo.collector.wrappers.base import Wrapper
from inferslo.collector.wrappers.cri import Cri
from inferslo.collector.wrappers.docker import Docker
from inferslo.collector.wrappers.prefixes import COMPOSE, JOURNAL, PREAMBLE, TIMESTAMPS
from inferslo.config.limits import Limits

WRAPPERS: dict[str, Wrapper] = {kind.name: kind for kind in (Cri(), Docker(), COMPOSE, JOURNAL, TIMESTAMPS)}

_FIRST_LINES = 20
"""A runtime's file may start with the end of a line, if someone has cut it."""
_PATIENCE = 1000
"""How many of the other stream's lines a fragment waits for its next part."""

_Line = tuple[bytes, int, str | None]


class _Fragment(msgspec.Struct):
    first: int
    last: int
    dropping: bool = False


class _State(msgspec.Struct, omit_defaults=True):
    name: str | None = None
    begun: bool = False
    """Whether a line has come without a prefix, after which none is looked for."""
    fragments: dict[str, _Fragment] = {}


class Unwrapper:
    """One for each stream of lines. What it yields must not depend on where the blocks were cut."""

    def __init__(self, limits: Limits, state: Any = None, *, keep_times: bool = False) -> None:
        """`keep_times` leaves alone the prefixes that an application may have written itself."""
        self._line_size = limits.line_size
        self._kinds = [
            kind for kind in WRAPPERS.values() if not (keep_times and kind in (JOURNAL, TIMESTAMPS))
        ]
        self._state = msgspec.convert(state or {}, _State)
        self._content: dict[str, bytearray] = {}
        self._times: dict[str, str | None] = {}

    @property
    def name(self) -> str | None:
        """The wrapper that was detected."""
        return self._state.name

    def unwrap(self, lines: Lines, out: Decoded) -> Lines:
        """Return the application's lines that these complete, with the wrapper's `times`."""
        if not (self.name or self._state.begun):
            lines = _past_preamble(lines, out)
        start = 0 if self.name or not lines else self._detect(lines)
        if self.name is None:
            return lines
        wrapper, fragments = WRAPPERS[self.name], self._state.fragments
        if not start and not fragments and (unwrapped := wrapper.whole(lines)) is not None:
            return unwrapped
        done: list[_Line] = []
        for index, (row, number) in enumerate(zip(lines.rows, lines.numbers, strict=True)):
            if fragments:
                for stream in [name for name, part in fragments.items() if number - part.last > _PATIENCE]:
                    done += self._end(stream)
            if index < start or (piece := wrapper.piece(row)) is None:
                if index >= start and wrapper.splits and row.strip():
                    message = (
                        f"the line is not as {self.name} writes them; check that nothing else writes here"
                    )
                    reject(out, number, "invalid_wrapper", message)
                elif index >= start and PREAMBLE.match(row):
                    out.ignored += bool(row.strip())
                else:
                    done.append((row[:-1], number, None))
                continue
            time, stream, content, ends = piece
            if ends and stream not in fragments:
                done.append((content, number, time))
                continue
            self._extend(stream, content, number, time, out)
            if ends:
                done += self._end(stream)
        return _block(done)

    def flush(self, out: Decoded) -> Lines:
        """The input has ended: return the unfinished lines as they are."""
        return _block([line for stream in list(self._state.fragments) for line in self._end(stream)])

    @property
    def waiting(self) -> Collection[int]:
        """The number of the first line of each unfinished fragment, which a snapshot reaches back to."""
        return [self._state.fragments[stream].first for stream in self._content]

    def replay(self, lines: Lines) -> None:
        """Rebuild the unfinished fragments after a restart.

        These are the lines from the earliest `waiting` one up to the snapshot, in one block or many.
        Whatever they completed has been counted already.
        """
        if self.name is None:
            return
        for piece, number in zip(map(WRAPPERS[self.name].piece, lines.rows), lines.numbers, strict=True):
            fragment = self._state.fragments.get(piece[1]) if piece else None
            if piece and fragment and not fragment.dropping and number >= fragment.first:
                self._content.setdefault(piece[1], bytearray()).extend(piece[2])
                self._times[piece[1]] = piece[0]

    def state(self) -> Any:
        """Return what to remember across a restart: JSON values, with none of the input's text."""
        return msgspec.to_builtins(self._state)

    def _detect(self, lines: Lines) -> int:
        """Look for a wrapper, and return the index of its first line."""
        state = self._state
        if state.begun and lines.numbers[0] > _FIRST_LINES:
            return 0
        for index, (row, number) in enumerate(zip(lines.rows, lines.numbers, strict=True)):
            if state.begun and number > _FIRST_LINES:
                break
            for wrapper in self._kinds:
                if (wrapper.splits or not state.begun) and wrapper.detect(row):
                    state.name = wrapper.name
                    return index
            state.begun = True
        return 0

    def _extend(self, stream: str, content: bytes, number: int, time: str | None, out: Decoded) -> None:
        fragment = self._state.fragments.setdefault(stream, _Fragment(number, number))
        fragment.last = number
        if fragment.dropping:
            return
        joined = self._content.setdefault(stream, bytearray())
        joined += content
        self._times[stream] = time
        if len(joined) > self._line_size:
            fragment.dropping = True
            del self._content[stream]
            message = (
                f"its parts add up to over {self._line_size:,} bytes; log less, or raise limits.line_size"
            )
            reject(out, fragment.first, "too_long", message)

    def _end(self, stream: str) -> list[_Line]:
        fragment, content = self._state.fragments.pop(stream), self._content.pop(stream, None)
        return [] if content is None else [(bytes(content), fragment.first, self._times[stream])]


def _past_preamble(lines: Lines, out: Decoded) -> Lines:
    skipped = list(takewhile(PREAMBLE.match, lines.rows))
    out.ignored += sum(not row.isspace() for row in skipped)
    return lines.take(range(len(skipped), len(lines))) if skipped else lines


def _block(lines: list[_Line]) -> Lines:
    return Lines.of(*zip(*lines, strict=True)) if lines else Lines(b"", ())
