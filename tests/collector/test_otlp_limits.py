import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from inferslo.collector.otlp import as_protobuf
from inferslo.collector.otlp.spans import RefusedError

COLLECTORS_BATCH = 8192


def export(attributes):
    request = ExportTraceServiceRequest()
    span = request.resource_spans.add().scope_spans.add().spans.add(name="chat")
    for number in range(attributes):
        span.attributes.add(key=f"app.key{number}").value.string_value = "value"
    return request.SerializeToString() * COLLECTORS_BATCH  # Protobuf joins repeated fields.


def test_a_collectors_default_batch_of_rich_spans_is_taken():
    assert next(as_protobuf.spans(export(55))).name == "chat"


@pytest.mark.parametrize("body", [export(70), b"\x0a\0" * 3_100_000])
def test_an_export_that_would_take_too_much_memory_is_refused_unparsed(body):
    with pytest.raises(RefusedError, match="500,000 attributes"):
        next(as_protobuf.spans(body))
