"""Puts the agent together. A new part is one line in `assemble`."""

from collections.abc import Sequence

from msgspec import Struct

from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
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


class Agent(Struct, frozen=True):
    engine: Engine
    loop: Loop
    scrape: Scrape
    sampler: Sampler


def assemble(engine: Engine, earlier: Sequence[Feature] = ()) -> Agent:
    """Give the engine its features. They start in this order and stop in reverse, so sources come last.

    Each `features` function imports its heavy libraries only if its part is switched on.
    `earlier` are those with which this very configuration has run: a secret that has gone since is no error.
    """
    loop, sampler = Loop(engine), Sampler(engine)
    spans = otlp.OtlpReceiver(engine)

    def freshen() -> None:
        loop.freshen()
        spans.freshen()

    scrape = Scrape(engine, freshen)
    engine.features += [
        next((one for one in earlier if isinstance(one, Gate)), None) or Gate(engine.config),
        scrape,
        Status(engine, loop, spans.freshen),
        HeldCalls(engine),
        Lateness(engine),
        TrafficMemory(engine),
        Doubted(),
        Timekeeper(engine),
        Unreadable(engine, lambda: loop.health),
        *notifying.features(engine, earlier),
        *tracing.features(engine, scrape.distributions, proven=bool(earlier)),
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
