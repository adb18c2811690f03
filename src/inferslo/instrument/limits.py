"""Limits that hold for every request, whatever the agent advises."""

import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from types import ModuleType
from typing import Any

from inferslo.instrument.retries import ATTEMPT_HEADER

_WAITS = ("connect", "read", "write", "pool")


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    max_prompt_bytes: int | None = None
    """Of the request's body. Tokens cannot be counted without the model's tokenizer."""
    max_output_tokens: int | None = None
    timeout_seconds: float | None = None
    """For each attempt, to the end of its reply."""
    max_retries: int | None = None
    """Of the OpenAI and Anthropic SDKs, which number their attempts."""

    def __post_init__(self) -> None:
        for name, value in zip((field.name for field in fields(self)), astuple(self), strict=True):
            whole, may_be_zero = name != "timeout_seconds", name == "max_retries"
            fits = type(value) is int or (type(value) is float and not whole)
            if value is not None and not (fits and (value > 0 or (may_be_zero and value == 0))):
                kind = f"{'whole ' * whole}number {'of 0 or more' if may_be_zero else 'above 0'}"
                raise ValueError(f"{name} must be a {kind}, or None for no limit")


def too_large(limits: Limits, request: Any) -> bool:
    return (
        limits.max_prompt_bytes is not None and _number(request, "content-length") > limits.max_prompt_bytes
    )


def retries_left(limits: Limits, request: Any) -> int | None:
    """Negative if this attempt is already one too many."""
    if limits.max_retries is None:
        return None
    return limits.max_retries - _number(request, ATTEMPT_HEADER)


def waits(limits: Limits, request: Any) -> dict[str, float | None]:
    """Return the request's timeouts, none of them longer than ours."""
    asked, most = request.extensions.get("timeout", {}), limits.timeout_seconds
    if most is None:
        return dict(asked)
    return {name: most if asked.get(name) is None else min(asked[name], most) for name in _WAITS}


def deadline(limits: Limits, request: Any, library: ModuleType) -> Callable[[], None] | None:
    """Return what to call for each chunk, since a stream that trickles never meets a read timeout."""
    if limits.timeout_seconds is None:
        return None
    ends = time.monotonic() + limits.timeout_seconds

    def check() -> None:
        if time.monotonic() > ends:
            raise library.ReadTimeout(f"the reply took over {limits.timeout_seconds:g} s", request=request)

    return check


def _number(request: Any, header: str) -> int:
    text = request.headers.get(header, "")
    return int(text) if text.isdecimal() else 0
