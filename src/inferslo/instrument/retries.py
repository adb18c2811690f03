"""Ties together the attempts of one call by the OpenAI or Anthropic SDK, which number them in a header.

Only the SDK knows whether it will try again, and a deadline can end a call during its back-off. So a failed
attempt's line is held until the next attempt begins, or until it is clear that none will.
"""

import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar

ATTEMPT_HEADER = "x-stainless-retry-count"
RETRY_HEADERS = ("x-should-retry", "retry-after-ms", "retry-after")

_RETRIED_CODES = (408, 409, 429)
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.5, 8.0
_LONGEST_RETRY_AFTER_SECONDS = 120.0
_MARGIN_SECONDS = 3.0

# An SDK makes all the attempts of a call in one thread or task.
_latest: ContextVar["Attempt | None"] = ContextVar("inferslo_attempt", default=None)


class Attempt:
    def __init__(self, retries: int, call_id: str) -> None:
        self.retries, self.call_id = retries, call_id
        self.is_last = False
        """A limit of ours allows no other."""
        self.release: Callable[[bool], None] | None = None
        """Writes the line if it is still held, saying whether a retry follows."""

    def hold_seconds(self, code: int, headers: Mapping[str, str]) -> float | None:
        """Return how long a retry may take to begin, or None if none can. `code` is 0 without a reply."""
        told = headers.get("x-should-retry")
        retried = told == "true" or code in _RETRIED_CODES or not 200 <= code < 500
        if self.is_last or told == "false" or not retried:
            return None
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(self.retries, 10), _LONGEST_BACKOFF_SECONDS)
        asked = _seconds(headers.get("retry-after-ms", "")) / 1000 or _seconds(headers.get("retry-after", ""))
        return max(backoff, asked if asked <= _LONGEST_RETRY_AFTER_SECONDS else 0) + _MARGIN_SECONDS

    def fields(self, will_retry: bool | None) -> dict[str, object]:
        """A call that is known to have made one attempt needs none."""
        if will_retry is False and not self.retries:
            return {}
        return {"call_id": self.call_id, "attempts": self.retries + 1, "will_retry": will_retry}


def begin_attempt(request_headers: Mapping[str, str]) -> Attempt | None:
    """Return None for a request that no SDK has numbered."""
    number = request_headers.get(ATTEMPT_HEADER, "")
    if not number.isdecimal():
        return None
    retries, earlier = int(number[:6]), _latest.get()
    # A redirect repeats its attempt's number.
    follows = earlier is not None and retries > 0 and retries - earlier.retries in (0, 1)
    if earlier and earlier.release:
        earlier.release(follows)
    attempt = Attempt(retries, earlier.call_id if earlier and follows else os.urandom(8).hex())
    _latest.set(attempt)
    return attempt


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0
