"""Decides which spans tell of the same call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from inferslo.collector.otlp.parts import Part
from inferslo.collector.otlp.senders import DIALECTS, Layer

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
        for first, second in _pairs(parts, "call_id"):
            self._unite(first, second)
        replies = list(_pairs(parts, "reply_id"))
        for first, second in replies:
            if _are_one_batch(first, second):
                self._unite(first, second)
        for first, second in replies:
            if self._are_one_reply(first, second):
                self._unite(first, second)
        if len({DIALECTS[dialect].layer for dialect in {part.dialect for part in parts}}) > 1:
            for first, second in _pairs(parts, "trace_id"):
                if self._encloses(*sorted((first, second), key=lambda part: part.layer)):
                    self._unite(first, second)

    def calls(self) -> list[list[Part]]:
        return list({id(call): call for call in self._calls.values()}.values())

    def _link_descendants(self, parts: Sequence[Part]) -> None:
        by_key = {key: call[0] for key, call in self._calls.items()}
        for part in filter(attrgetter("ancestors"), parts):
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


def _pairs(parts: Sequence[Part], field: str) -> Iterator[tuple[Part, Part]]:
    """Yield in pairs the spans that have the same value in a field, those with the closest times first."""
    values = list(map(attrgetter(field), parts))
    counts = Counter(filter(None, values))
    if len(counts) == counts.total():
        return
    groups: defaultdict[str, list[Part]] = defaultdict(list)
    for value, part in zip(values, parts, strict=True):
        if counts.get(value, 0) > 1:
            groups[value].append(part)
    for group in groups.values():
        group.sort(key=lambda part: part.end)
        near = [(a, b) for at, a in enumerate(group, 1) for b in group[at : at + _NEIGHBOURS]]
        yield from sorted(
            near, key=lambda pair: pair[1].end - pair[0].end + abs(pair[1].start - pair[0].start)
        )
