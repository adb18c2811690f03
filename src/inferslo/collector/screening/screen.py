"""Sets an application's other lines aside, and watches for those that cannot be told from its requests.

What becomes of a line depends on that line alone. What is in doubt depends on the stream so far, and changes
no count: it ends a command that reads files, and keeps the agent from calling an objective met.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from inferslo.collector.columns.markers import Markers
from inferslo.collector.columns.names import Names, Origin, names_for
from inferslo.collector.columns.texts import to_flag
from inferslo.collector.framing.cells import Spliced
from inferslo.collector.screening import doubts, words
from inferslo.collector.screening.block import INFERENCE, Block
from inferslo.collector.screening.losses import Losses
from inferslo.collector.screening.pushed import PushedLines
from inferslo.collector.screening.sample import RecordOf, Sample, Shape
from inferslo.config.sources import NOT, Reading
from inferslo.instrument.outcomes import fold, of_status
from inferslo.records import BlindSpot, Mask

_MIN_LINES = 5
"""How many doubtful lines a stream that has not ended must show, so that a start-up message is no alarm."""


class Screen:
    """One for each stream of JSON, logfmt or CSV."""

    def __init__(self, names: Names, reading: Reading, pushed: PushedLines | None = None) -> None:
        self._names, where = names, reading.where
        self._statuses = {fold(status): outcome.word for status, outcome in reading.statuses.items()}
        self._sample, self._pushed = Sample(names), pushed
        self.losses = Losses()
        markers = names.markers(where)
        self.told = any(
            "*" in patterns or (key in (*markers.messages, *markers.kinds) and patterns[0][:1] != NOT)
            for key, patterns in where.items()
        )
        """Whether `where:` names the requests' lines, and does not only narrow them."""
        mapped = names.mapped.get("latency")
        self._has_own_latency = mapped is not None and not names_for(()).wants(mapped[0])
        """Whether the source maps the latency to a key that other lines are unlikely to have."""
        self._doubts: tuple[BlindSpot, ...] | None = ()
        self._known: Collection[str] = ()

    def with_marked_failures(self, block: Block) -> Block:
        """Return the block with an error for each row that a flag, level or message marks as failed."""
        markers, columns, origins = (
            self._names.markers(block.columns),
            dict(block.columns),
            dict(block.origins),
        )
        marked = {key: (word, block.says([key], _is_set(key), ~block.none())) for key, word in markers.flags}
        if markers.levels and (undecided := ~block.has("status")).any():
            undecided &= block.has("latency", *INFERENCE) | self.told
            marked |= {
                key: ("error", block.says([key], words.is_error_level, undecided)) for key in markers.levels
            }
            marked |= {
                key: (
                    "error",
                    block.says(
                        [key], words.says_its_request_failed, undecided & block.filled(markers.levels)
                    ),
                )
                for key in markers.messages
            }
        for key, (word, mask) in marked.items():
            if len(rows := np.flatnonzero(mask)):
                columns[f"{key}: {word}"] = Spliced([(rows, [word] * len(rows))], block.rows)
                origins["error"] = [*origins.get("error", ()), Origin(f"{key}: {word}")]
        return block if len(columns) == len(block.columns) else Block(columns, origins, block.rows)

    def logged(self, block: Block) -> Mask:
        """Return the rows that a logger wrote: they have a message or a level."""
        markers = self._names.markers(block.columns)
        return block.filled([*markers.messages, *markers.levels])

    def requests(
        self,
        block: Block,
        rows: Mask,
        unread: Mask,
        failed: Mask,
        lines: Sequence[int],
        record_of: RecordOf,
        has_other_keys: bool,
    ) -> Mask:
        """Return those of these rows that count. `unread` are the rows with none of a request's fields."""
        markers = self._names.markers(block.columns)
        other, timed = self._other_lines(block, markers, rows, failed)
        counted = rows & ~other
        # Lines that have nothing but a request's fields leave nothing in doubt.
        if has_other_keys or markers.messages or (self._pushed and self._pushed.lines):
            shapes = _shapes(block, failed, timed)
            if unread.any():
                alarmed = block.says(markers.levels, words.is_error_level, unread) | failed
                shapes = np.where(unread, Shape.UNREAD + Shape.FAILED * alarmed, shapes)
            watched = np.flatnonzero(counted | timed | unread)
            ids = next((block.columns[key] for key in block.keys("request_id")), None)
            if len(watched) and self._sample.add(watched, shapes[watched], lines, ids, record_of):
                self._doubts = None
            if len(watched) and self._pushed and not self.told:
                self._pushed.add(watched, shapes[watched], ids, record_of)
        return counted

    def _other_lines(self, block: Block, markers: Markers, rows: Mask, failed: Mask) -> tuple[Mask, Mask]:
        """Return the rows that are no requests, and those of them that have only a message and a duration."""
        other = block.says(block.keys("status")[:1], self._is_unfinished, rows & failed)
        if self.told or not markers.messages:
            return other, block.none()
        keys = markers.messages
        # Without a level, `message` may be what a user typed.
        logged = block.filled([*markers.levels, *(key for key in keys if key not in markers.texts)])
        rows = rows & logged & block.filled(keys) & ~block.has(*INFERENCE)
        rows &= ~(block.has("route") & block.has("status"))
        other |= block.says(keys, words.names_other_work, rows)
        if self._has_own_latency:
            return other, block.none()
        timed = rows & ~other & ~failed & ~block.has("status", "error", "route", "model", "queue_wait")
        timed &= ~block.says(keys, words.names_a_request, timed)
        return other | timed, timed

    def doubts(
        self, used: Mapping[str, Sequence[str]], unused: Collection[str], *, ended: bool = False
    ) -> tuple[BlindSpot, ...]:
        """`used` has the keys of each field that the stream has shown."""
        known = {*self._names.mapped, *used.keys() & {"error"}}
        if ended or self._doubts is None or known != self._known:
            taken = {key for keys in used.values() for key in keys}
            lines = () if self.told else doubts.about_lines(self._sample, used, 1 if ended else _MIN_LINES)
            self._doubts = (*lines, *doubts.about_keys(self._sample, known, unused, taken, self._outcome_of))
            self._known = known
        found = self._doubts or (self._pushed.doubts(used, _MIN_LINES) if self._pushed else ())
        return (*found, *self.losses.doubts(1 if ended else _MIN_LINES))

    def _is_unfinished(self, status: str) -> bool:
        return words.is_unfinished(status) and self._outcome_of(status) is None

    def _outcome_of(self, status: str) -> str | None:
        return verdict.outcome if (verdict := of_status(status, self._statuses)) else None


def _shapes(block: Block, failed: Mask, timed: Mask) -> NDArray[np.uint8]:
    parts = {
        Shape.LATENCY: block.timed,
        Shape.INFERENCE: block.has(*INFERENCE, "model"),
        Shape.ROUTE: block.has("route"),
        Shape.STATUS: block.has("status"),
        Shape.FAILED: failed,
        Shape.ONLY_TIMED: timed,
    }
    shapes = np.zeros(block.rows, dtype=np.uint8)
    for part, mask in parts.items():
        shapes |= mask.view(np.uint8) * np.uint8(part)
    return shapes


def _is_set(key: str) -> Callable[[str], bool]:
    """`timeout: 1` is a setting, and `is_timeout: 1` a flag."""
    is_setting = key.rpartition(".")[2].lower() == "timeout"
    return lambda text: text.lower() == "true" if is_setting else to_flag(text) == "true"
