"""Holds spans, in the ledger, until the other spans of their calls have had time to come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, takewhile

from inferslo.collector.otlp.counting import Counted
from inferslo.collector.otlp.hops import Hop, Hops
from inferslo.collector.otlp.linking import Links
from inferslo.collector.otlp.merging import outermost
from inferslo.collector.otlp.parts import Part
from inferslo.collector.otlp.topology import Topology
from inferslo.config.otlp import Otlp
from inferslo.ledger.store import Ledger
from inferslo.ledger.stored_map import StoredMap
from inferslo.records import Outcome
from inferslo.units import MINUTE

BRIEF_SECONDS = 7
"""Where nothing suggests that a call has other spans. SDKs export every 5 s."""
WAIT_SECONDS = 20
RETRY_SECONDS = 3 * MINUTE
"""For a failure whose caller is known to send a span, and may be retrying. Any later could start no page."""

MAX_HELD = 20_000
"""Spans. Beyond it, the calls that have waited longest are counted as they stand."""
MAX_REMEMBERED = 20_000
"""Spans of counted calls, by which a late span is known."""


class HeldSpans:
    """Call `add` and `release` inside the transaction that records what they return."""

    def __init__(self, ledger: Ledger, settings: Otlp) -> None:
        self._settings = settings
        self._held: StoredMap[Part] = StoredMap(ledger, "spans", Part)
        self._counted: StoredMap[Part] = StoredMap(ledger, "counted_spans", Part)
        self._topology = Topology(ledger)
        self.hops = Hops()
        self._index: dict[str, list[str]] = {}
        """The spans that have each link key. It also lists some that are gone."""
        self._indexed = 0

    def __len__(self) -> int:
        self._load()
        return len(self._held.entries)

    def add(self, parts: Sequence[Part], hops: Sequence[Hop], now: float) -> Counted:
        self._load()
        self.hops.add(hops)
        for part in parts:
            part.arrived_at = now
            if part.ancestors or part.lacks_reason:
                self._refresh(part)
        new = {part.key: part for part in parts}
        for key in filter(self._counted.entries.__contains__, new):
            self._counted.pop(key)
        keys = [key for trace_id in {hop.trace_id for hop in hops} for key in self._index.get(trace_id, ())]
        for stored in (self._held, self._counted):
            waiting = filter(None, map(stored.entries.get, keys))
            stored.update({part.key: part for part in waiting if self._refresh(part)})
        self._held.update(new)
        self._add_to_index(parts)
        for layer, sender in sorted({(part.layer, part.sender) for part in parts}):
            self._topology.heard(sender, layer, now)
        excess = len(self._held.entries) - MAX_HELD
        oldest = islice(self._held.entries.values(), excess + MAX_HELD // 10 if excess > 0 else 0)
        return self._count(list(oldest), now, lambda *_: True)

    def is_due(self, now: float, *, asked: bool) -> bool:
        self._load()
        return any(self._due(now, asked))

    def release(self, now: float, *, asked: bool) -> Counted:
        """Count the calls that have waited long enough. When figures are `asked` for, brief waits end."""
        self._load()
        expects_more = self._topology.expects_more

        def is_over(held: Sequence[Part], lead: Part) -> bool:
            if lead.request and self._may_be_retried(lead, now):
                return abs(now - lead.arrived_at) >= RETRY_SECONDS
            # A long call's spans keep coming, but each span's wait has an end.
            if all(_has_waited(part, expects_more(part.sender, now), now, asked) for part in held):
                return True
            return abs(now - min(part.arrived_at for part in held)) >= RETRY_SECONDS

        return self._count(list(self._due(now, asked)), now, is_over)

    def _due(self, now: float, asked: bool) -> Iterator[Part]:
        oldest_first = self._held.entries.values()
        old = takewhile(lambda part: asked or abs(now - part.arrived_at) >= BRIEF_SECONDS, oldest_first)
        expects_more = cache(lambda sender: self._topology.expects_more(sender, now))
        return (part for part in old if _has_waited(part, expects_more(part.sender), now, asked))

    def _count(
        self, due: Sequence[Part], now: float, is_over: Callable[[Sequence[Part], Part], bool]
    ) -> Counted:
        links, out = Links(self._related(due)), Counted(self._settings, self._topology, now)
        due_ids, finished = set(map(id, due)), []
        for call in links.calls():
            if not due_ids.isdisjoint(map(id, call)):
                held, lead = [part for part in call if part.request], outermost(call, links.nested)
                if is_over(held, lead):
                    self._topology.saw_call(call, lead, now)
                    finished.append((call, held))
        remembered: list[Part] = []
        for call, held in finished:
            remembered += out.add(call, links.nested)
            for part in held:
                self._held.pop(part.key)
        self._counted.update({part.key: part for part in remembered})
        self._counted.keep_newest(MAX_REMEMBERED)
        for stored in (self._held, self._counted, self._topology):
            stored.save()
        return out

    def _may_be_retried(self, lead: Part, now: float) -> bool:
        """An attempt of LiteLLM's proxy lies beneath a span for the whole call, which ends last."""
        if lead.ok or not lead.ancestors:
            return False
        is_attempt = lead.dialect == "litellm" and bool(lead.call_id)
        return is_attempt or self._topology.is_beneath_another(lead.sender, now)

    def _refresh(self, part: Part) -> bool:
        """Add what the spans around it have told, and say whether that is anything."""
        known = len(part.ancestors)
        part.ancestors = self.hops.extended(part.trace_id, part.ancestors)
        if (
            part.lacks_reason
            and part.request
            and (abort := self.hops.abort_beneath(part.trace_id, part.span_id))
        ):
            outcome, kind = Outcome[abort.outcome.upper()], abort.error_kind or None
            waited = (part.request.latency_seconds or 0) >= self._settings.timeout_after.no_reply
            if outcome is Outcome.CANCELLED and waited:
                outcome, kind = Outcome.TIMEOUT, "abandoned"
            part.request, part.lacks_reason = replace(part.request, outcome=outcome, error_kind=kind), False
            return True
        return len(part.ancestors) > known

    def _related(self, parts: Sequence[Part]) -> list[Part]:
        """Return these spans, and all that could belong to their calls."""
        found, unvisited, visited = {part.key: part for part in parts}, list(parts), set()
        while unvisited:
            for link in unvisited.pop().link_keys:
                # A link that lists only one span lists this one.
                if len(keys := self._index.get(link, ())) > 1 and link not in visited:
                    visited.add(link)
                    for key in keys:
                        other = self._held.entries.get(key) or self._counted.entries.get(key)
                        if other and key not in found:
                            found[key] = other
                            unvisited.append(other)
        return list(found.values())

    def _load(self) -> None:
        changed = [stored.load() for stored in (self._held, self._counted, self._topology)]
        kept = len(self._held.entries) + len(self._counted.entries)
        if any(changed) or self._indexed > 1.5 * kept + 1000:
            self._index, self._indexed = {}, 0
            self._add_to_index([*self._counted.entries.values(), *self._held.entries.values()])

    def _add_to_index(self, parts: Iterable[Part]) -> None:
        for part in parts:
            self._indexed += 1
            key = part.key
            for link in part.link_keys:
                self._index.setdefault(link, []).append(key)


def _has_waited(part: Part, sender_expects_more: bool, now: float, asked: bool) -> bool:
    has_caller = bool(part.ancestors) and part.layer > 0
    if part.lacks_reason or (not part.whole_trace and (has_caller or sender_expects_more)):
        return abs(now - part.arrived_at) >= WAIT_SECONDS
    return asked or abs(now - part.arrived_at) >= BRIEF_SECONDS
