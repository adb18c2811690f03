"""One export's spans, sorted into requests and the rest, and each request's span as a part of a call."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from inferslo.collector.columns.names import Origin
from inferslo.collector.columns.table import Table
from inferslo.collector.columns.texts import to_request_id
from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify, plain_keys, reject
from inferslo.collector.otlp import conventions, senders
from inferslo.collector.otlp.conventions import Role, text_of
from inferslo.collector.otlp.hops import Hop
from inferslo.collector.otlp.parts import Part, reply_id
from inferslo.collector.otlp.senders import DIALECTS, Layer
from inferslo.collector.otlp.spans import MAX_SPANS, TOO_MANY, RefusedError, Span
from inferslo.config.otlp import Otlp
from inferslo.config.sources import Reading
from inferslo.instrument.meanings import Verdict
from inferslo.instrument.outcomes import classify, fold
from inferslo.records import Batch, Mask, Outcome, Request

BAD_IDS = "a span needs a trace id of 16 bytes and a span id of 8, not all zero; in JSON write them as hex"
HOW_TO_MARK = "set gen_ai.operation.name to chat, text_completion or embeddings on the span of each call"

_DURATION, _END = "the span's duration", "the span's end time"
_RESULTS = {Role.EXPORTED: "from_inferslo", Role.HOUSEKEEPING: "housekeeping"}


class Export(Struct):
    requests: list[Span] = []
    hops: list[Hop] = []
    roots: set[bytes] = set()
    """The traces whose first span is here, unless that is a request's."""
    others: Counter[str] = msgspec.field(default_factory=Counter)
    """How many spans are `unrelated`, `housekeeping`, `from_inferslo` and `rejected`."""
    decoded: Decoded = msgspec.field(default_factory=Decoded)
    """What has been ignored and rejected."""

    @classmethod
    def of(cls, spans: Iterable[Span], settings: Otlp) -> "Export":
        export = cls()
        for number, span in enumerate(spans, 1):
            if number > MAX_SPANS:
                raise RefusedError(TOO_MANY, 413)
            role = conventions.role_of(span)
            if role is Role.REQUEST and span.has_ids:
                export.requests.append(span)
            elif role is Role.REQUEST:
                # Without ids, a retry could not be told from a new request.
                export._reject(number, "bad_span_id", BAD_IDS)
            elif role is Role.UNREAD and conventions.has(span, conventions.TOKENS):
                export._reject(number, "unknown_operation", _unread(span))
            else:
                export.others[_RESULTS.get(role, "unrelated")] += 1
                export.decoded.ignored += 1
                if role is Role.UNREAD:
                    notify(export.decoded, "unread_span", _unread(span))
                if not span.parent_key:
                    export.roots.add(span.trace_id)
                elif role in (Role.HOP, Role.UNREAD) and span.has_ids:
                    ids = span.trace_id.hex(), span.span_id.hex(), span.parent_id.hex()
                    export.hops.append(Hop(*ids, _abort(span, settings)))
        return export

    def _reject(self, number: int, reason: str, message: str) -> None:
        self.others["rejected"] += 1
        reject(self.decoded, number, reason, message)


class Columns:
    """Requests' spans, converted before it is known which of them are new."""

    def __init__(self, export: Export, settings: Otlp, label_length: int) -> None:
        spans = export.requests
        dialects = list(map(senders.dialect_of, spans))
        served = (s for s, name in zip(spans, dialects, strict=True) if DIALECTS[name].layer is Layer.SERVER)
        self._whole_traces = export.roots & {span.trace_id for span in served}
        reading = Reading().model_copy(
            update={"statuses": settings.statuses, "timeout_after": settings.timeout_after}
        )
        table = _table(spans, list(map(senders.attributes_of, spans, dialects)), reading)
        numbers, labels = table.numbers(), table.labels(label_length)
        table.endings(numbers, labels)
        self.batch = Batch(
            ts=table.time(numbers["latency_seconds"], None),
            labels=labels,
            request_ids=[to_request_id(text_of(span, conventions.REQUEST_ID)) for span in spans],
            call_ids=[to_request_id(span.attributes.get(conventions.CALL_ID)) for span in spans],
            traceparents=[f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01" for span in spans],
            **numbers,
        )
        self.housekeeping = table.housekeeping(numbers)
        self._spans, self._dialects, self._faults = spans, dialects, table.notices

    def parts(self, rows: Mask, out: Decoded) -> list[Part]:
        """Return these rows, and say what is wrong with them."""
        for fault in self._faults:
            notify(out, fault.word, fault.message, int(np.count_nonzero(fault.rows & rows)))
        chosen = np.flatnonzero(rows)
        return list(map(self._part, chosen.tolist(), self.batch.take(chosen).requests()))

    def _part(self, row: int, request: Request) -> Part:
        span, dialect = self._spans[row], self._dialects[row]
        return Part(
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            ancestors=[span.parent_id.hex()] if span.parent_key else [],
            sender=senders.sender_name(span, dialect),
            dialect=dialect,
            start=span.start_ns / 1e9,
            end=span.end_ns / 1e9,
            ok=request.outcome is Outcome.OK,
            reply_id=reply_id(request.request_id),
            call_id=request.call_id or "",
            lacks_reason=senders.lacks_reason(span, dialect),
            whole_trace=span.trace_id in self._whole_traces,
            request=request,
        )


def _unread(span: Span) -> str:
    operation = "".join(plain_keys([text_of(span, conventions.OPERATION)]))
    sender = senders.sender_name(span, "application")
    cause = (
        f"the operation {operation}, which is not known" if operation else "no model and no known operation"
    )
    return f"a span of {sender} is about GenAI but has {cause}, so it is not counted; {HOW_TO_MARK}"


def _abort(span: Span, settings: Otlp) -> Verdict | None:
    if not (span.failed and conventions.has(span, conventions.ABORT)):
        return None
    clues = (text_of(span, (name,)) for name in conventions.ABORT)
    statuses = {fold(status): outcome.word for status, outcome in settings.statuses.items()}
    return classify("", *clues, span.message, failed=True, statuses=statuses)


def _table(spans: Sequence[Span], attributes: Sequence[dict[str, Any]], reading: Reading) -> Table:
    """Columns are named for their attributes, so that a notice says which one is wrong."""
    columns: dict[str, list[Any]] = {}
    origins: dict[str, list[Origin]] = {}

    def add(field: str, name: str, values: list[Any]) -> None:
        if values.count(None) < len(values):
            columns[name] = values
            origins.setdefault(field, []).append(Origin(name, per_second=1.0))

    present = set[str]().union(*attributes)
    for name, keys in (conventions.NUMBERS | conventions.LABELS | conventions.ENDINGS).items():
        for key in filter(present.__contains__, keys):
            add(name, key, [one.get(key) for one in attributes])
    present = set[str]().union(*(span.resource for span in spans))
    for name, keys in conventions.LABELS.items():
        for key in filter(present.__contains__, keys):
            add(name, f"the resource's {key}", [span.resource.get(key) for span in spans])
    add(
        "latency",
        _DURATION,
        [(s.end_ns - s.start_ns) / 1e9 if s.start_ns and s.end_ns else None for s in spans],
    )
    add("status", "success", [False if span.failed else None for span in spans])
    add("error", "the span's message", [span.message if span.failed else None for span in spans])
    add(
        "from_upstream",
        conventions.UPSTREAM,
        [bool(one.get(conventions.UPSTREAM)) or None for one in attributes],
    )
    add("ts", _END, [span.end_ns / 1e9 or None for span in spans])
    return Table(columns, origins, len(spans), reading)
