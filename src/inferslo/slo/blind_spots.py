"""Which requests an objective cannot judge, since they would read as good whatever their callers got."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from inferslo.records import NO_STATUS, Batch, BlindSpot, Mask
from inferslo.slo.objective import Objective

_MAP = "or map the log's own name with --field or under `fields:`"
MISSING = {
    "latency": BlindSpot("latency", "no latency was logged", f"log latency_ms, {_MAP}"),
    "ttft": BlindSpot("ttft", "no time to first token was logged", f"log ttft_ms, {_MAP}"),
    "queue_wait": BlindSpot("queue_wait", "no queue wait was logged", f"log queue_wait_ms, {_MAP}"),
    "tokens": BlindSpot(
        "tokens", "no token counts were logged", f"log input_tokens and output_tokens, {_MAP}"
    ),
}
"""What to say of a measure that requests lack, where their source gives no reason of its own."""


class Unseen(Struct, frozen=True):
    """How many of one source's requests had a blind spot."""

    source: str
    spot: BlindSpot
    requests: int

    @property
    def judged(self) -> bool:
        return self.spot.hides in ("requests", "some_failures")


def reason_of(unseen: Iterable[Unseen]) -> str | None:
    """Return the cause and the fix for the most requests."""
    if (most := max(unseen, key=lambda one: one.requests, default=None)) is None:
        return None
    return f"{most.spot.reason}; {most.spot.fix}"


def unjudgeable(objective: Objective, batch: Batch, unmeasured: Mask) -> dict[BlindSpot, Mask]:
    """Of the rows on which no limit can be checked, return those that cannot fail, each under one cause."""
    if objective.kind == "latency":
        return _explain(batch, unmeasured & batch.ok, _needs(objective))
    return _first_of(_declared(batch, "failures"), unmeasured)


def in_doubt(batch: Batch, judged: Mask) -> dict[BlindSpot, Mask]:
    """Return the lines that may not be requests.

    They stay judged, so that an outage among them still pages.
    """
    return _first_of(_declared(batch, "requests"), judged)


def by_speed_alone(batch: Batch, judged: Mask) -> dict[BlindSpot, Mask]:
    """Return the rows that goodput can find slow but never failed.

    They are judged, and cannot prove "met".
    """
    return {partly(spot): rows for spot, rows in _first_of(_declared(batch, "failures"), judged).items()}


def partly(spot: BlindSpot) -> BlindSpot:
    """Return the blind spot as hiding only some failures, for an objective whose limits still apply."""
    return replace(spot, hides="some_failures")


def lacking_latency(batch: Batch) -> dict[BlindSpot, Mask]:
    """Return the successes without a latency, which percentiles and diagnosis always need."""
    return _explain(batch, batch.ok & np.isnan(batch.latency_seconds), ["latency"])


def _needs(objective: Objective) -> list[str]:
    needs: list[str] = []
    for limit in objective.limits:
        needs += ["latency", "ttft", "tokens"] if limit.measure == "tpot" else [limit.measure]
    return [*needs, "tokens"]  # A limit that grows needs them too.


def _explain(batch: Batch, rows: Mask, needs: Sequence[str]) -> dict[BlindSpot, Mask]:
    def causes() -> Iterator[tuple[BlindSpot, Mask]]:
        for need in needs:
            lacking = rows if need == "tokens" else np.isnan(batch.measure(need))
            waits = _declared(batch, "slow_requests") if need in ("latency", "ttft") else []
            for spot, mask in (*_declared(batch, need), *waits):
                yield spot, mask & lacking
            yield MISSING[need], lacking

    return _first_of(causes(), rows) if rows.any() else {}


def _declared(batch: Batch, hides: str) -> list[tuple[BlindSpot, Mask]]:
    """A format's own reason comes before the one that was inferred from its lines."""
    found = [(spot, rows) for spot, rows in batch.blind().items() if spot.hides == hides]
    return sorted(found, key=lambda pair: pair[0] == NO_STATUS)


def _first_of(causes: Iterable[tuple[BlindSpot, Mask]], rows: Mask) -> dict[BlindSpot, Mask]:
    found: dict[BlindSpot, Mask] = {}
    for spot, mask in causes:
        if (explained := rows & mask).any():
            found[spot] = explained | found.get(spot, False)
            rows = rows & ~explained
    return found
