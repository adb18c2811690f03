"""Turns failed requests and the agent's own errors into a few events for Sentry, with counts."""

import traceback
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from inferslo.exporters.notifiers.wording import clip, digest
from inferslo.ledger.counters import LATE_SECONDS
from inferslo.ledger.outbox import Notice
from inferslo.ledger.recorder import Entry
from inferslo.records import Labels, Outcome
from inferslo.units import format_count, printable, rfc3339

Event = dict[str, Any]

_FAILURES = {
    Outcome.TIMEOUT: "Requests timed out",
    Outcome.OOM: "Requests ran out of memory",
    Outcome.OVERLOADED: "Requests were turned away as overloaded",
    Outcome.ERROR: "Requests failed",
}
_IS_FAILURE = np.array([outcome in _FAILURES for outcome in Outcome])
_MAX_FRAMES = 50
_MAX_CAUSES = 5


class _Tally(Struct):
    event: Event
    since: float
    count: int = 0


class Issues:
    """An issue's first occurrence is reported at once, and the rest are counted until `interval` is up."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval_seconds = interval_seconds
        self._tallies: dict[object, _Tally] = {}
        self._reported_at: dict[object, float] = {}

    def add_failures(self, entry: Entry, now: float) -> None:
        """Count a batch's failed requests.

        Probes and backlogs are left out: they say nothing of users now.
        """
        batch = entry.batch
        rows = np.flatnonzero(_IS_FAILURE[batch.outcome])
        rows = rows[batch.ts[rows] >= now - LATE_SECONDS]
        if batch.synthetic or not len(rows):
            return
        cells = entry.scope[rows] * len(Outcome) + batch.outcome[rows]
        found = np.unique(cells, return_index=True, return_counts=True)
        for cell, first, count in np.transpose(found).tolist():
            scope, outcome = divmod(cell, len(Outcome))
            issue = (outcome, entry.scopes[scope])
            if issue not in self._tallies:
                example = batch.request_ids[int(rows[first])] if batch.request_ids is not None else None
                event = _failure_event(Outcome(outcome), entry.scopes[scope], example)
                self._tallies[issue] = _Tally(event, now)
            self._tallies[issue].count += count

    def add_error(self, part: str, error: BaseException, now: float, *, crashed: bool) -> None:
        event = _error_event(part, error, crashed)
        self._tallies.setdefault(tuple(event["fingerprint"]), _Tally(event, now)).count += 1

    def due_events(self, now: float, *, stopping: bool = False) -> Iterator[Notice]:
        """Yield the events that may be sent now, and forget them."""
        recent = (pair for pair in self._reported_at.items() if abs(now - pair[1]) < self._interval_seconds)
        self._reported_at = dict(recent)
        for issue in list(self._tallies):
            if stopping or abs(now - self._reported_at.get(issue, -np.inf)) >= self._interval_seconds:
                tally = self._tallies.pop(issue)
                self._reported_at[issue] = now
                event = {**tally.event, "timestamp": now}
                event["extra"] = {
                    **event.get("extra", {}),
                    "count": tally.count,
                    "since": rfc3339(tally.since),
                }
                if "message" in event:
                    event["message"] += f" ({format_count(tally.count, 'request')})"
                yield Notice(uuid.uuid4().hex, event=event)


def _failure_event(outcome: Outcome, scope: Labels, request_id: str | None) -> Event:
    where = ", ".join(f"{name} {value}" for name, value in scope if value)
    return {
        "level": "error",
        "logger": "inferslo.requests",
        "message": printable(f"{_FAILURES[outcome]}: {where}" if where else _FAILURES[outcome]),
        "fingerprint": ["requests", outcome.word, digest(scope)],
        "tags": {"cause": outcome.word, **dict(scope)},
        "extra": {"example_request_id": clip(request_id, 200)} if request_id else {},
    }


def _error_event(part: str, error: BaseException, crashed: bool) -> Event:
    """Describe where an error happened, without its message or variables, which may quote a prompt."""
    chain = [error]
    while len(chain) < _MAX_CAUSES and (cause := chain[0].__cause__ or chain[0].__context__):
        chain.insert(0, cause)
    values: list[Event] = [
        {
            "type": type(link).__name__,
            "module": type(link).__module__,
            "value": f"in {part} (the message is withheld; the agent's log has it)",
            "mechanism": {"type": "inferslo", "handled": not crashed},
            "stacktrace": {"frames": _frames(link)},
        }
        for link in chain
    ]
    origin = [f"{frame['module']}.{frame['function']}" for frame in _frames(error)[-1:]]
    return {
        "level": "fatal" if crashed else "error",
        "logger": "inferslo.agent",
        "exception": {"values": values},
        "fingerprint": ["crash" if crashed else "error", part, type(error).__name__, *origin],
        "tags": {"part": part},
    }


def _frames(error: BaseException) -> list[Event]:
    frames = []
    for frame, line in list(traceback.walk_tb(error.__traceback__))[-_MAX_FRAMES:]:
        module = str(frame.f_globals.get("__name__"))
        place = {"module": module, "filename": module.replace(".", "/") + ".py", "lineno": line}
        frames.append({**place, "function": frame.f_code.co_name})
    return frames
