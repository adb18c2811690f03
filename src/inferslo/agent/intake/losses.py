"""Records that requests were lost, for /metrics, the status page and every report on that time."""

import logging

from inferslo.agent.protocols import Storage
from inferslo.catalogue.self_health import SOURCE_GAPS
from inferslo.config.sources import STDIN
from inferslo.reports.history.unwatched import Unwatched
from inferslo.slo.windows import minute_of

LEDGER = "ledger"
"""The `source` of a gap in what had already been counted."""

_PIPE_NOTE = "pipe_open"

log = logging.getLogger(__name__)


def record_gap(storage: Storage, source: str, since: float | None = None, times: int = 1) -> None:
    """The lost requests are from between `since` and now. Call it inside a transaction."""
    now = storage.clock()
    storage.counters.add(SOURCE_GAPS, {(source,): times})
    unwatched = Unwatched.read(storage.ledger)
    unwatched.losses.append((minute_of(now if since is None else min(since, now)), minute_of(now), times))
    unwatched.save(storage.ledger)


def mark_pipe(storage: Storage, *, is_open: bool) -> None:
    """Store whether lines would be lost if the agent died now. Call it inside a transaction."""
    storage.ledger.kv.set(_PIPE_NOTE, b"1" * is_open)


def check_pipe(storage: Storage, last_request_at: float | None) -> None:
    """At start-up, record a gap if the last run ended before it had emptied standard input."""
    if storage.ledger.kv.get(_PIPE_NOTE):
        with storage.transaction():
            record_gap(storage, STDIN, last_request_at)
            mark_pipe(storage, is_open=False)
        log.warning(
            "the agent last stopped without reading standard input to its end, so any lines that were in "
            "the pipe are lost; follow a file instead, which can be read again"
        )
