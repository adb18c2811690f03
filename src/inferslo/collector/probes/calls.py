"""Builds the HTTP request that asks an endpoint for a reply."""

import json
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from inferslo.config.probes import Target

_ANTHROPIC_VERSION = "2023-06-01"


class Call(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    """Named in lower case. They hold the key."""
    body: bytes


def build_call(target: Target, prompt: str, max_tokens: int) -> Call:
    """Raise UsageError if the key cannot be read."""
    # Uncompressed, because a compressing proxy may hold a stream's first tokens back.
    headers = {"accept-encoding": "identity"}
    if target.kind == "http":
        url, body = target.url, target.body or ""
        method: str = target.method or ("GET" if target.body is None else "POST")
    else:
        url, method = _completed(target), "POST"
        body = json.dumps(_question(target, urlsplit(url).path, prompt, max_tokens))
    if body.lstrip().startswith(("{", "[")):
        headers["content-type"] = "application/json"
    if target.kind == "anthropic":
        headers["anthropic-version"] = _ANTHROPIC_VERSION
    if target.key is not None:
        bare = target.key_header or ("x-api-key" if target.kind == "anthropic" else None)
        key = target.key.reveal()
        headers |= {bare: key} if bare else {"authorization": f"Bearer {key}"}
    return Call(method, url, headers | target.headers, body.encode(errors="replace"))


def _completed(target: Target) -> str:
    """Let the base URL that an SDK takes stand for the whole one."""
    url = urlsplit(target.url)
    path = url.path.rstrip("/")
    if target.kind == "anthropic" and not path.endswith("/messages"):
        path = path.removesuffix("/v1") + "/v1/messages"
    elif target.kind == "openai" and not path.endswith("/completions"):
        path = (path or "/v1") + "/chat/completions"
    return url._replace(path=path).geturl()


def _question(target: Target, path: str, prompt: str, max_tokens: int) -> dict[str, Any]:
    question: dict[str, Any] = {"model": target.model, "max_tokens": max_tokens, "stream": target.streams}
    if target.kind == "anthropic" or path.endswith("/chat/completions"):
        question["messages"] = [{"role": "user", "content": prompt}]
    else:
        question["prompt"] = prompt
    if target.kind == "openai" and target.streams:
        question["stream_options"] = {"include_usage": True}
    question |= json.loads(target.body or "{}")
    return {key: value for key, value in question.items() if value is not None}
