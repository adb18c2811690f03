"""The words that every part shares: requests, their columnar form, and telemetry samples."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

Labels = tuple[tuple[str, str], ...]
"""Label names with their values, in a fixed order. An empty value means unknown."""

LABELS = ("route", "model", "provider", "tenant", "priority")
FLAGS = ("stream", "cold_start", "degraded")
NUMBERS = (
    "ts",
    "latency_seconds",
    "ttft_seconds",
    "queue_wait_seconds",
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "cost_usd",
    "attempts",
)
ERROR_KIND = "error_kind"
"""A text column like the labels, which objectives cannot match or group by."""
ATTEMPT_COLUMNS = ("deployment", "will_retry")
"""A text and a flag that describe one attempt of a call. Objectives cannot use them either."""
MEASURES = ("latency", "ttft", "tpot", "queue_wait")

OTHER = "other"
"""The label value that takes whatever does not fit under a cardinality limit."""


class Outcome(IntEnum):
    """How a request ended. The numbers are stored in the ledger: add to them, never renumber."""

    OK = 0
    TIMEOUT = 1
    OOM = 2
    OVERLOADED = 3
    ERROR = 4
    CANCELLED = 5
    INVALID = 6

    @property
    def word(self) -> str:
        return self.name.lower()


@dataclass(slots=True, kw_only=True)
class Request:
    """One request. It has no field that could hold a prompt, a reply or an error's text."""

    outcome: Outcome = Outcome.OK
    ts: float | None = None
    """When the request ended, in epoch seconds."""
    latency_seconds: float | None = None
    ttft_seconds: float | None = None
    queue_wait_seconds: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    cached_input_tokens: float | None = None
    cache_write_tokens: float | None = None
    """Part of `input_tokens`, as `cached_input_tokens` is."""
    cache_write_1h_tokens: float | None = None
    """The part of `cache_write_tokens` that is kept for an hour, at a higher price."""
    cost_usd: float | None = None
    attempts: float | None = None
    error_kind: str | None = None
    route: str | None = None
    model: str | None = None
    provider: str | None = None
    tenant: str | None = None
    priority: str | None = None
    stream: bool | None = None
    cold_start: bool | None = None
    degraded: bool | None = None
    request_id: str | None = None
    call_id: str | None = None
    """Rows that share one are attempts of one request."""
    will_retry: bool | None = None
    """Whether another attempt follows this one."""
    deployment: str | None = None
    """Where a gateway sent this attempt."""
    traceparent: str | None = None


class BlindSpot(Struct, frozen=True):
    """Something that a source cannot see."""

    hides: Literal[
        "failures", "some_failures", "latency", "ttft", "queue_wait", "tokens", "requests", "slow_requests"
    ]
    """With `failures`, every request reads as ok, whatever its caller got. With `requests`, it is in doubt
    which lines are requests at all. With `slow_requests`, the times that are missing are the longest."""
    reason: str
    fix: str


NO_STATUS = BlindSpot(
    "failures",
    "no status or error was logged, so every request reads as ok",
    "log a status on every line, or map the log's own with --field status=NAME",
)


