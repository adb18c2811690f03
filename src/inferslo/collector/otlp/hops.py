"""The spans that are not requests, as far as they connect those that are."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from inferslo.instrument.meanings import Verdict

Value = TypeVar("Value")

_MAX_HOPS = 20_000
_MAX_DEPTH = 12


class Hop(Struct, gc=False):
    trace_id: str
    span_id: str
    parent_id: str
    abort: Verdict | None = None
    """What it says of why its request was given up."""


class Hops(Struct):
    """Most spans are such, so they are kept out of the ledger. A held span stores its own ancestors."""

    _parents: dict[str, str] = {}
    _aborts: dict[str, list[Hop]] = {}
    """By trace."""

    def add(self, hops: Iterable[Hop]) -> None:
        self._parents, self._aborts = _newest(self._parents), _newest(self._aborts)
        for hop in hops:
            self._parents[hop.trace_id + hop.span_id] = hop.parent_id
            if hop.abort:
                self._aborts[hop.trace_id] = [*self._aborts.get(hop.trace_id, ())[-100:], hop]

    def extended(self, trace_id: str, ancestors: list[str]) -> list[str]:
        """Return these span ids, followed by the known ancestors of the last."""
        found = list(ancestors)
        while 0 < len(found) < _MAX_DEPTH and (parent := self._parents.get(trace_id + found[-1])):
            found.append(parent)
        return found

    def abort_beneath(self, trace_id: str, span_id: str) -> Verdict | None:
        aborts = self._aborts.get(trace_id, ())
        return next((hop.abort for hop in aborts if span_id in self.extended(trace_id, [hop.span_id])), None)


def _newest(entries: dict[str, Value]) -> dict[str, Value]:
    excess = len(entries) - _MAX_HOPS
    return dict(islice(entries.items(), excess + _MAX_HOPS // 4, None)) if excess > 0 else entries
