"""Turns deliveries of attempts into deliveries of calls, in the running agent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from inferslo.collector.calls.attempts import Origin
from inferslo.collector.calls.joiner import Joiner
from inferslo.collector.calls.output import Joined
from inferslo.collector.contract import Decoded, Delivery, Notice
from inferslo.ledger.ingest.pipeline import Pipeline
from inferslo.ledger.store import Ledger
from inferslo.records import Batch

_LATE_ANSWER = (
    "a call was answered after it had been counted as failed, and stays so; failures like it wait longer "
    "from here on. If the lines are your own, write `will_retry` on them"
)


class Calls:
    """Use it inside a transaction, and record the deliveries that it returns in the same one."""

    def __init__(self, ledger: Ledger, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.joiner = Joiner(pipeline.pricer, ledger)

    def join(self, delivery: Delivery, now: float) -> list[Delivery]:
        """Return the delivery with its finished calls, and those of other sources that it finished."""
        decoded = delivery.decoded
        plain = [batch for batch in decoded.batches if not batch.call_ids]
        if len(plain) == len(decoded.batches):
            return [delivery]
        origin = Origin(delivery.source, delivery.written_at, delivery.fresh_requests is not None)
        # Reading lazy ids is most of the work, so it is done once.
        attempts = [replace(one, call_ids=list(one.call_ids)) for one in decoded.batches if one.call_ids]
        for batch in attempts:
            self._pipeline.record_attempts(batch, now)
        joined = self.joiner.add([(origin, batch) for batch in attempts], now)
        late = [Notice("late_attempt", _LATE_ANSWER, joined.late_answers)] if joined.late_answers else []
        own = [batch for each, batch in joined.batches if each == origin]
        joined.batches = [(each, batch) for each, batch in joined.batches if each != origin]
        decoded = replace(
            decoded,
            batches=[*plain, *(own if len(own) < 2 else [Batch.joined(own)])],
            notices=[*decoded.notices, *late],
        )
        return [replace(delivery, decoded=decoded), *self._deliveries(joined, now)]

    def release(self, call_ids: Sequence[str], now: float) -> list[Delivery]:
        return self._deliveries(self.joiner.release(call_ids, now), now)

    def _deliveries(self, joined: Joined, now: float) -> list[Delivery]:
        self._pipeline.record_usage(joined.extra_costs, now)
        batches: defaultdict[Origin, list[Batch]] = defaultdict(list)
        for origin, batch in joined.batches:
            batches[origin].append(batch)
        return [
            Delivery(
                origin.source, origin.source, Decoded(parts), origin.written_at, 0 if origin.backlog else None
            )
            for origin, parts in batches.items()
        ]
