"""OTLP exports, in JSON or protobuf as the first byte says. Each span is counted, or the export refused."""

import numpy as np

from fuzz.promises import check_decoded
from inferslo.collector.otlp import as_json, as_protobuf
from inferslo.collector.otlp.export import Columns, Export
from inferslo.collector.otlp.holding import RETRY_SECONDS, HeldSpans
from inferslo.collector.otlp.spans import RefusedError
from inferslo.config.otlp import Otlp
from inferslo.ledger import database
from inferslo.ledger.store import Ledger
from tests.support import otlp


def check(data):
    encoding = (as_json, as_protobuf)[sum(data[:1]) % 2]
    try:
        spans = list(encoding.spans(data[1:]))
    except RefusedError as refusal:
        assert encoding.status(refusal.grpc_code, str(refusal))
        return
    export = Export.of(spans, Otlp())
    decoded, parts = export.decoded, []
    others = len(spans) - len(export.requests)
    export.requests = requests = list({span.key: span for span in export.requests}.values())
    if requests:
        parts = Columns(export, Otlp(), 200).parts(np.ones(len(requests), dtype=np.bool_), decoded)
    with database.temporary() as db:
        held = HeldSpans(Ledger(db), Otlp())
        held.add(parts, export.hops, 0)
        counted = held.release(RETRY_SECONDS, asked=False).decoded()
    check_decoded(decoded)
    check_decoded(counted)
    assert counted.requests + counted.ignored == len(requests)
    assert decoded.rejected.total() + decoded.ignored == others


def seeds():
    failed = otlp.CHAT | {
        "error.type": "timeout",
        "gen_ai.response.finish_reasons": ["abort"],
        "llm.is_streaming": True,
    }
    hop = otlp.span({"http.status_code": 503})
    for spans in (
        [otlp.vllm_span()],
        [hop, otlp.span(failed, under=hop, status={"code": 2, "message": "oom"})],
    ):
        for choice, content_type in enumerate((otlp.JSON, otlp.PROTOBUF)):
            yield bytes([choice]) + otlp.body(spans, content_type, {"inferslo.route": "/chat"})
