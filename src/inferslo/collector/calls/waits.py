"""How long a failed attempt waits for the next, when its line does not say whether one follows."""

import numpy as np
from msgspec import Struct

from inferslo.ledger.store import Ledger
from inferslo.ledger.stored_map import StoredMap
from inferslo.records import Batch, Floats, Request
from inferslo.slo.objective import FAILURES
from inferslo.units import DAY, HOUR, MINUTE

WAIT_SECONDS = 25.0
"""With the loop's own delay, a call is counted within 30 s."""
MAX_LEARNED_WAIT_SECONDS = 5.0 * MINUTE
"""When the fallback fails too, LiteLLM logs nothing more, so a page comes this much later at worst."""

_MARGIN = 1.25
_DELIVERY_SECONDS = 6  # LiteLLM posts every 5 s.
_MAX_KEYS = 2000
_SMOOTHING_ANSWERS = 10


class _Duration(Struct):
    seconds: float
    seen_at: float


def failure_key(attempt: Request) -> str:
    """Gateways choose what to retry by where it failed, and how."""
    return f"{attempt.outcome.word} {attempt.provider} {attempt.model} {attempt.deployment}"


class Waits(StoredMap[_Duration]):
    """Failures of a kind that has been retried wait as long as the source's slowest answers take.

    A gateway's first failures of a kind wait as long as the deployment's usual answer. In an outage, half
    of the fallbacks are back by then, and show that the rest must be waited for.
    """

    def __init__(self, ledger: Ledger | None) -> None:
        super().__init__(ledger, "retry_times", _Duration)

    def saw_retry(self, key: str, seconds: float, now: float) -> None:
        """Note how long after a failure the next attempt ended."""
        known = self.entries.get(key)
        if known is None or seconds > known.seconds or abs(now - known.seen_at) > HOUR:
            self.update({key: _Duration(seconds, now)})
            self.keep_newest(_MAX_KEYS)

    def saw_answers(self, source: str, batch: Batch, now: float) -> None:
        answered = batch.ok & (batch.latency_seconds > 0)
        if not answered.any():
            return
        seconds = batch.latency_seconds[answered]
        self.saw_retry(f"source {source}", float(seconds.max()), now)
        deployments = batch.label("deployment")
        codes = deployments.codes[answered]
        for code in np.unique(codes)[:_MAX_KEYS].tolist():
            if name := deployments.values[code]:
                self._saw_usual(f"usual {name}", seconds[codes == code], now)

    def seconds(self, failure: Request, source: str, now: float) -> float:
        retry = self.entries.get(failure_key(failure))
        if retry and now - retry.seen_at <= 30 * DAY:
            expected = max(retry.seconds, self.entries.get(f"source {source}", retry).seconds)
        elif failure.outcome in FAILURES and (usual := self.entries.get(f"usual {failure.deployment}")):
            expected = usual.seconds
        else:
            return WAIT_SECONDS
        return min(max(expected * _MARGIN + _DELIVERY_SECONDS, WAIT_SECONDS), MAX_LEARNED_WAIT_SECONDS)

    def _saw_usual(self, key: str, seconds: Floats, now: float) -> None:
        """Keep a moving geometric mean, which a few very long answers hardly raise."""
        usual = float(np.exp(np.log(seconds).mean()))
        if known := self.entries.get(key):
            weight = len(seconds) / (len(seconds) + _SMOOTHING_ANSWERS)
            usual = usual**weight * known.seconds ** (1 - weight)
        self.update({key: _Duration(usual, now)})
        self.keep_newest(_MAX_KEYS)
