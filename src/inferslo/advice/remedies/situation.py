"""One incident's traffic and server, as far as the log shows them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from inferslo.advice.advice import Advice
from inferslo.advice.evidence import Cause, Finding, Observation
from inferslo.advice.remedies.by_phase import fit_by_phase
from inferslo.advice.remedies.by_throughput import fit_by_throughput
from inferslo.advice.remedies.demand import Demand, offered, reply_lengths
from inferslo.advice.remedies.fitting import MIN_ROWS, token_counts
from inferslo.advice.remedies.forecast import Forecaster, Step
from inferslo.advice.remedies.rows import latest, meant_for, refused, share
from inferslo.advice.remedies.server import Server
from inferslo.advice.rows import inside
from inferslo.advice.sample import Sampled, percentile
from inferslo.cost.spend.budget import BURN
from inferslo.records import MEASURES, Labels
from inferslo.slo.judge import judge
from inferslo.slo.objective import Objective
from inferslo.units import MINUTE

LOAD_CAUSES: tuple[Cause, ...] = ("queueing", "long_prompts")
SPEED_CAUSES: tuple[Cause, ...] = ("slow_decode", "gpu_throttled", "cpu_throttled")
MODELLED = LOAD_CAUSES + SPEED_CAUSES

_MIN_TOLERANCE = 0.01
"""A replay is too short, and the model too plain, to tell smaller shares apart."""
_MAX_ROWS = 3_000
_RECOVERY_SECONDS = 2 * MINUTE
"""How soon after the onset a remedy should have worked off the backlog."""


@dataclass(slots=True, kw_only=True)
class Memory:
    """What was seen of an incident before a degraded mode hid it."""

    since: float
    served: Labels = ()
    """The requests that share the affected server."""
    server: Server | None = None
    reply_lengths: list[list[float]] = field(default_factory=list)
    lowest_cap: int | None = None
    moved: bool = False
    """Whether degraded requests may have gone to another model or provider."""
    p95_seconds: dict[str, float] = field(default_factory=dict)
    trouble_load: float = 0.0
    calm_load: float = 0.0
    """For a runaway of spending, these two are input tokens a second, which no degraded mode changes."""

    @classmethod
    def at_onset(cls, observation: Observation, finding: Finding) -> "Memory":
        if finding.cause == "spend":
            now, usual = (
                finding.evidence.get(f"{when}input_tokens_per_second", 0) for when in ("", "usual_")
            )
            runaway = finding.alert is not None and finding.alert.trigger == BURN
            return cls(since=finding.since, served=finding.scope, trouble_load=now * runaway, calm_load=usual)
        rows = latest(observation.recent, observation.now, 60, 2 * MIN_ROWS)
        within = inside(rows.batch, finding.scope)
        apart = (
            share(rows.weight[~within], rows.bad[~within]) < share(rows.weight[within], rows.bad[within]) / 4
        )
        return cls(since=finding.since, served=finding.scope if apart else ())

    def note(self, active: Sequence[Advice], *, applied: bool) -> None:
        """Keep in mind how the advice in force changes what the log will show."""
        for advice in active:
            if cap := advice.parameters.get("max_output_tokens"):
                self.lowest_cap = min(cap, self.lowest_cap or cap)
            self.moved |= applied and bool(
                advice.parameters.get("model") or advice.parameters.get("fallback")
            )


class Situation:
    """An incident's requests, server and demand, each computed when it is first needed."""

    def __init__(self, observation: Observation, memory: Memory, cause: Cause) -> None:
        self.now, self.objectives, self.memory = observation.now, observation.objectives, memory
        self.observation, self.cause = observation, cause

    @cached_property
    def rows(self) -> Sampled:
        recent = self.observation.recent
        batch = replace(recent.batch, request_ids=None, traceparents=None)
        mine = (meant_for if self.memory.moved else inside)(batch, self.memory.served)
        return replace(recent, batch=batch).take(np.flatnonzero(mine)[-_MAX_ROWS:])

    @cached_property
    def calm(self) -> Sampled:
        baseline = self.observation.baseline
        return baseline.where(inside(baseline.batch, self.memory.served))

    @cached_property
    def latest(self) -> Sampled:
        """The last requests that reached a server."""
        return latest(self.rows.where(~refused(self.rows.batch)), self.now, 30, 2 * MIN_ROWS)

    @cached_property
    def fresh_server(self) -> Server | None:
        """The server as it is now, if it still serves requests that show how fast it is."""
        rows, memory = self.rows, self.memory
        if memory.moved or not (rows.batch.tpot_seconds[rows.batch.ts > self.now - 60] > 0).any():
            return None
        return fit_by_phase(
            rows, self.now, memory.since if self.cause in SPEED_CAUSES else None, memory.server
        )

    @cached_property
    def server(self) -> Server | None:
        return self.fresh_server or self.memory.server

    @cached_property
    def demand(self) -> Demand | None:
        return offered(self.rows, self.now, self.memory.lowest_cap, self.memory.reply_lengths)

    @cached_property
    def tolerances(self) -> dict[Objective, float]:
        """An objective that calm traffic misses too is no reason to degrade further."""
        found = {}
        for objective in (each for each in self.objectives if each.limits):
            verdicts = judge(objective, self.calm.batch)
            usual = share(self.calm.weight * verdicts.judged, verdicts.bad)
            found[objective] = max(float(objective.allowance), _MIN_TOLERANCE, usual)
        return found

    @cached_property
    def forecaster(self) -> Forecaster | None:
        """A forecaster at the incident's load, or None if the model does not cover the cause."""
        if self.cause not in MODELLED or self.server is None or self.demand is None:
            return None
        surge = self.demand.surge(self.server)
        return None if surge is None else Forecaster(self.server, surge, self.tolerances)

    def load_that_drains(self, forecaster: Forecaster) -> float:
        """Return the highest load that leaves room to work off the backlog, which will be served uncut."""
        server, demand = forecaster.server, forecaster.demand
        served = float(np.quantile(server.work(demand.inputs, demand.outputs), 0.75)) * server.slots
        backlog = (self.now - demand.horizon - served) * demand.load(server)
        left = max(self.memory.since + _RECOVERY_SECONDS - self.now, MINUTE)
        # At first few requests show the load, and too little now costs more than too much.
        return float(np.clip(1 - backlog / left, 0.5, 0.8) / np.sqrt(demand.error_factor(server)))

    def assume_highest_load(self) -> None:
        """Forecast from here on for the highest load that the requests could well stand for."""
        if self.forecaster is not None:
            server, demand = self.forecaster.server, self.forecaster.demand
            self.forecaster = Forecaster(server, demand.times(demand.error_factor(server)), self.tolerances)

    def assume_full(self, steps: Sequence[Step]) -> None:
        """Slow the model to 100% load under these steps, since requests are bad although it sees room."""
        if self.forecaster is not None and 0 < (load := self.forecaster.under(steps).load) < 1:
            server = replace(self.forecaster.server, pace=self.forecaster.server.pace / load)
            self.forecaster = Forecaster(server, self.forecaster.demand, self.tolerances)

    def note_symptoms(self) -> None:
        """Record the incident's reply lengths and p95s. Call it before any degraded mode has taken effect."""
        memory, rows = self.memory, self.rows
        affected = latest(rows, self.now, self.now - memory.since, 10 * MIN_ROWS)
        memory.reply_lengths = [reply_lengths(affected), reply_lengths(self.calm)]
        for measure in MEASURES:
            if p95 := percentile(self.latest.batch.measure(measure), self.latest.weight, 95):
                memory.p95_seconds[measure] = p95

    def fit(self) -> None:
        """Fit the server's model, and record its load in the incident and in calm times."""
        memory, rows = self.memory, self.rows
        if self.cause not in MODELLED:
            return
        server = self.fresh_server
        if server is None and not (rows.batch.tpot_seconds > 0).any():
            server = fit_by_throughput(rows, self.calm, memory.since, stalls=self.cause == "long_prompts")
        self.server = memory.server = server or memory.server
        if self.forecaster is not None:
            server, demand = self.forecaster.server, self.forecaster.demand
            memory.trouble_load = demand.load(server)
            if self.cause != "long_prompts" and not self.forecaster.under([]).shortfall():
                self.assume_full([])
            if len(self.calm) and self.observation.baseline_seconds:
                healthy = replace(server, pace=1) if self.cause in SPEED_CAUSES else server
                work = healthy.work(*token_counts(self.calm)) @ self.calm.weight
                memory.calm_load = float(work) / self.observation.baseline_seconds
