"""Puts the agent together. A new part is one line in `assemble`."""

from msgspec import Struct

from inferslo.agent.engine import Engine
from inferslo.agent.handover import Handover
from inferslo.agent.http import otlp
from inferslo.agent.http.access import Gate
from inferslo.agent.http.advice import AdviceRoutes
from inferslo.agent.http.push import Push
from inferslo.agent.http.scrape import Scrape
from inferslo.agent.http.status import Status
from inferslo.agent.http.webhook import Webhook
from inferslo.agent.loop.polling import Loop
from inferslo.agent.parts import costing, liveness, notifying, telemetry, tracing
from inferslo.agent.parts.advising.part import Advising
from inferslo.agent.parts.doubted import Doubted
from inferslo.agent.parts.held_calls import HeldCalls
from inferslo.agent.parts.lateness import Lateness
from inferslo.agent.parts.sampler import Sampler
from inferslo.agent.parts.spending.part import Spending
from inferslo.agent.parts.timekeeping import Timekeeper
from inferslo.agent.parts.traffic_memory import TrafficMemory
from inferslo.agent.parts.unreadable import Unreadable
from inferslo.agent.protocols import Parts, Storage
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
    """Give the engine its parts. They start in this order and stop in reverse, so sources come last.

    Each `configured` function imports its heavy libraries only if its part is switched on.
    """
    config, monitor, monotonic = engine.config, engine.monitor, engine.clock.unstepped
    storage: Storage = engine
    loop, sampler = lasting.loop, Sampler(storage)
    spans = otlp.OtlpReceiver(engine, lasting.hops)

    def freshen() -> None:
        loop.freshen()
        spans.freshen()

    def behind() -> bool:
        return engine.behind

    scrape = Scrape(engine, freshen)
    no_data = config.alerting.health().no_data_severity
    advising = Advising(storage, config, monitor.open.keys(), behind)
    sampler.listen(advising.hear)
    parts = [
        lasting.gate,
        scrape,
        Status(engine, loop, spans.freshen),
        HeldCalls(storage, engine.calls, behind),
        Lateness(no_data, monitor.aligned, monotonic),
        TrafficMemory(storage, monitor),
        Doubted(),
        Timekeeper(storage, monitor),
        *([Unreadable(no_data or "ticket", lambda: loop.health, monotonic)] if config.sources else []),
        *notifying.configured(storage, config, engine.announcer, monitor, lasting.outbox),
        *tracing.configured(
            storage, config, engine.profile.instance, scrape.distributions, proven=lasting.proven
        ),
        *telemetry.configured(storage, config.telemetry, sampler),
        *liveness.configured(storage, config, monitor, sampler, behind),
        *costing.configured(storage, config.cost.machines),
        *([Spending(storage, config, monitor, behind)] if config.spend_budgets else []),
        advising,
        AdviceRoutes(engine),
        Webhook(engine),
        sampler,
        spans,
        Push(engine),
        loop,
    ]
    engine.parts = Parts([*engine.parts.all, *parts])
    return Agent(engine, loop, scrape, sampler)
