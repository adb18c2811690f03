"""One span's account of a call, as it is held until the call's other spans have come."""

import re
from collections.abc import Iterable

from msgspec import Struct

from inferslo.collector.otlp.senders import DIALECTS, Layer
from inferslo.records import Outcome, Request

_NUMBERED = re.compile(
    r"((?:cmpl|embd|pooling|score|classify)-.+)-\d+|((?:resp_.+|chatcmpl-[0-9a-f]{16,}))_\d+"
)


class Part(Struct, omit_defaults=True, gc=False):
    """Stored in the ledger by field name: add to it, and never change what a field means."""

    trace_id: str
    span_id: str
    ancestors: list[str]
    """Span ids, the parent's first, as far up as is known."""
    sender: str
    dialect: str
    start: float
    end: float
    ok: bool
    reply_id: str = ""
    call_id: str = ""
    lacks_reason: bool = False
    """Whether it is known to have failed, and a span beneath it has yet to say how."""
    whole_trace: bool = False
    """Whether it came together with its trace's root and a server's span, so that little can be missing."""
    arrived_at: float = 0
    request: Request | None = None
    """None once its call has been counted."""
    counted_as: Outcome | None = None
    led: bool = False
    """Whether its sender gave the counted call's outcome."""

    @property
    def key(self) -> str:
        return self.trace_id + self.span_id

    @property
    def layer(self) -> Layer:
        return DIALECTS[self.dialect].layer

    @property
    def link_keys(self) -> Iterable[str]:
        """Spans of one call have one of these in common."""
        return filter(None, (self.trace_id, self.reply_id, self.call_id))


def reply_id(request_id: str | None) -> str:
    """Return the id that the caller saw. vLLM numbers each prompt of a batch, and each turn of a response."""
    numbered = _NUMBERED.fullmatch(request_id or "")
    return numbered[1] or numbered[2] if numbered else request_id or ""
