"""How long a failed attempt waits for the next, when its line does not say whether one follows."""

from msgspec import Struct

from inferslo.ledger.store import Ledger
from inferslo.ledger.stored_map import StoredMap
from inferslo.records import Request
from inferslo.units import DAY, HOUR, MINUTE

WAIT_SECONDS = 25.0
"""With the loop's own delay, a call is counted within 30 s."""
MAX_LEARNED_WAIT_SECONDS = 5.0 * MINUTE
"""When the fallback fails too, LiteLLM logs nothing more, so a page comes this much later at worst."""

_MARGIN = 1.25
_DELIVERY_SECONDS = 6  # LiteLLM posts every 5 s.
_MAX_KEYS = 2000


class _Longest(Struct):
    seconds: float
    seen_at: float


def failure_key(attempt: Request) -> str:
    """Gateways choose what to retry by where it failed, and how."""
    return f"{attempt.outcome.word} {attempt.provider} {attempt.model} {attempt.deployment}"


class Waits(StoredMap[_Longest]):
    """Failures of a kind that has been retried wait as long as the source's slowest answers take."""

    def __init__(self, ledger: Ledger | None) -> None:
        super().__init__(ledger, "retry_times", _Longest)

    def saw_retry(self, key: str, seconds: float, now: float) -> None:
        """Note how long after a failure the next attempt ended."""
        known = self.entries.get(key)
        if known is None or seconds > known.seconds or abs(now - known.seen_at) > HOUR:
            self.update({key: _Longest(seconds, now)})
            self.keep_newest(_MAX_KEYS)

    def saw_answer(self, source: str, seconds: float, now: float) -> None:
        self.saw_retry(f"source {source}", seconds, now)

    def seconds(self, failure: Request, source: str, now: float) -> float:
        retry = self.entries.get(failure_key(failure))
        if retry is None or now - retry.seen_at > 30 * DAY:
            return WAIT_SECONDS
        longest = max(retry.seconds, self.entries.get(f"source {source}", retry).seconds)
        return min(max(longest * _MARGIN + _DELIVERY_SECONDS, WAIT_SECONDS), MAX_LEARNED_WAIT_SECONDS)
