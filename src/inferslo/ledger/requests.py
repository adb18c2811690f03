"""The sample of requests that diagnosis works from. The agent keeps the last minutes; a backtest, all."""

import math
import sqlite3
import zlib

import msgspec
import numpy as np

from inferslo.advice.history import Baseline
from inferslo.advice.sample import Sampled
from inferslo.ledger.blobs import decompress, is_intact
from inferslo.records import NUMBERS, Batch, LabelColumn
from inferslo.units import HOUR


class _Stored(msgspec.Struct):
    """Columns as little-endian bytes. A number that an older release did not store is unknown."""

    outcome: bytes
    bad: bytes
    weight: bytes
    numbers: dict[str, bytes]
    labels: dict[str, tuple[bytes, list[str]]]
    request_ids: list[str | None]


class RequestSamples:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, requests: Sampled) -> None:
        """Store a row for each hour that the requests, which are in order of time, end in."""
        hour = np.ceil(requests.batch.ts / HOUR)
        for rows in np.split(np.arange(len(requests)), np.flatnonzero(np.diff(hour)) + 1):
            if len(rows):
                part = requests.take(rows)
                row = (float(part.batch.ts[-1]), _pack(part))
                self._db.execute("INSERT INTO request_samples VALUES (?, ?)", row)

    def between(self, start: float, stop: float) -> Sampled:
        """Return the rows whose last request ended after `start`, up to and including `stop`."""
        query = "SELECT requests FROM request_samples WHERE last_at > ? AND last_at <= ?"
        return Sampled.joined([_unpack(blob) for (blob,) in self._db.execute(query, (start, stop))]).thinned()

    def hours(self) -> list[int]:
        times = self._db.execute("SELECT last_at FROM request_samples")
        return sorted({math.ceil(last_at / HOUR) - 1 for (last_at,) in times})

    def keep(self, start: float, stop: float) -> None:
        self._db.execute("DELETE FROM request_samples WHERE last_at <= ? OR last_at > ?", (start, stop))


def pack_baseline(baseline: Baseline) -> bytes:
    return msgspec.msgpack.encode((baseline.next_minute, _pack(baseline.requests)))


def unpack_baseline(stored: bytes) -> Baseline | None:
    """Return None for a damaged one. It is learned anew, which costs less than salvaging the ledger."""
    next_minute, requests = msgspec.msgpack.decode(stored)
    return Baseline(_unpack(requests), next_minute) if is_intact(requests) else None


def _pack(requests: Sampled) -> bytes:
    batch = Batch.joined([requests.batch])  # This leaves out the label values that no row uses.
    stored = _Stored(
        batch.outcome.tobytes(),
        requests.bad.tobytes(),
        requests.weight.astype("<f8").tobytes(),
        {name: getattr(batch, name).astype("<f8").tobytes() for name in NUMBERS},
        {name: (one.codes.astype("<i4").tobytes(), list(one.values)) for name, one in batch.labels.items()},
        list(batch.request_ids or ()),
    )
    return zlib.compress(msgspec.msgpack.encode(stored), 1)


def _unpack(blob: bytes) -> Sampled:
    stored = msgspec.msgpack.decode(decompress(blob), type=_Stored)
    unknown = np.full(len(stored.outcome), np.nan, "<f8").tobytes()
    labels = {
        name: LabelColumn(np.frombuffer(codes, "<i4").astype(np.int64), values)
        for name, (codes, values) in stored.labels.items()
    }
    batch = Batch(
        outcome=np.frombuffer(stored.outcome, np.uint8),
        labels=labels,
        request_ids=stored.request_ids,
        **{name: np.frombuffer(stored.numbers.get(name, unknown), "<f8") for name in NUMBERS},  # type: ignore[arg-type]
    )
    return Sampled(batch, np.frombuffer(stored.weight, "<f8"), np.frombuffer(stored.bad, np.bool_))
