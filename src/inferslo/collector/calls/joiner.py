"""Holds attempts back until their call is over. The agent and the commands that read files share it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress, islice, pairwise

import numpy as np
from msgspec import Struct

from inferslo.collector.calls import attempts as rules
from inferslo.collector.calls.attempts import MAX_GAP_SECONDS, Attempt, Origin
from inferslo.collector.calls.output import Joined, Output
from inferslo.collector.calls.waits import WAIT_SECONDS, Waits, failure_key
from inferslo.ledger.pricing.pricer import Pricer
from inferslo.ledger.store import Ledger
from inferslo.ledger.stored_map import StoredMap
from inferslo.records import Batch, Mask, Outcome, Request

MAX_HELD = 20_000
"""Calls. Beyond it, those that have waited longest are counted as they stand."""
MAX_REMEMBERED = 50_000
"""Ids of counted calls, by which a late attempt is known."""

_MAX_TRANSIT_SECONDS = 8
"""A line this young has waited since its own time. An older one waits from when it was read."""


class _Held(Struct):
    attempts: list[Attempt]
    since: float


class _TimedOut(Struct):
    """A call that was counted as failed because no further attempt came in time."""

    failure: str
    end: float | None


class Joiner:
    """With a ledger, call it inside the transaction that records what it returns."""

    def __init__(self, pricer: Pricer, ledger: Ledger | None = None) -> None:
        self._pricer = pricer
        self._held: StoredMap[_Held] = StoredMap(ledger, "attempts", _Held)
        self._counted: StoredMap[float | _TimedOut] = StoredMap(ledger, "counted_calls", float | _TimedOut)
        """When each call ended."""
        self._waits = Waits(ledger)

    def add(self, batches: Sequence[tuple[Origin, Batch]], now: float) -> Joined:
        """Take batches that have `call_ids`, in any order, and return the calls that are over."""
        with self._stored():
            out = Output(self._pricer)
            ids = [list(batch.call_ids or ()) for _, batch in batches]
            shared = self._shared(list(chain.from_iterable(ids)))
            arrived: defaultdict[str, list[Attempt]] = defaultdict(list)
            for (origin, batch), own in zip(batches, ids, strict=True):
                named = np.fromiter(map(bool, own), np.bool_, len(own))
                whole = self._pass_whole_calls(origin, batch, own, named, shared, now)
                out.pass_on(origin, batch, whole | ~named, named)
                blind = batch.blind()
                for row in np.flatnonzero(named & ~whole).tolist():
                    spots = tuple(spot for spot, rows in blind.items() if rows[row])
                    attempt = Attempt(batch.request(row), origin, spots, batch.names_only_failures)
                    arrived[own[row] or ""].append(attempt)
            for call_id, attempts in arrived.items():
                self._join(call_id, attempts, now, out)
            for call_id in list(islice(self._held.entries, max(len(self._held.entries) - MAX_HELD, 0))):
                self._time_out(call_id, out)
            return out.finish()

    def held(self) -> Counter[str]:
        """Return how many calls wait, by source."""
        self._held.load()
        return Counter(held.attempts[-1].origin.source for held in self._held.entries.values())

    def due(self, now: float, *, patient: bool = False) -> list[str]:
        """Return the calls that have waited long enough. Be `patient` while their attempts may lie unread."""
        self._held.load()
        self._waits.load()
        return [
            call_id
            for call_id, held in self._held.entries.items()
            if abs(now - held.since) >= (MAX_GAP_SECONDS if patient else self._wait_seconds(held, now))
        ]

    def release(self, call_ids: Sequence[str], now: float) -> Joined:
        """Count these calls as they stand."""
        with self._stored():
            out = Output(self._pricer)
            for call_id in call_ids:
                held = self._held.entries[call_id]
                # The call went on unlogged. At its last line's time it would be too old for a page.
                if (last := held.attempts[-1].request).ts is not None:
                    out.delays[call_id] = self._wait_seconds(held, now) - WAIT_SECONDS
                    out.delays[call_id] = min(out.delays[call_id], max(now - last.ts, 0))
                self._time_out(call_id, out)
            return out.finish()

    def finish(self) -> Joined:
        """The input has ended."""
        out = Output(self._pricer)
        for call_id in list(self._held.entries):
            self._time_out(call_id, out)
        return out.finish()

    @contextmanager
    def _stored(self) -> Iterator[None]:
        maps = (self._held, self._counted, self._waits)
        for one in maps:
            one.load()
        yield
        self._counted.keep_newest(MAX_REMEMBERED)
        for one in maps:
            one.save()

    def _shared(self, ids: list[str | None]) -> set[str | None]:
        """Return the ids that are on more than one line, here or earlier."""
        distinct = set(ids)
        shared = {
            *(self._held.entries.keys() & distinct),
            *filter(self._counted.entries.__contains__, distinct),
        }
        if len(distinct) < len(ids):
            counts = Counter(ids)
            shared.update(compress(counts, map((1).__lt__, counts.values())))
        return shared

    def _pass_whole_calls(
        self,
        origin: Origin,
        batch: Batch,
        ids: list[str | None],
        named: Mask,
        shared: set[str | None],
        now: float,
    ) -> Mask:
        """Note and return the rows that succeeded at once. They are nearly all, so this goes by column."""
        whole = named & batch.ok & ~batch.flag("will_retry") & ~(batch.attempts > 1)
        if shared:
            whole &= ~np.fromiter(map(shared.__contains__, ids), np.bool_, len(ids))
        counted = filter(None, compress(ids, whole.tolist()))
        self._counted.update(dict(zip(counted, np.nan_to_num(batch.ts[whole]).tolist(), strict=True)))
        self._waits.saw_answers(origin.source, batch, now)
        return whole

    def _join(self, call_id: str, arrived: list[Attempt], now: float, out: Output) -> None:
        fresh = [attempt for attempt in arrived if not self._is_late(call_id, attempt.request, now, out)]
        if not fresh:
            return
        earlier = self._held.pop(call_id).attempts if call_id in self._held.entries else []
        *over, last = rules.split([*earlier, *fresh])
        for call in (*over, last):
            for failure, retry in pairwise(attempt.request for attempt in call):
                if failure.will_retry is None and failure.outcome is not Outcome.OK:
                    seconds = (retry.ts or 0) - failure.ts if failure.ts else retry.latency_seconds
                    self._waits.saw_retry(failure_key(failure), seconds or 0, now)
        out.calls += over
        newest = last[-1].request
        # A line that counts earlier attempts may have overtaken theirs.
        overtook = len(last) == 1 and (newest.attempts or 1) > 1
        if any(rules.ends_call(attempt.request) for attempt in last) and not overtook:
            out.calls.append(last)
            self._counted.update({call_id: newest.ts or 0.0})
        else:
            age = now - (newest.ts or now)
            self._held.update({call_id: _Held(last, now - age if 0 < age < _MAX_TRANSIT_SECONDS else now)})

    def _is_late(self, call_id: str, attempt: Request, now: float, out: Output) -> bool:
        """Say whether the attempt's call has been counted. Then it only adds its cost."""
        counted = self._counted.entries.get(call_id)
        if isinstance(counted, _TimedOut):
            if rules.far_apart(attempt, counted.end):
                return False
            seconds = attempt.ts - counted.end if attempt.ts and counted.end else attempt.latency_seconds
            self._waits.saw_retry(counted.failure, seconds or 0, now)
            out.late_answers += attempt.outcome is Outcome.OK
            if rules.ends_call(attempt):
                self._counted.update({call_id: attempt.ts or 0.0})
        elif counted is None or rules.began_after(attempt, counted) or rules.far_apart(attempt, counted):
            return False
        out.late.append(attempt)
        return True

    def _wait_seconds(self, held: _Held, now: float) -> float:
        last = held.attempts[-1]
        if last.request.will_retry:
            return MAX_GAP_SECONDS
        if rules.ends_call(last.request):
            return WAIT_SECONDS
        return self._waits.seconds(last.request, last.origin.source, now)

    def _time_out(self, call_id: str, out: Output) -> None:
        call = self._held.pop(call_id).attempts
        last = call[-1].request
        ended = rules.ends_call(last) or len(call) >= rules.MAX_ATTEMPTS
        self._counted.update({call_id: last.ts or 0.0 if ended else _TimedOut(failure_key(last), last.ts)})
        out.calls.append(call)
