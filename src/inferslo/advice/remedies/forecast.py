"""Replays the demand through the server's model, under a set of actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from msgspec import Struct

from inferslo.advice.advice import Action
from inferslo.advice.remedies.demand import Demand
from inferslo.advice.remedies.rows import meant_for, share
from inferslo.advice.remedies.server import Server
from inferslo.advice.rows import having
from inferslo.records import Batch, Labels, Mask
from inferslo.slo.judge import judge
from inferslo.slo.objective import Objective

FULL_LOAD = 0.9
"""Beyond this share of its capacity, a server takes too long to work off a burst."""

_REQUESTS = 1_000
_MAX_SLOTS = 32
"""A larger server is scaled down, so that the replay spans many times the life of a request."""
_LATENCY_MARGIN = 1.1
_MAX_SHORTFALL_TO_TRY = 0.04


@dataclass(frozen=True, slots=True)
class Step:
    """An action with its parameters, on the requests in any of `scopes`."""

    action: Action
    scopes: tuple[Labels, ...]
    parameters: Mapping[str, Any]

    def concerns(self, batch: Batch) -> Mask:
        rows: Mask = np.logical_or.reduce([meant_for(batch, scope) for scope in self.scopes])
        if self.action == "queue_noncritical":
            rows &= having(batch, "priority", self.parameters["priorities"])
        elif self.action == "isolate_long_prompts":
            rows &= batch.input_tokens >= self.parameters["min_input_tokens"]
        elif self.action == "disable_streaming" and "stream" in batch.labels:
            rows &= batch.flag("stream")
        return rows


class Forecast(Struct, frozen=True, kw_only=True):
    load: float
    """The share of its capacity that the server is left with."""
    bad_share: float
    """Of the requests that it serves, those that miss a limit."""
    excess: float
    """The shares by which the objectives would be missed, added up."""
    refused_share: float = 0.0
    p95_seconds: Mapping[str, float] = {}
    """By measure. Empty when the queue grows without end."""

    @property
    def worth_trying(self) -> bool:
        """Whether it is near enough, given the model's error, to let the real requests decide."""
        return self.shortfall() <= _MAX_SHORTFALL_TO_TRY

    def shortfall(self, most_load: float = FULL_LOAD) -> float:
        """Return how far this misses the objectives, or 0. Under a concurrency limit, any load will do."""
        return self.excess + (0 if self.refused_share else max(self.load - most_load, 0))


class Forecaster:
    def __init__(self, server: Server, demand: Demand, tolerances: Mapping[Objective, float]) -> None:
        """`tolerances` has the share of bad requests that each objective with limits can live with."""
        self.server, self.demand, self._tolerances = server, demand, tolerances
        self._shrinking = max(server.slots / _MAX_SLOTS, 1)
        # The same draws every time, so that two forecasts differ only by their actions.
        chance, evenly = np.random.default_rng(0), (np.arange(_REQUESTS) + 0.5) / _REQUESTS
        weight = np.cumsum(demand.rows.weight)
        picks = chance.permutation(np.searchsorted(weight, evenly * weight[-1]))
        gaps = chance.permutation(-np.log(evenly))
        self._arrivals = np.cumsum(gaps) * self._shrinking / demand.per_second
        self._inputs, self._outputs = demand.inputs[picks], demand.outputs[picks]
        self._batch = replace(demand.rows.batch, request_ids=None, traceparents=None).take(picks)
        self._made: dict[str, Forecast] = {}

    def under(self, steps: Sequence[Step]) -> Forecast:
        key = repr(steps)
        if key not in self._made:
            self._made[key] = self._replayed(steps)
        return self._made[key]

    def _replayed(self, steps: Sequence[Step]) -> Forecast:
        outputs, limit = self._outputs, inf
        stays, limited = np.ones(_REQUESTS, dtype=np.bool_), np.zeros(_REQUESTS, dtype=np.bool_)
        for step in steps:
            rows = step.concerns(self._batch)
            if step.action == "cap_output_tokens":
                outputs = np.where(rows, np.minimum(outputs, step.parameters["max_output_tokens"]), outputs)
            elif step.action == "limit_concurrency":
                limited |= rows
                limit = step.parameters["max_concurrency"] * len(step.scopes) / self._shrinking
            elif step.action != "disable_streaming":
                stays &= ~rows
        if not stays.any():
            return Forecast(load=0, bad_share=0, excess=0)
        work = self.server.work(self._inputs, outputs) * self.demand.per_second / _REQUESTS
        load = float(work[stays].sum())
        if work[stays & ~limited].sum() >= 1:
            return Forecast(load=load, bad_share=1, excess=len(self._tolerances))
        wait, ttft, latency = self.server.shrunk(self._shrinking).serve(
            self._arrivals[stays], self._inputs[stays], outputs[stays], limited[stays], limit
        )
        served = ~np.isnan(latency)
        batch = self._batch.take(np.flatnonzero(stays)[served])
        logged = replace(
            batch,
            outcome=np.zeros(len(batch), dtype=np.uint8),
            output_tokens=outputs[stays][served],
            **{
                f"{name}_seconds": seconds[served] * (_LATENCY_MARGIN if self._logs(name) else np.nan)
                for name, seconds in (("queue_wait", wait), ("ttft", ttft), ("latency", latency))
            },  # type: ignore[arg-type]
        )
        return self._judged(logged, load, float(np.count_nonzero(~served)) / _REQUESTS)

    def _logs(self, measure: str) -> bool:
        return not np.isnan(self._batch.measure(measure)).all()

    def _judged(self, batch: Batch, load: float, refused_share: float) -> Forecast:
        bad, excess, p95 = np.zeros(len(batch), dtype=np.bool_), 0.0, {}
        for objective, tolerance in self._tolerances.items():
            verdicts = judge(objective, batch)
            bad |= verdicts.bad
            excess += max(share(verdicts.judged.astype(np.float64), verdicts.bad) - tolerance, 0)
        for measure in ("latency", *(limit.measure for each in self._tolerances for limit in each.limits)):
            seconds = batch.measure(measure)
            if len(known := np.sort(seconds[~np.isnan(seconds)])):
                p95[measure] = float(known[int(0.95 * len(known))]) / _LATENCY_MARGIN
        return Forecast(
            load=load,
            bad_share=float(bad.mean()),
            excess=excess,
            refused_share=refused_share,
            p95_seconds=p95,
        )
