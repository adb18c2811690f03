"""Finished calls as batches again, each with the cost of all its attempts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from msgspec import Struct

from inferslo.collector.calls import attempts as rules
from inferslo.collector.calls.attempts import Attempt, Origin
from inferslo.ledger.pricing.pricer import Pricer
from inferslo.records import NO_STATUS, Batch, BlindSpot, Mask, Request


class Joined(Struct):
    batches: list[tuple[Origin, Batch]]
    """Requests. They have no `call_ids`, so nothing joins them again."""
    extra_costs: list[Request]
    """What attempts cost that no request carries. These are not requests."""
    late_answers: int
    """Successes whose call had been counted as failed."""


class Output:
    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self._batches: list[tuple[Origin, Batch]] = []
        self.calls: list[list[Attempt]] = []
        self.delays: dict[str | None, float] = {}
        """By call id, how long after its last attempt a call is dated."""
        self.late: list[Request] = []
        """Attempts of calls that were counted earlier."""
        self.late_answers = 0

    def pass_on(self, origin: Origin, batch: Batch, rows: Mask, named: Mask) -> None:
        """Take these rows as they are. Those that are `named` by a call id made one attempt."""
        attempts = np.where(named & np.isnan(batch.attempts), 1.0, batch.attempts)
        batch = replace(batch, call_ids=None, attempts=attempts)
        if rows.any():
            self._batches.append((origin, batch if rows.all() else batch.take(np.flatnonzero(rows))))

    def finish(self) -> Joined:
        retried = [[attempt.request for attempt in call] for call in self.calls if len(call) > 1]
        flat = [*(attempt for call in retried for attempt in call), *self.late]
        usd, hosted = self._costs(flat)
        offsets = iter(accumulate(map(len, retried), initial=0))
        extra = list(range(len(flat) - len(self.late), len(flat)))
        rows: defaultdict[tuple[Origin, tuple[BlindSpot, ...]], list[Request]] = defaultdict(list)
        for call in self.calls:
            attempts = [attempt.request for attempt in call]
            request, final = rules.merged(attempts), rules.final_index(attempts)
            spots = call[final].blind_spots
            if len(call) > 1:
                start = next(offsets)
                paid = [
                    row for row in range(start, start + len(call)) if row != start + final and usd[row] > 0
                ]
                if paid and usd[start + final] >= 0 and not hosted[start + final]:
                    request.cost_usd = usd[start + final] + sum(usd[row] for row in paid)
                else:
                    # On the request, these would pass for the price of an unpriced or self-hosted answer.
                    extra += paid
                spots = tuple(spot for spot in spots if spot != NO_STATUS)
            if request.ts is not None:
                request.ts += self.delays.get(request.call_id, 0)
            rows[call[final].origin, spots].append(request)
        proven = {one.origin for call in self.calls for one in call if one.names_only_failures}
        for (origin, spots), requests in rows.items():
            batch = replace(Batch.of(requests), call_ids=None, names_only_failures=origin in proven)
            self._batches.append((origin, replace(batch, blind_spots=spots)))
        return Joined(
            self._batches,
            [_cost_alone(flat[row], usd[row]) for row in extra if usd[row] > 0],
            self.late_answers,
        )

    def _costs(self, attempts: Sequence[Request]) -> tuple[list[float], list[bool]]:
        """Price each attempt for its own model."""
        if not attempts:
            return [], []
        bill = self._pricer.bill(Batch.of(attempts))
        return bill.batch.cost_usd.tolist(), bill.hosted.tolist()


def _cost_alone(attempt: Request, usd: float) -> Request:
    return replace(
        attempt,
        cost_usd=usd,
        input_tokens=None,
        output_tokens=None,
        cached_input_tokens=None,
        cache_write_tokens=None,
        cache_write_1h_tokens=None,
    )
