"""What has been learned of who sends spans, and of how their spans fit together."""

from collections.abc import Sequence

from inferslo.collector.otlp.parts import Part
from inferslo.collector.otlp.senders import Layer
from inferslo.ledger.store import Ledger
from inferslo.ledger.stored_map import StoredMap
from inferslo.units import DAY, MINUTE

_RECENT_SECONDS = 10 * MINUTE
_MAX_FACTS = 1000
_INNER_LAYERS = {outer: [layer for layer in Layer if layer > outer] for outer in Layer}

_Fact = tuple[str, float]
"""The sender that it is about, and when it was last seen to hold."""


class Topology(StoredMap[_Fact]):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger, "span_senders", _Fact)

    def heard(self, sender: str, layer: Layer, now: float) -> None:
        last = self._recall("last sender", now)
        if last and last != f"{layer} {sender}":
            self._note("several senders", sender, now)
        self._note("last sender", f"{layer} {sender}", now)
        for inner in _INNER_LAYERS[layer]:
            if not self._recall(f"linked {inner}", now):
                self._unlinked(inner, layer, sender, now)

    def saw_call(self, parts: Sequence[Part], lead: Part, now: float) -> None:
        """Learn from the spans of one call, before any call of an inner layer is judged."""
        for part in parts if len(parts) > 1 else ():
            self._note(f"joins {part.sender}", part.sender, now)
            if part.layer > lead.layer:
                self._note(f"beneath {part.sender}", lead.sender, now)
        for inner in _INNER_LAYERS[lead.layer]:
            # The layer next above is the one that has to pass the trace on.
            traces = {part.trace_id for part in parts if part.layer < inner}
            if any(part.layer == inner and part.trace_id in traces for part in parts):
                if not self._recall(f"linked {inner}", now) and f"unlinked {inner}" in self.entries:
                    self.pop(f"unlinked {inner}")
                self._note(f"linked {inner}", lead.sender, now)
            elif lead.ok:  # A call that failed may never have got that far.
                self._unlinked(inner, lead.layer, lead.sender, now)

    def shadow(self, layer: Layer, now: float) -> str | None:
        """Return a sender further out, whose calls this layer's spans may repeat with no link to show it."""
        return self._recall(f"unlinked {layer}", now)

    def leave_out(self, sender: str, shadow: str, now: float) -> None:
        self._note(f"left out for {shadow}", sender, now)

    def left_out_for(self, sender: str, now: float) -> str | None:
        return self._recall(f"left out for {sender}", now)

    def expects_more(self, sender: str, now: float) -> bool:
        return bool(self._recall("several senders", now) or self._recall(f"joins {sender}", now, DAY))

    def is_beneath_another(self, sender: str, now: float) -> bool:
        return self._recall(f"beneath {sender}", now) is not None

    def _unlinked(self, inner: Layer, outer: Layer, sender: str, now: float) -> None:
        # A gateway that is itself left out is not the sender to name.
        self._note(f"unlinked {inner}", self.shadow(outer, now) or sender, now)

    def _note(self, fact: str, sender: str, now: float) -> None:
        if self.entries.get(fact) != (sender, now):
            self.update({fact: (sender, now)})
            self.keep_newest(_MAX_FACTS)

    def _recall(self, fact: str, now: float, seconds: float = _RECENT_SECONDS) -> str | None:
        sender, seen_at = self.entries.get(fact, (None, now))
        return sender if abs(now - seen_at) < seconds else None
