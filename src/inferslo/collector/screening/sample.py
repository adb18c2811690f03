"""A few whole lines of each shape in a stream, for the questions that are too slow to ask of every line."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntFlag
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from inferslo.collector.columns.names import Names
from inferslo.collector.columns.texts import to_request_id, to_text
from inferslo.collector.findings import plain_keys
from inferslo.collector.screening.quoting import known_start, quotable
from inferslo.collector.screening.words import names_a_failure
from inferslo.records import Ints

RecordOf = Callable[[int], Mapping[str, Any]]
"""Parses one row's line again, with all its keys."""

_FIRST = 24
_THEN_EVERY = 1021  # A prime, so that it falls in with no rhythm of the lines.
_NEIGHBOURS = 16
_MAX_KEYS = 200
_MAX_DEPTH = 4
_MAX_TEXT = 32
_LABEL = re.compile(r"[A-Za-z][A-Za-z_.-]{0,29}(?: [A-Za-z_-]{1,16}){0,3}")
_LABEL_START = re.compile(r"[A-Za-z][A-Za-z_.-]{0,29}(?: [A-Za-z_-]{1,16}(?![^ :,]))?")


class Shape(IntFlag):
    """What a line has, and what became of it."""

    LATENCY = 1
    INFERENCE = 2
    """Tokens, a time to first token or a model."""
    ROUTE = 4
    STATUS = 8
    FAILED = 16
    ONLY_TIMED = 32
    """Ignored, since it has only a message and a duration."""
    UNREAD = 64
    """It has none of a request's fields."""


class Example(Struct, frozen=True):
    shape: Shape
    line: int
    label_key: str
    """The key of its message or, failing that, one such as `type`."""
    label: str
    """A pattern for that key's value: a few plain words, with `*` for whatever follows them. Never shown."""
    is_message: bool
    values: Mapping[str, Any]
    """By dotted key. Long texts and lists are there as `...`."""
    same_request: tuple[str, ...] = ()
    """The labels of the nearby counted lines that have its request id."""

    @property
    def quoted(self) -> str:
        """The pattern that a hint may show for the label."""
        is_free_text = self.is_message or self.label_key.rpartition(".")[2].lower() == "name"
        return quotable(self.label, is_free_text=is_free_text)


class Sample:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._examples: defaultdict[int, deque[Example]] = defaultdict(lambda: deque(maxlen=2 * _FIRST))
        self.lines: Counter[int] = Counter()
        """How many of each shape the stream has had."""
        self.last_line: dict[int, int] = {}
        self._labels: set[str] = set()
        """Up to two of those that counted lines have had."""

    def __iter__(self) -> Iterator[Example]:
        return (example for examples in self._examples.values() for example in examples)

    def weight(self, example: Example) -> float:
        """Return how many lines it stands for."""
        return self.lines[example.shape] / len(self._examples[example.shape])

    def add(
        self,
        rows: Ints,
        shapes: NDArray[np.uint8],
        lines: Sequence[int],
        ids: Sequence[Any] | None,
        record_of: RecordOf,
    ) -> bool:
        """Take some rows of a block, and a shape for each. Say whether any became an example."""
        added = False
        for shape in np.flatnonzero(np.bincount(shapes)).tolist():
            places, seen = np.flatnonzero(shapes == shape), self.lines[shape]
            self.lines[shape] += len(places)
            self.last_line[shape] = int(lines[int(rows[places[-1]])])
            early = max(_FIRST - seen, 0)
            for place in (
                *places[:early].tolist(),
                *places[early:][-(seen + early) % _THEN_EVERY :: _THEN_EVERY],
            ):
                row = int(rows[place])
                values = dict(islice(_flattened(record_of(row)), _MAX_KEYS))
                key, label, is_message = self._label(values)
                if len(self._labels) < 2 and shape < Shape.ONLY_TIMED:
                    self._labels.add(label)
                twins = _twins(place, rows, shapes, ids) if len(self._labels) > 1 and ids is not None else ()
                labels = tuple(self._label(dict(_flattened(record_of(twin))))[1] for twin in twins)
                values = {key: _short(values[key]) for key in plain_keys(values)}
                example = Example(Shape(shape), int(lines[row]), key, label, is_message, values, labels)
                self._examples[shape].append(example)
                added = True
        return added

    def _label(self, values: Mapping[str, Any]) -> tuple[str, str, bool]:
        markers = self._names.markers(values)
        # Without a level, `message` may be what a user typed.
        messages = [key for key in markers.messages if markers.levels or key not in markers.texts]
        for key in (*messages, *markers.kinds):
            if type(text := values[key]) is str:
                return key, _label_of(text), key in messages
        return "", "", False


def _label_of(text: str) -> str:
    if _LABEL.fullmatch(text):
        return text
    if not (start := _LABEL_START.match(text)):
        return ""
    known = known_start(text)
    return f"{max(start[0], known, key=len) if names_a_failure(known) else start[0]}*"


def _twins(place: int, rows: Ints, shapes: NDArray[np.uint8], ids: Sequence[Any]) -> list[int]:
    """Return a few of the nearby rows that are counted and have the same request id."""
    if to_request_id(own := ids[int(rows[place])]) is None or shapes[place] >= Shape.ONLY_TIMED.value:
        return []
    near = slice(max(place - _NEIGHBOURS, 0), place + _NEIGHBOURS)
    counted = rows[near][shapes[near] < Shape.ONLY_TIMED.value].tolist()
    return [row for row in counted if ids[row] == own and row != rows[place]][:4]


def _flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in islice(record.items(), _MAX_KEYS):
        if type(value) is dict and prefix.count(".") < _MAX_DEPTH:
            yield from _flattened(value, f"{prefix}{key[:100]}.")
        elif value is not None and value != "":
            yield prefix + key[:100], value


def _short(value: Any) -> Any:
    return value if 0 < len(to_text(value)) <= _MAX_TEXT else ...
