"""One request from the spans of one call: the outermost gives the outcome, and the others fill in."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from inferslo.collector.calls.attempts import merged
from inferslo.collector.otlp.parts import Part
from inferslo.records import LABELS, Outcome, Request
from inferslo.slo.objective import FAILURES

_INPUT = ("input_tokens", "cached_input_tokens", "cache_write_tokens")
_FILLED = ("queue_wait_seconds", "output_tokens", "cost_usd", "stream", "request_id", *LABELS)


def outermost(parts: Sequence[Part], nested: Collection[str]) -> Part:
    return parts[0] if len(parts) == 1 else min(parts, key=lambda part: _depth(part, nested))


def request_of(parts: Sequence[Part], lead: Part, nested: Collection[str]) -> Request:
    """Return the call that these spans tell of, as the sender of `lead` saw it. It uses the spans up."""
    if len(parts) == 1:
        request = _account(parts)
        request.call_id = None
        return request
    accounts: dict[tuple[str, int, bool], list[Part]] = {}
    for part in sorted(parts, key=lambda part: (part is not lead, not part.ok, _depth(part, nested))):
        accounts.setdefault((part.sender, part.layer, part.key in nested), []).append(part)
    own, *others = accounts.values()
    request = _account(own)
    retried = any(not part.ok for part in parts if part not in own)
    for group in others:
        inner = _account(group)
        if request.ttft_seconds is None and inner.ttft_seconds is not None and request.stream is not False:
            # The caller waited through the attempts before this one, too.
            earlier = max(min(part.start for part in group) - lead.start, 0) if retried else 0
            request.ttft_seconds = inner.ttft_seconds + earlier
        # The cached tokens are part of the input, so they come from whoever counted that.
        same_input = request.input_tokens in (None, inner.input_tokens)
        for name in (*_FILLED, *(_INPUT if same_input else ())):
            if getattr(request, name) is None:
                setattr(request, name, getattr(inner, name))
        if (
            lead.dialect == "openllmetry"
            and request.outcome is Outcome.CANCELLED
            and inner.outcome in FAILURES
        ):
            # It cannot tell a broken stream from one that was left. Whoever sent the stream can.
            request.outcome, request.error_kind = inner.outcome, inner.error_kind
        request.attempts = max(request.attempts or 0, inner.attempts or 0) or None
    request.call_id = None
    return request


def usage_of(late: Sequence[Part], counted: Sequence[Part]) -> Request:
    """Return the tokens that further choices or prompts add to a request that has been counted."""
    rest = _batch(_requests(late))
    # Choices share one prompt, and then the id has no number.
    repeated = rest.request_id == late[0].reply_id and any(
        part.reply_id == rest.request_id for part in counted
    )
    inputs = None if repeated else rest.input_tokens
    labels = {name: getattr(rest, name) for name in LABELS}
    return Request(ts=rest.ts, input_tokens=inputs, output_tokens=rest.output_tokens, **labels)


def _depth(part: Part, nested: Collection[str]) -> tuple[int, bool, float]:
    return part.layer, part.key in nested, part.start - part.end


def _account(parts: Sequence[Part]) -> Request:
    """Return what one sender's spans say: they are attempts, the pieces of a batch, or wrap each other."""
    if len(parts) > 1 and parts[0].dialect == "vllm":
        return _batch(_requests([part for part in parts if part.reply_id == parts[0].reply_id]))
    if parts[0].call_id or (len(parts) > 1 and not all(part.ok for part in parts)):
        return merged(_requests(sorted(parts, key=lambda part: part.end)))
    return _requests(parts)[0]


def _batch(pieces: Sequence[Request]) -> Request:
    """The caller has its first token with the first piece's, and its answer with the last piece's end."""
    whole = replace(max(pieces, key=lambda piece: piece.ts or 0))
    if whole.ts and whole.latency_seconds is not None:
        start = min((piece.ts or whole.ts) - (piece.latency_seconds or 0) for piece in pieces)
        whole.latency_seconds = round(whole.ts - start, 6)
    for name in ("ttft_seconds", "queue_wait_seconds"):
        setattr(whole, name, min(_known(pieces, name), default=None))
    prompts = {piece.request_id: piece for piece in pieces}.values()
    for name in (*_INPUT, "output_tokens"):
        counts = _known(prompts if name in _INPUT else pieces, name)
        setattr(whole, name, sum(counts) if counts else None)
    return whole


def _known(requests: Iterable[Request], name: str) -> list[float]:
    return [value for request in requests if (value := getattr(request, name)) is not None]


def _requests(parts: Iterable[Part]) -> list[Request]:
    return [part.request for part in parts if part.request]
