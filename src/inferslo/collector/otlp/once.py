"""Makes each request count once, however often its span is sent and however many spans describe it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal

from inferslo.collector.otlp.spans import SERVER, Span

Claim = Callable[[bytes], bool]
"""Notes a key durably, and says whether it is new."""
Verdict = Literal["counted", "retried", "same_request"]

_MOST_HOPS = 4096
_LONGEST_CHAIN = 8


class Once:
    """A caller's span and its callee's both claim the call between them, and the second to come loses.

    The call is named by the caller's id, and by that of each HTTP span between the two.
    """

    def __init__(self) -> None:
        self._parents: dict[bytes, bytes] = {}
        """Of the newest HTTP and RPC spans. Most spans are such, so they are not written to the ledger."""

    def judge(self, spans: Sequence[Span], hops: Mapping[bytes, bytes], claim: Claim) -> list[Verdict]:
        """Return what each request's span is. `hops` are the parents of the same export's HTTP spans."""
        self._parents.update(hops)
        below: dict[bytes, list[bytes]] = {}
        for hop, parent in self._parents.items() if spans else ():
            below.setdefault(parent, []).append(hop)
        # Callers go first, since theirs is the outcome that the user saw.
        order = sorted(range(len(spans)), key=lambda row: (spans[row].kind == SERVER, spans[row].start_ns))
        verdicts = {row: self._judge_one(spans[row], below, claim) for row in order}
        for hop in list(islice(self._parents, max(0, len(self._parents) - _MOST_HOPS))):
            del self._parents[hop]
        return [verdicts[row] for row in range(len(spans))]

    def _judge_one(self, span: Span, below: Mapping[bytes, list[bytes]], claim: Claim) -> Verdict:
        if not claim(b"span " + span.key):
            return "retried"
        as_caller = _with_descendants(span.key, below)
        # Only the first of a parent's children may be the parent's own request. The rest are siblings.
        as_callee = [key for key in self._ancestors(span) if claim(b"child " + key)]
        won = [claim(b"call " + key) for key in as_caller.union(as_callee)]
        return "counted" if all(won) else "same_request"

    def _ancestors(self, span: Span) -> Iterator[bytes]:
        key = span.parent_key
        for _ in range(_LONGEST_CHAIN):
            if key is None:
                return
            yield key
            key = self._parents.get(key)


def _with_descendants(key: bytes, below: Mapping[bytes, list[bytes]]) -> set[bytes]:
    found, level = {key}, [key]
    for _ in range(_LONGEST_CHAIN):
        level = [hop for parent in level for hop in below.get(parent, ()) if hop not in found]
        if not level:
            break
        found.update(level)
    return found
