"""A model's reply, as `instrument` and the probes read it. Where its chunks are cut changes nothing."""

import json
import random
from itertools import pairwise
from pathlib import Path

from inferslo.collector.probes.replies import FailedError, ModelReply
from inferslo.config.probes import Target
from inferslo.instrument.bodies import body_for
from inferslo.instrument.documents import parse_ends
from inferslo.instrument.line import format_line
from inferslo.instrument.reply import Reply

_CAPTURES = Path(__file__).parents[1] / "tests/instrument/captures"
_RESPONSES = ((200, "text/event-stream"), (200, "application/json"), (500, "application/json"))
_TARGETS = [
    Target(name="a", url="http://127.0.0.1/v1", kind=kind, model="m") for kind in ("openai", "anthropic")
]
_EVENTS = (
    {
        "type": "message_start",
        "message": {"id": "a", "usage": {"input_tokens": 5, "cache_read_input_tokens": 2}},
    },
    {"type": "content_block_delta", "delta": {"text": "a"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
    {
        "type": "response.failed",
        "response": {"error": {"code": 429, "type": "rate_limit", "message": "slow"}},
    },
)


def check(data):
    choice, body = sum(data[:1]), data[1:]
    rng = random.Random(choice)
    cuts = sorted(rng.randrange(len(body) + 1) for _ in range(5))
    chunks = [body[start:end] for start, end in pairwise([0, *cuts, len(body)])]
    response, target = _RESPONSES[choice % len(_RESPONSES)], _TARGETS[choice % len(_TARGETS)]
    assert _instrumented([body], *response) == _instrumented(chunks, *response)
    assert _probed([body], target) == _probed(chunks, target)
    assert isinstance(parse_ends(chunks[0], chunks[-1]), dict)


def _instrumented(chunks, code, media_type):
    """Below `Exchange`, which would hide an exception."""
    tokens = []
    reply = Reply(lambda: tokens.append(1))
    body = body_for(code, {"content-type": media_type}, reply)
    for chunk in chunks:
        body.feed(chunk)
    body.finish()
    line = json.loads(format_line(0, reply.fields("")))
    assert all(0 <= value < float("inf") for value in line.values() if not isinstance(value, str))
    return line, len(tokens), reply.known, reply.answered, reply.over, reply.failure


def _probed(chunks, target):
    reply = ModelReply(target)
    try:
        for chunk in chunks:
            reply.feed(chunk)
        reply.finish()
    except FailedError as error:
        return error.result, error.verdict
    return reply.begun, reply.usage.tokens()


def seeds():
    for path in sorted(_CAPTURES.glob("*/*")):
        lines = path.read_bytes().splitlines(keepends=True)
        yield from (bytes([choice]) + b"".join(lines[:2] + lines[2:][-6:]) for choice in range(3))
    yield b"\3" + "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in _EVENTS).encode()
