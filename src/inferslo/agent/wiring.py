"""Puts the agent together. A new part is one line in `assemble`."""

from msgspec import Struct

from inferslo.agent.engine import Engine
from inferslo.agent.handover import Handover
from inferslo.agent.http import otlp
from inferslo.agent.http.access import Gate
from inferslo.agent.http.push import Push
from inferslo.agent.http.scrape import Scrape
from inferslo.agent.http.status import Status
from inferslo.agent.loop import Loop
from inferslo.agent.parts import advising, costing, liveness, notifying, spending, telemetry, tracing
from inferslo.agent.parts.doubted import Doubted
from inferslo.agent.parts.held_calls import HeldCalls
from inferslo.agent.parts.lateness import Lateness
from inferslo.agent.parts.sampler import Sampler
from inferslo.agent.parts.timekeeping import Timekeeper
from inferslo.agent.parts.unreadable import Unreadable
from inferslo.agent.traffic_memory import TrafficMemory
from inferslo.collector.otlp.hops import Hops


class Agent(Struct, frozen=True):
    engine: Engine
    loop: Loop
    scrape: Scrape
    sampler: Sampler


class Lasting(Struct):
    """What is kept when the ledger is replaced. Every other part is then made anew."""

    loop: Loop
    gate: Gate
    hops: Hops
    outbox: notifying.Written
    proven: bool
    """Whether this configuration has run before, so that a secret that has gone since is no error."""

    @classmethod
    def of(cls, engine: Engine, received: Handover | None = None) -> "Lasting":
        if received is None:
            return cls(Loop(engine), Gate(engine.config), Hops(), {}, proven=False)
        proven = received.failure is not None
        outbox: notifying.Written = {one: {} for one in received.old_receivers if proven}
        gate = Gate(engine.config, proven=proven)
        return cls(Loop(engine, received.inputs), gate, received.hops, outbox, proven)


def assemble(engine: Engine, lasting: Lasting) -> Agent:
    """Give the engine its features. They start in this order and stop in reverse, so sources come last.

    Each `features` function imports its heavy libraries only if its part is switched on.
    """
    loop, sampler = lasting.loop, Sampler(engine)
    spans = otlp.OtlpReceiver(engine, lasting.hops)

    def freshen() -> None:
        loop.freshen()
        spans.freshen()

    scrape = Scrape(engine, freshen)
    engine.features += [
        lasting.gate,
        scrape,
        Status(engine, loop, spans.freshen),
        HeldCalls(engine),
        Lateness(engine),
        TrafficMemory(engine),
        Doubted(),
        Timekeeper(engine),
        Unreadable(engine, lambda: loop.health),
        *notifying.features(engine, lasting.outbox),
        *tracing.features(engine, scrape.distributions, proven=lasting.proven),
        *telemetry.features(engine, sampler),
        *liveness.features(engine, sampler),
        *costing.features(engine),
        *spending.features(engine),
        *advising.features(engine, sampler),
        sampler,
        spans,
        Push(engine),
        loop,
    ]
    return Agent(engine, loop, scrape, sampler)
