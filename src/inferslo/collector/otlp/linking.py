"""Decides which spans tell of the same call."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from inferslo.collector.otlp.parts import Part
from inferslo.collector.otlp.senders import Layer

_CLOCK_SKEW_SECONDS = 1.0
"""Between the machines of two senders, where their times are all that there is to go by."""
_ID_SKEW_SECONDS = 5.0
_BATCH_SECONDS = 2.0
"""vLLM takes in the prompts of one request within this time."""
_NEIGHBOURS = 24
"""A span is compared with so many that ended next to it, since one trace may hold thousands."""


class Links:
    """Spans sorted into calls, by the surest evidence first."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._calls = {part.key: [part] for part in parts}
        self.nested: set[str] = set()
        """The keys of the spans that lie beneath another span of their call."""
        if len(parts) < 2:
            return
        self._link_descendants(parts)
        for first, second in _pairs(parts, lambda part: part.call_id):
            self._unite(first, second)
        replies = list(_pairs(parts, lambda part: part.reply_id))
        for first, second in replies:
            if _are_one_batch(first, second):
                self._unite(first, second)
        for first, second in replies:
            if self._are_one_reply(first, second):
                self._unite(first, second)
        if len({part.layer for part in parts}) > 1:
            for first, second in _pairs(parts, lambda part: part.trace_id):
                if self._encloses(*sorted((first, second), key=lambda part: part.layer)):
                    self._unite(first, second)

    def calls(self) -> list[list[Part]]:
        return list({id(call): call for call in self._calls.values()}.values())

    def _link_descendants(self, parts: Sequence[Part]) -> None:
        by_key = {part.key: part for part in parts}
        for part in parts:
            above = (by_key.get(part.trace_id + span_id) for span_id in part.ancestors)
            outer = next(filter(None, above), part)
            # A stream's span may stay the current one after it has ended, and adopt its sender's next calls.
            if outer is not part and not (outer.sender == part.sender and part.start >= outer.end > 0):
                self.nested.add(part.key)
                self._unite(outer, part)

    def _are_one_reply(self, first: Part, second: Part) -> bool:
        """A cache hit repeats an earlier reply's id, and some servers have few ids."""
        if first.layer == second.layer and first.trace_id != second.trace_id:
            return False
        overlap = min(first.end, second.end) - max(first.start, second.start)
        mine, theirs = ({(p.sender, p.layer) for p in self._calls[one.key]} for one in (first, second))
        return overlap > -_ID_SKEW_SECONDS and mine.isdisjoint(theirs)

    def _encloses(self, outer: Part, inner: Part) -> bool:
        """Whether a span of the same trace, such as a sibling, is this one's account from further out."""
        around, within = self._calls[outer.key], self._calls[inner.key]
        if any(part.layer <= outer.layer for part in within):
            return False
        if inner.start < outer.start - _CLOCK_SKEW_SECONDS or inner.end > outer.end + _CLOCK_SKEW_SECONDS:
            return False
        if not inner.ok:
            return True
        # A gateway may give the reply an id of its own. An application passes on the one that it got.
        named = outer.layer is Layer.APPLICATION and outer.ok and outer.reply_id and inner.reply_id
        if named and all(part.reply_id != outer.reply_id for part in within):
            return False
        return not any(part.layer == inner.layer and part.ok for part in around)

    def _unite(self, first: Part, second: Part) -> None:
        smaller, larger = sorted((self._calls[first.key], self._calls[second.key]), key=len)
        if smaller is not larger:
            larger += smaller
            self._calls.update((part.key, larger) for part in smaller)


def _are_one_batch(first: Part, second: Part) -> bool:
    """vLLM sends a span for each choice and each prompt. An id alone proves nothing: callers can set it."""
    if not (
        first.dialect == second.dialect and first.layer is Layer.SERVER and first.sender == second.sender
    ):
        return False
    together = abs(first.start - second.start) <= _BATCH_SECONDS or first.reply_id.startswith("resp_")
    return together and first.ancestors[:1] == second.ancestors[:1]


def _pairs(parts: Sequence[Part], key: Callable[[Part], str]) -> Iterator[tuple[Part, Part]]:
    """Yield the spans that share a key in pairs, those with the most alike times first."""
    groups: defaultdict[str, list[Part]] = defaultdict(list)
    for part in parts:
        if shared := key(part):
            groups[shared].append(part)
    for group in groups.values():
        if len(group) > 1:
            group.sort(key=lambda part: part.end)
            near = [(a, b) for at, a in enumerate(group, 1) for b in group[at : at + _NEIGHBOURS]]
            yield from sorted(
                near, key=lambda pair: pair[1].end - pair[0].end + abs(pair[1].start - pair[0].start)
            )