class LabelColumn(Struct, frozen=True):
    """A dictionary-encoded text column: row i holds `values[codes[i]]`, and "" is unknown.

    `values` may hold the same text twice, or text that no row uses.
    """

    codes: Ints
    values: Sequence[str]

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> LabelColumn:
        index: dict[str, int] = {}
        codes = [index.setdefault(text or "", len(index)) for text in texts]
        return cls(np.array(codes, dtype=np.int64), list(index))

    @classmethod
    def joined(cls, columns: Iterable[LabelColumn]) -> LabelColumn:
        """Return the columns end to end, with each text once and none that no row uses."""
        index: dict[str, int] = {}
        codes = [np.zeros(0, dtype=np.int64)]
        for column in columns:
            used = np.flatnonzero(np.bincount(column.codes, minlength=1)[: len(column.values)]).tolist()
            recoded = np.zeros(len(column.values), dtype=np.int64)
            recoded[used] = [index.setdefault(column.values[code], len(index)) for code in used]
            codes.append(recoded[column.codes])
        return cls(np.concatenate(codes), list(index))

    @classmethod
    def constant(cls, text: str, rows: int) -> LabelColumn:
        return cls(np.zeros(rows, dtype=np.int64), [text])


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Requests as columns of equal length, in the order read.

    A number is NaN when unknown, and otherwise finite and not negative: readers see to that.
    Treat the arrays as read-only, since one array may stand for several absent columns.
    """

    outcome: NDArray[np.uint8]
    ts: Floats
    latency_seconds: Floats
    ttft_seconds: Floats
    queue_wait_seconds: Floats
    input_tokens: Floats
    output_tokens: Floats
    cached_input_tokens: Floats
    cache_write_tokens: Floats
    cache_write_1h_tokens: Floats = field(default_factory=lambda: np.zeros(0))
    """Few sources have it, so it may be left out."""
    cost_usd: Floats
    attempts: Floats
    labels: Mapping[str, LabelColumn] = field(default_factory=dict)
    """Of LABELS, FLAGS ("true" or "false"), ERROR_KIND and ATTEMPT_COLUMNS, those that some row has."""
    request_ids: Sequence[str | None] | None = None
    """Read for a few rows only, so a reader may pass a lazy view. So may the next two."""
    call_ids: Sequence[str | None] | None = None
    traceparents: Sequence[str | None] | None = None
    blind_spots: tuple[BlindSpot, ...] = ()
    """What the source of these rows cannot see."""
    blind_rows: Mapping[BlindSpot, Mask] = field(default_factory=dict)
    """Further blind spots, which only some rows have."""
    names_only_failures: bool = False
    """Whether the source has shown that it leaves the status off good requests, which lifts NO_STATUS."""
    synthetic: bool = False
    """Whether these are the agent's own probes, which only probe objectives judge."""

    def __post_init__(self) -> None:
        if not len(self.cache_write_1h_tokens):
            object.__setattr__(self, "cache_write_1h_tokens", np.full(len(self), np.nan))

    @classmethod
    def of(cls, requests: Sequence[Request], *, synthetic: bool = False) -> Batch:
        """Turn rows into columns. Readers of high-volume formats build the columns directly."""
        numbers: dict[str, Any] = {
            name: _as_floats(list(map(attrgetter(name), requests))) for name in NUMBERS
        }
        labels = {}
        for name in (*LABELS, *FLAGS, ERROR_KIND, *ATTEMPT_COLUMNS):
            values = list(map(attrgetter(name), requests))
            if values.count(None) < len(values):
                labels[name] = LabelColumn.of(map(_FLAG_TEXT.get, values) if name in _BOOLEANS else values)
        call_ids = [request.call_id for request in requests]
        return cls(
            outcome=np.array([request.outcome for request in requests], dtype=np.uint8),
            labels=labels,
            request_ids=[request.request_id for request in requests],
            call_ids=call_ids if any(call_ids) else None,
            traceparents=[request.traceparent for request in requests],
            synthetic=synthetic,
            **numbers,
        )

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        """Return batches of real traffic end to end."""
        batches = batches or [cls.of([])]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(batch, name) for batch in batches])
            for name in ("outcome", *NUMBERS)
        }
        for name in _IDS:
            if all(getattr(batch, name) is None for batch in batches):
                continue
            parts = [getattr(batch, name) or [None] * len(batch) for batch in batches]
            plain = all(isinstance(part, list) for part in parts)
            columns[name] = list(chain.from_iterable(parts)) if plain else _EndToEnd(parts)
        names = dict.fromkeys(name for batch in batches for name in batch.labels)
        labels = {name: LabelColumn.joined(batch.label(name) for batch in batches) for name in names}
        blind = [(batch.blind(), np.zeros(len(batch), dtype=np.bool_)) for batch in batches]
        spots = dict.fromkeys(spot for own, _ in blind for spot in own)
        return cls(
            labels=labels,
            blind_rows={spot: np.concatenate([own.get(spot, none) for own, none in blind]) for spot in spots},
            names_only_failures=any(batch.names_only_failures for batch in batches),
            **columns,
        )

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def ok(self) -> Mask:
        return np.asarray(self.outcome == Outcome.OK.value)

    @cached_property
    def tpot_seconds(self) -> Floats:
        """Time per output token after the first; unknown for replies of under two tokens."""
        decoding = self.latency_seconds - self.ttft_seconds
        known = (self.output_tokens > 1) & (decoding >= 0)
        unknown = np.full(len(self), np.nan)
        return np.asarray(np.divide(decoding, self.output_tokens - 1, out=unknown, where=known))

    def blind(self) -> dict[BlindSpot, Mask]:
        """Return every blind spot with its rows."""
        return {**self.blind_rows, **{spot: np.ones(len(self), dtype=np.bool_) for spot in self.blind_spots}}

    def measure(self, name: str) -> Floats:
        """Return one of MEASURES, in seconds."""
        seconds: Floats = getattr(self, f"{name}_seconds")
        return seconds

    def label(self, name: str) -> LabelColumn:
        """Return one of LABELS or FLAGS, all unknown if the batch lacks it."""
        return self.labels.get(name) or LabelColumn.constant("", len(self))

    def flag(self, name: str) -> Mask:
        """Return the rows where one of FLAGS is known to be true."""
        if (column := self.labels.get(name)) is None:
            return np.zeros(len(self), dtype=np.bool_)
        return np.array([value == "true" for value in column.values], dtype=np.bool_)[column.codes]

    def combinations(self, names: Sequence[str]) -> tuple[Ints, list[Labels]]:
        """Return each row's index into the combinations of these labels, listed as first seen."""
        codes = np.zeros(len(self), dtype=np.int64)
        found: list[Labels] = [()]
        for name in names:
            column = self.label(name)
            width = len(column.values)
            keys = codes * width + column.codes if len(found) > 1 else column.codes
            pairs, codes = _rank_by_first_sight(keys, len(found) * width)
            found = [(*found[pair // width], (name, column.values[pair % width])) for pair in pairs.tolist()]
        return codes, found

    def take(self, rows: Ints) -> Batch:
        """Return these rows as a new batch."""
        picked = rows.tolist()
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in ("outcome", *NUMBERS)}
        for name in _IDS:
            texts = getattr(self, name)
            columns[name] = None if texts is None else [texts[row] for row in picked]
        labels = {name: LabelColumn(old.codes[rows], old.values) for name, old in self.labels.items()}
        blind = {spot: mask[rows] for spot, mask in self.blind_rows.items()}
        return replace(self, labels=labels, blind_rows=blind, **columns)

    def request(self, row: int) -> Request:
        """Return one row. Too slow to call for every request."""
        values: dict[str, Any] = {}
        for name in NUMBERS:
            number = float(getattr(self, name)[row])
            values[name] = None if number != number else number
        for name, column in self.labels.items():
            text = column.values[column.codes[row]]
            values[name] = (text == "true" if name in _BOOLEANS else text) if text else None
        return Request(
            outcome=Outcome(self.outcome[row]),
            request_id=None if self.request_ids is None else self.request_ids[row],
            call_id=None if self.call_ids is None else self.call_ids[row],
            traceparent=None if self.traceparents is None else self.traceparents[row],
            **values,
        )

    def requests(self) -> list[Request]:
        """Return every row, several times as fast as `request` would."""
        columns: dict[str, Iterable[Any]] = {"outcome": map(_OUTCOMES.__getitem__, self.outcome.tolist())}
        for name in NUMBERS:
            if not (unknown := np.isnan(numbers := getattr(self, name))).all():
                columns[name] = np.where(unknown, np.array(None), numbers).tolist()
        for name, column in self.labels.items():
            values = [
                (text == "true" if name in _BOOLEANS else text) if text else None for text in column.values
            ]
            columns[name] = map(values.__getitem__, column.codes.tolist())
        columns |= {name.removesuffix("s"): ids for name in _IDS if (ids := getattr(self, name)) is not None}
        return [
            Request(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
        ]


@dataclass(frozen=True, slots=True)
class Sample:
    """One telemetry reading, named as it is on /metrics."""

    ts: float
    name: str
    labels: Labels
    value: float


class _EndToEnd(Sequence[str | None]):
    """Joins lazy views without reading their rows."""

    def __init__(self, parts: Sequence[Sequence[str | None]]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str | None]:
        return chain.from_iterable(self._parts)

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        part = bisect_right(self._starts, row) - 1
        return self._parts[part][row - self._starts[part]]


_IDS = ("request_ids", "call_ids", "traceparents")
_BOOLEANS = (*FLAGS, "will_retry")
_FLAG_TEXT = {True: "true", False: "false"}
_OUTCOMES = tuple(Outcome)


def _as_floats(values: list[float | None]) -> Floats:
    unknown = values.count(None) == len(values)  # NumPy is slow to convert None.
    return np.full(len(values), np.nan) if unknown else np.array(values, dtype=np.float64)


def _rank_by_first_sight(keys: Ints, bound: int) -> tuple[Ints, Ints]:
    """Return the distinct keys in order of appearance, and each row's index among them."""
    if bound > 4 * len(keys):
        distinct, keys = np.unique(keys, return_inverse=True)
    else:
        distinct = np.arange(bound)
    first = np.full(len(distinct), len(keys))
    for head in (keys[: 16 * len(distinct)], keys):
        np.minimum.at(first, head, np.arange(len(head)))
        if len(head) == len(keys) or first.max() < len(keys):  # As a rule, every key comes early.
            break
    order = np.argsort(first)[: np.count_nonzero(first < len(keys))]
    rank = np.empty(len(distinct), dtype=np.int64)
    rank[order] = np.arange(len(order))
    return distinct[order], rank[keys]
