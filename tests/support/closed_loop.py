"""The controller in a closed loop with the simulated server, as an application that follows advice."""

from dataclasses import dataclass, field, replace

import numpy as np

from inferslo.advice.control import Controller
from inferslo.advice.evidence import STEP_SECONDS, Finding
from inferslo.advice.history import History
from inferslo.advice.policy import Policy, covers
from inferslo.advice.sample import Sampled
from inferslo.cli.demo.simulation import Handling, Incident, Server, Simulation, Sizes, Traffic
from inferslo.config.advice import AdviceSection
from inferslo.records import Batch
from inferslo.slo.judge import judge
from inferslo.slo.objective import Limit, Objective

START = 1_800_000_000.0
AVAILABILITY = Objective(name="availability", kind="availability", target=0.995)


NO_QUEUE_WAIT = ("queue_wait_seconds",)
NO_PHASES = (*NO_QUEUE_WAIT, "ttft_seconds")
NO_TOKENS = ("input_tokens", "output_tokens")
LONG = Sizes(output_tokens=350, output_spread=0.6)


def within(seconds, measure="latency"):
    return Objective(name=measure, kind="latency", target=0.95, limits=(Limit(measure, seconds),))


def allowing(*actions):
    return AdviceSection.model_validate({"actions": list(actions)}).policy()


@dataclass
class Loop:
    """Times are seconds from the start. Its diagnosis is told the cause, and sees only the symptoms."""

    traffic: list
    incidents: list
    objectives: list
    servers: tuple = (Server(),)
    policy: Policy = field(default_factory=Policy)
    seed: int = 0
    applies: bool = True
    hidden: tuple = ()
    """The columns that the log lacks."""
    finding: dict = field(default_factory=dict)
    diagnose: object = None

    def __post_init__(self):
        incidents = [replace(one, start=START + one.start, end=START + one.end) for one in self.incidents]
        self.simulation = Simulation(
            self.traffic, self.servers, incidents, seed=self.seed, start=START, hook=self._handle
        )
        self.controller, self.history = Controller(self.policy), History(self.objectives)
        self.events, self.revisions, self._batches = [], [], []

    @property
    def now(self):
        return self.simulation.now

    def run(self, until, *, watched=True):
        while self.now < START + until:
            batch = self.simulation.run_until(self.now + STEP_SECONDS)
            self._batches.append(batch)
            if watched:
                self._look(batch)
        return self

    def restart(self, policy=None):
        self.controller = Controller(policy or self.policy, self.controller.state())
        self.history = History(self.objectives)

    def episodes(self):
        """Return the action, start and end of each."""
        found = {each.episode: each for each in self.events}
        return [
            (each.action, each.started_at - START, each.ended_at and each.ended_at - START)
            for each in found.values()
        ]

    def actions(self):
        return [action for action, _, _ in self.episodes()]

    def p95(self, start, stop, measure="latency"):
        batch = Batch.joined(self._batches)
        rows = (batch.ts > START + start) & (batch.ts <= START + stop) & (batch.outcome <= 1)
        return float(np.nanpercentile(batch.measure(measure)[rows], 95))

    def _look(self, batch):
        batch = replace(batch, **dict.fromkeys(self.hidden, np.full(len(batch), np.nan)))
        self.history.add(Sampled.of(batch, (judge(objective, batch) for objective in self.objectives)))
        seen = self.history.observe(self.now, degraded=bool(self.controller.active))
        findings = (self.diagnose or self._symptoms)(seen)
        if findings or self.controller.engaged:
            self.events += self.controller.update(seen, findings)
        for advice in self.controller.active:
            if all(
                (advice.episode, advice.parameters) != (r.episode, r.parameters) for _, r in self.revisions
            ):
                self.revisions.append((self.now - START, advice))

    def _symptoms(self, seen):
        rows = seen.recent.between(seen.now - 40, seen.now)
        bad = rows.weight[rows.bad].sum()
        if bad < max(8, 0.15 * rows.requests):
            return []
        incident = max(
            (one for one in self.incidents if START + one.start < seen.now), key=lambda one: one.start
        )
        given = {"cause": incident.cause, "scope": incident.scope, "since": START + incident.start}
        return [Finding(summary=f"{bad:.0f} bad requests.", **given | self.finding)]

    def _handle(self, job):
        handling = None
        for advice in self.controller.active if self.applies else ():
            if covers(advice.scope, tuple(job.labels.items())) and (change := _change(advice, job)):
                handling = replace(handling or Handling(), **change)
        return handling


def overload(times, per_second=1, **given):
    """So many times the requests from 240 s to 720 s. The server can take about 2.1 a second."""
    incident = Incident("queueing", 240, 720, times)
    return Loop([Traffic(per_second, LONG)], [incident], [AVAILABILITY, within(18)], **given)


def _change(advice, job):
    given = advice.parameters
    if advice.action == "limit_concurrency":
        return {"concurrency": given["max_concurrency"], "max_hold_seconds": 0.05, "lane": str(advice.scope)}
    if advice.action == "queue_noncritical" or job.input_tokens < given.get("min_input_tokens", 0):
        return {}
    names = {"max_output_tokens": "max_output_tokens", "model": "model", "fallback": "provider"}
    return {names[name]: value for name, value in given.items() if value and name in names}
