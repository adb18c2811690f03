"""One export's spans, sorted into requests and the rest, and the requests as columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from inferslo.collector.columns.names import Origin
from inferslo.collector.columns.table import Table
from inferslo.collector.columns.texts import to_request_id
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify, reject
from inferslo.collector.otlp import conventions
from inferslo.collector.otlp.conventions import Role
from inferslo.collector.otlp.spans import MOST_SPANS, TOO_MANY, RefusedError, Span
from inferslo.config.otlp import Otlp
from inferslo.config.sources import Reading
from inferslo.records import Batch, Mask

BAD_IDS = "a span needs a trace id of 16 bytes and a span id of 8, not all zero; in JSON write them as hex"

_DURATION, _END = "the span's duration", "the span's end time"


@dataclass(frozen=True, kw_only=True)
class SpanBatch(Batch):
    """Requests that arrived as spans, so that the agent need not make spans for them."""


class Export(Struct):
    requests: list[Span] = []
    hops: dict[bytes, bytes] = {}
    """The parent of each HTTP and RPC span."""
    others: Counter[str] = msgspec.field(default_factory=Counter)
    """How many spans are `unrelated`, `from_inferslo` and `rejected`."""
    decoded: Decoded = msgspec.field(default_factory=Decoded)
    """What has been ignored and rejected."""

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "Export":
        export = cls()
        for number, span in enumerate(spans, 1):
            if number > MOST_SPANS:
                raise RefusedError(TOO_MANY, 413)
            role = conventions.role_of(span)
            if role is not Role.REQUEST:
                export.others["from_inferslo" if role is Role.EXPORTED else "unrelated"] += 1
                export.decoded.ignored += 1
                if role is Role.HOP and span.has_ids and (parent := span.parent_key):
                    export.hops[span.key] = parent
            elif span.has_ids:
                export.requests.append(span)
            else:
                # Without ids, a retry could not be told from a new request.
                export.others["rejected"] += 1
                reject(export.decoded, number, "bad_span_id", BAD_IDS)
        return export


class Columns:
    """Requests' spans, converted before it is known which of them are new."""

    def __init__(self, spans: Sequence[Span], settings: Otlp, label_length: int) -> None:
        reading = Reading(labels=settings.labels).model_copy(
            update={"statuses": settings.statuses, "timeout_after": settings.timeout_after}
        )
        table = _table(spans, reading)
        numbers, labels = table.numbers(), table.labels(label_length)
        table.endings(numbers, labels)
        self._batch = SpanBatch(
            ts=table.time(numbers["latency_seconds"], None),
            labels=labels,
            request_ids=[to_request_id(conventions.text_of(span, conventions.REQUEST_ID)) for span in spans],
            traceparents=[f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01" for span in spans],
            **numbers,
        )
        self._faults = table.notices

    def add(self, rows: Mask, out: Decoded) -> None:
        """Add these rows, and say what is wrong with them."""
        out.batches.append(self._batch if rows.all() else self._batch.take(np.flatnonzero(rows)))
        for fault in self._faults:
            notify(out, fault.word, fault.message, int(np.count_nonzero(fault.rows & rows)))


def _table(spans: Sequence[Span], reading: Reading) -> Table:
    """Columns are named for their attributes, so that a notice says which one is wrong."""
    columns: dict[str, list[Any]] = {}
    origins: dict[str, list[Origin]] = {}

    def add(field: str, name: str, values: list[Any]) -> None:
        if values.count(None) < len(values):
            columns[name] = values
            origins.setdefault(field, []).append(Origin(name, per_second=1.0))

    for name, attributes in (conventions.NUMBERS | conventions.LABELS | conventions.ENDINGS).items():
        for attribute in attributes:
            add(name, attribute, [span.attributes.get(attribute) for span in spans])
    for name, attributes in conventions.LABELS.items():
        for attribute in attributes:
            add(name, f"the resource's {attribute}", [span.resource.get(attribute) for span in spans])
    add(
        "latency",
        _DURATION,
        [(s.end_ns - s.start_ns) / 1e9 if s.start_ns and s.end_ns else None for s in spans],
    )
    add("status", "success", [False if span.failed else None for span in spans])
    add("error", "the span's message", [span.message if span.failed else None for span in spans])
    add("ts", _END, [span.end_ns / 1e9 or None for span in spans])
    return Table(columns, origins, len(spans), reading)
