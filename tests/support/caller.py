"""A client that keeps its own record of what it got, and a model server whose path picks a fault."""

import json
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx

from tests.support.model_endpoint import CUT, STALL, event, model_endpoint

FAILURES = ("timeout", "oom", "overloaded", "error")
INPUT_TOKENS, OUTPUT_TOKENS = 11, 5


@dataclass
class Seen:
    ending: str
    """`ok`, `failed`, `invalid`, or `cancelled` for a caller who left of its own accord."""
    seconds: float
    tokens: tuple = (0, 0)


@dataclass
class Caller:
    url: str
    headers: dict = field(default_factory=dict)
    seen: list[Seen] = field(default_factory=list)

    def call(self, path, *, patience=300, leave=False, refusal="invalid", on_token=None, **body):
        """`refusal` is what a 4xx means here. With `leave`, hang up after the first token."""
        started, usage = time.monotonic(), {}
        try:
            with httpx.stream(
                "POST", self.url + path, json=body, headers=self.headers, timeout=patience
            ) as reply:
                if reply.is_error:
                    ending = refusal if reply.is_client_error and reply.status_code != 429 else "failed"
                elif body.get("stream"):
                    ending = _read_stream(reply, usage, leave, on_token)
                else:
                    ending, usage = "ok", json.loads(reply.read())["usage"]
        except httpx.TransportError:
            ending = "failed"
        tokens = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
        self.seen.append(seen := Seen(ending, time.monotonic() - started, tokens))
        return seen

    def endings(self):
        return Counter(seen.ending for seen in self.seen)


def endings(report):
    """Return a report's outcomes in the words of a caller, who cannot tell one failure from another."""
    counts = Counter()
    for outcome, requests in report["outcomes"].items():
        counts["failed" if outcome in FAILURES else outcome] += requests
    return +counts


def objective(report, name):
    return next(one for one in report["objectives"] if one["name"] == name)


def _read_stream(reply, usage, leave, on_token):
    for line in (lines := filter(None, reply.iter_lines())):
        if (data := line.removeprefix("data: ")) == "[DONE]":
            list(lines)  # Hanging up before the body's end would make Envoy log a disconnect.
            return "ok"
        if "error" in (chunk := json.loads(data)):
            break
        usage |= chunk.get("usage") or {}
        if any(one.get("text") or one.get("delta", {}).get("content") for one in chunk["choices"]):
            if leave:
                return "cancelled"
            if on_token:
                on_token()
    return "failed"


@contextmanager
def faulty_upstream():
    """Yield a server that answers at `/FAULT/v1/chat/completions`. The faults named `stream…` stream."""
    head = {"id": "chatcmpl-1", "created": 1, "model": "smol"}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}
    whole = json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    def chunk(choices, **more):
        return event({**head, "object": "chat.completion.chunk", "choices": choices, **more})

    def error(message):
        return {"error": {"message": message, "type": "server_error", "param": None, "code": None}}

    token = chunk([{"index": 0, "delta": {"role": "assistant", "content": "Hello"}, "finish_reason": None}])
    ending = [
        chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}]),
        chunk([], usage=usage),
        event("[DONE]"),
    ]
    answers = {
        "ok": whole,
        "hang": STALL,
        "reset": CUT,
        "stream": [0.2, token, 0.1, token, *ending],
        "stream-cut": [0.2, token, 0.1, CUT],
        "stream-error": [0.2, token, 0.1, event(error("The engine died"))],
        "stream-stall": [0.2, token, STALL],
        **{str(code): (code, json.dumps(error("No"))) for code in (400, 401, 404, 429, 500, 503)},
    }
    with model_endpoint() as endpoint:
        endpoint.answers = {f"/{fault}/v1/chat/completions": answer for fault, answer in answers.items()}
        yield endpoint
