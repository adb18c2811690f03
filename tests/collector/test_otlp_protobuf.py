"""The limit that keeps a protobuf export's memory bounded."""

import pytest

from inferslo.collector.otlp import as_protobuf
from inferslo.collector.otlp.spans import MAX_PARTS, RefusedError
from tests.support.otlp import CHAT, PROTOBUF, body, span


@pytest.mark.parametrize(("field", "allowed"), [(0x0A, 3 * MAX_PARTS), (0x12, MAX_PARTS)])
@pytest.mark.parametrize("spelling", ["{0:02x}00", "{1:02x}0000", "{0:02x}8000"])
def test_countless_empty_messages_are_refused_however_they_are_spelled(spelling, field, allowed):
    empty_message = bytes.fromhex(spelling.format(field, field | 0x80))
    assert list(as_protobuf.spans(empty_message * 1000)) == []
    with pytest.raises(RefusedError, match="send smaller batches") as refusal:
        next(as_protobuf.spans(empty_message * (allowed + 1)))
    assert refusal.value.http_status == 413


@pytest.mark.parametrize(
    "content",
    [
        {"gen_ai.prompt": '{"role": "user",\n\t"content": "Résumé 2026, 请总结"}\n' * 800},
        {"embedding.embeddings.0.embedding.vector": [n / 1024 for n in range(1536)]},
    ],
    ids=["prompts of 45 kB", "embeddings"],
)
def test_a_full_batch_of_large_spans_is_read(content):
    # Messages that are joined are merged, and an SDK's batch is 512 spans.
    export = body([span(CHAT | content)], PROTOBUF) * 512
    assert sum(one.about_genai for one in as_protobuf.spans(export)) == 512


def test_a_collectors_default_batch_of_spans_with_many_attributes_is_read():
    attributes = {f"app.key{number}": "v" * (number % 8) for number in range(45 - len(CHAT))}
    export = body([span(CHAT | attributes)], PROTOBUF) * 8192
    assert next(as_protobuf.spans(export)).about_genai
