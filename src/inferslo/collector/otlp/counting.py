"""What becomes of each finished call: a request, a repeat of one, or another sender's to count."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from msgspec import structs

from inferslo.collector.contract import Decoded
from inferslo.collector.findings import notify
from inferslo.collector.otlp.merging import outermost, request_of, usage_of
from inferslo.collector.otlp.parts import Part
from inferslo.collector.otlp.senders import DIALECTS
from inferslo.collector.otlp.topology import Topology
from inferslo.config.otlp import Otlp
from inferslo.records import FLAGS, Batch, BlindSpot, Outcome, Request
from inferslo.slo.objective import FAILURES


@dataclass(frozen=True, kw_only=True)
class SpanBatch(Batch):
    """Requests that arrived as spans, so that the agent need not make spans for them."""


class Counted:
    def __init__(self, settings: Otlp, topology: Topology, now: float) -> None:
        self._settings, self._topology, self._now = settings, topology, now
        self._shadow = cache(lambda layer: topology.shadow(layer, now))
        """The topology has learned from all the finished calls before the first is added."""
        self._requests: defaultdict[tuple[str, str], list[Request]] = defaultdict(list)
        """By sender and dialect."""
        self._left_out: Counter[tuple[str, str | None]] = Counter()
        self.results: Counter[str] = Counter()
        """How many spans were `counted`, of the `same_request` as one that was, or of an `other_sender`."""
        self.usage: list[Request] = []
        """Tokens of requests that were counted earlier."""

    def add(self, call: Sequence[Part], nested: Collection[str]) -> list[Part]:
        """Return its new spans as they are to be remembered."""
        chosen = self._settings.senders
        new = [part for part in call if part.request]
        earlier = [part for part in call if not part.request] if len(new) < len(call) else []
        eligible = [part for part in call if part.sender in chosen] if chosen else call
        lead = outermost(eligible or call, nested)
        if earlier and not _reveals_failure(lead, earlier):
            if pieces := [p for p in new if p.dialect == "vllm" and _continues(p, earlier)]:
                self.usage.append(self._labelled(usage_of(pieces, earlier)))
            self.results["same_request"] += len(new)
            return [structs.replace(part, request=None, counted_as=earlier[0].counted_as) for part in new]
        layer = lead.layer
        shadow = None if chosen else self._shadow(layer)
        if shadow or not eligible:
            if shadow:
                self._topology.leave_out(lead.sender, shadow, self._now)
            self._left_out[lead.sender, shadow] += 1
            self.results["other_sender"] += len(new)
            return []
        request = self._labelled(request_of(new, lead, nested))
        self._requests[lead.sender, lead.dialect].append(request)
        self.results["counted"] += 1
        self.results["same_request"] += len(new) - 1
        return [
            structs.replace(part, request=None, counted_as=request.outcome, led=part.layer == layer)
            for part in new
        ]

    def decoded(self) -> Decoded:
        out = Decoded(ignored=self.results["same_request"] + self.results["other_sender"])
        for (sender, dialect), requests in self._requests.items():
            spots = DIALECTS[dialect].blind_spots
            if left_out := self._topology.left_out_for(sender, self._now):
                spots += (_unlinked(sender, left_out),)
            out.batches.append(replace(SpanBatch.of(requests), blind_spots=spots))
        for (sender, shadow), calls in self._left_out.items():
            if shadow:
                spot = _unlinked(shadow, sender)
                notify(out, "unlinked_sender", f"{spot.reason}; {spot.fix}", calls)
            else:
                message = f"the spans of {sender} are not counted, since `otlp.senders` does not name it"
                notify(out, "other_sender", message, calls)
        return out

    def _labelled(self, request: Request) -> Request:
        for name, value in self._settings.labels.items():
            if getattr(request, name) is None:
                setattr(request, name, value == "true" if name in FLAGS else value)
        return request


def _unlinked(counted: str, left_out: str) -> BlindSpot:
    return BlindSpot(
        "some_failures",
        f"the spans of {counted} are counted and those of {left_out} are not, since their traces are not "
        f"linked; whoever calls {left_out} without {counted} is missing",
        f"pass `traceparent` on between them, or choose who counts, as in `otlp: {{senders: [{left_out}]}}`",
    )


def _reveals_failure(lead: Part, earlier: Sequence[Part]) -> bool:
    """A caller's failure that comes after its server's success was counted must not vanish."""
    failed = lead.request is not None and lead.request.outcome in FAILURES
    return failed and all(part.counted_as is Outcome.OK for part in earlier)


def _continues(piece: Part, earlier: Sequence[Part]) -> bool:
    return any(part.led and part.dialect == "vllm" and part.reply_id == piece.reply_id for part in earlier)
