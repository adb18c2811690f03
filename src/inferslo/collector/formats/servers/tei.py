"""Text Embeddings Inference, whose lines are laid out like TGI's."""

import re

from inferslo.collector.formats.servers.common import NO_TOKENS, Columns
from inferslo.collector.formats.servers.text import TextFormat
from inferslo.collector.formats.servers.text_columns import in_seconds, map_distinct
from inferslo.collector.formats.servers.tgi import TIME, UNLOGGED_CANCELS

_ROUTES = {
    **{
        span: f"/{span}" for span in ("embed", "embed_all", "embed_sparse", "predict", "rerank", "similarity")
    },
    "openai_embed": "/v1/embeddings",
    "vertex_compatibility": "/vertex",
}
_INVALID = re.compile(r"Input validation error|Tokenizer error|batch size \d++ >|`\w++(?:\.\w++)?` cannot be")


class Tei(TextFormat):
    name = "tei"
    markers = (b"text_embeddings_", b" tokenization_time=")
    pattern = (
        rf"{TIME}(?:INFO|(?P<failed>ERROR)) (?P<route>{'|'.join(_ROUTES)})"
        r"(?(failed)(?=[:{]).*? text_embeddings_[\w:]+: (?:\S+:\d++: |\S++ \d++: )?(?P<error>.*)|"
        r'\{total_time="(?P<latency_s>[^"]++)" tokenization_time="[^"]*+" '
        r'queue_time="(?P<queue_wait_s>[^"]++)".*: Success *+$)'
    )
    signs = rf"{TIME}(?:INFO|ERROR|WARN)(?!.*: Success *+$).* text_embeddings_[\w:]+: "
    damaged = rf'{TIME}INFO \w++\{{total_time="[^"]*+" tokenization_time='
    origins = {"ts": "the line's time", "route": "the span's name", "status": "the message"}
    origins |= {"latency": "total_time", "queue_wait": "queue_time"}
    blind_spots = (UNLOGGED_CANCELS, NO_TOKENS)
    notes = ("A call with several inputs logs an error for each input that fails, and each of those counts.",)

    def refine(self, columns: Columns) -> None:
        columns.pop("failed", None)
        columns["route"] = map_distinct(_ROUTES.get, columns["route"])
        columns["status"] = map_distinct(_status, columns.get("error") or [None] * len(columns["ts"]))
        columns |= {key: in_seconds(columns[key]) for key in ("latency_s", "queue_wait_s") if key in columns}


def _status(error: str | None) -> str:
    if error is None:
        return "ok"
    return "overloaded" if "no permits" in error else "invalid" if _INVALID.match(error) else "error"
