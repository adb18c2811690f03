"""Stores pushes. Those that arrive during one commit share the next, and its wait for the disk."""

import asyncio
import hashlib
import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from inferslo.agent.engine import Engine
from inferslo.collector.contract import Decoded, Delivery, Rejection
from inferslo.collector.pushes import PushDecoder
from inferslo.units import DAY, MINUTE

SOURCE = "push"
MAX_GROUPED_BYTES = 2**16
"""A larger body is worth a commit of its own, and would keep the queue waiting."""

_MAX_GROUP = 256
_MAX_WAIT_SECONDS = 0.025
_MAX_ERRORS = 10
_CURRENT_SECONDS = MINUTE


@dataclass
class Pushed:
    """The reply to a push."""

    accepted: int
    rejected: int
    ignored: int
    duplicate: bool
    errors: list[Rejection]

    @property
    def unreadable(self) -> bool:
        return self.rejected > 0 and self.accepted == 0


@dataclass
class _Push:
    body: bytes
    key: str | None
    parts: list[Decoded] = field(default_factory=list)
    result: Pushed | Exception | None = None
    """Set only once the commit has succeeded or the push has failed."""


class PushStore:
    """A push that returns is on disk. One that raises sqlite3.Error or TooManyLinesError stored nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._day, self._decoder = (
            engine.clock() // DAY,
            PushDecoder(engine.config.push, engine.config.limits),
        )
        self._queue: deque[_Push] = deque()
        self._writer = ThreadPoolExecutor(1, "pushes")
        self._senders = 0

    def store(self, body: bytes, key: str | None) -> Pushed:
        """Store a push in a transaction of its own. `key` is its Idempotency-Key."""
        self._store_group([push := _Push(body, key)])
        return _result_of(push)

    async def store_grouped(self, body: bytes, key: str | None) -> Pushed:
        """Store a push of at most MAX_GROUPED_BYTES together with the others that are waiting."""
        self._queue.append(push := _Push(body, key))
        await asyncio.get_running_loop().run_in_executor(self._writer, self._write_until, push)
        return _result_of(push)

    def _write_until(self, push: _Push) -> None:
        while push.result is None:  # As a rule, an earlier push's group has already taken it.
            self._wait_for_senders()
            group = [self._queue.popleft() for _ in range(min(len(self._queue), _MAX_GROUP))]
            self._store_group(group)
            self._senders = min(len(group) + len(self._queue), _MAX_GROUP)

    def _wait_for_senders(self) -> None:
        """Wait briefly for as many pushes as were last in flight: 32 cost little more to store than one.

        A lone sender never waits.
        """
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while len(self._queue) < self._senders and time.monotonic() < deadline:
            time.sleep(_MAX_WAIT_SECONDS / 8)

    def _store_group(self, group: Sequence[_Push]) -> None:
        """Give every push its result."""
        try:
            self._decode(group)
            self._commit([push for push in group if push.result is None])
        except Exception as error:
            for push in group:
                push.result = push.result or error

    def _decode(self, group: Sequence[_Push]) -> None:
        config, day = self._engine.config, self._engine.clock() // DAY
        if day != self._day:  # Forget yesterday's doubtful lines, in case their sender has been fixed.
            self._day, self._decoder = day, PushDecoder(config.push, config.limits)
        decoded = {}
        with self._engine.log_errors("pushes"):
            decoded = self._decoder.decode_alike([push.body for push in group])
        for index, push in enumerate(group):
            try:
                push.parts = decoded.get(index) or self._decoder.decode(push.body)
            except Exception as error:
                push.result = error

    def _commit(self, group: Sequence[_Push]) -> None:
        if not group:
            return
        engine, replies = self._engine, None
        try:
            with engine.transaction(durable=True):
                replies = self._record(group)
        except Exception as error:
            # After `_record` the commit may have happened, and trying again would count twice.
            if replies or len(group) == 1 or isinstance(error, sqlite3.OperationalError):
                raise
            for push in group:  # It was rolled back. Let only the push that is to blame fail.
                try:
                    self._commit([push])
                except Exception as own_error:
                    push.result = own_error
        else:
            for push, reply in zip(group, replies, strict=True):
                push.result = reply

    def _record(self, group: Sequence[_Push]) -> list[Pushed]:
        engine, now = self._engine, self._engine.clock()
        replies, joinable = [], defaultdict(list)
        for push in group:
            replies.append(reply := _reply_for(push.parts))
            # LiteLLM sends no key when it posts a batch again. Dated attempts cannot happen twice.
            key = push.key or (
                hashlib.sha256(push.body).hexdigest() if _has_dated_attempt(push.parts) else ""
            )
            if key and not reply.unreadable:  # A refused body leaves its key free for the corrected one.
                reply.duplicate = not engine.ledger.receipts.claim(b"push " + key.encode(), now)
            for part in () if reply.duplicate else push.parts:
                if len(group) > 1 and _is_current(part, now):
                    kind = frozenset((one.names_only_failures, bool(one.call_ids)) for one in part.batches)
                    joinable[kind].append(Delivery(SOURCE, SOURCE, part))
                else:
                    engine.record(Delivery(SOURCE, SOURCE, part))
        for deliveries in joinable.values():  # Recording costs about the same for one request as for many.
            engine.record(Delivery.joined(deliveries))
        return replies


def _result_of(push: _Push) -> Pushed:
    result, push.body, push.parts = push.result, b"", []  # A traceback would keep them until a collection.
    if isinstance(result, Exception):
        raise result
    assert result is not None
    return result


def _reply_for(parts: Sequence[Decoded]) -> Pushed:
    return Pushed(
        accepted=sum(part.requests for part in parts),
        rejected=sum(part.rejected.total() for part in parts),
        ignored=sum(part.ignored for part in parts),
        duplicate=False,
        errors=[rejection for part in parts for rejection in part.rejections][:_MAX_ERRORS],
    )


def _is_current(part: Decoded, now: float) -> bool:
    """Whether no time is far from now. A sender's wrong clock is corrected for a whole delivery at once."""
    return not any((np.abs(batch.ts - now) > _CURRENT_SECONDS).any() for batch in part.batches)


def _has_dated_attempt(parts: Sequence[Decoded]) -> bool:
    return any(
        call_id and ts > 0
        for part in parts
        for batch in part.batches
        for call_id, ts in zip(batch.call_ids or (), batch.ts, strict=False)
    )
