"""For each action: the parameters with which it would help, or None if it would not."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from msgspec import Struct

from inferslo.advice.advice import Action
from inferslo.advice.evidence import Finding
from inferslo.advice.policy import PARAMETERS, USUAL_CAP, Rule
from inferslo.advice.remedies.fitting import MIN_ROWS
from inferslo.advice.remedies.forecast import Step
from inferslo.advice.remedies.occupancy import Occupancy
from inferslo.advice.remedies.rows import share
from inferslo.advice.remedies.saving import saved_share
from inferslo.advice.remedies.situation import Situation
from inferslo.advice.rows import arrivals, inside
from inferslo.records import Labels, Outcome
from inferslo.units import MINUTE

NONCRITICAL = ("low", "batch", "background", "bulk", "flex", "sheddable", "noncritical", "best_effort")
"""The priorities that can wait, unless the operator names others."""

_LOWER_CAPS = (192, 128, 96, 64, 48, 32, 24, 16, 12, 8, 6, 4)
_HIGHER_CAPS = (2048, 1024, 512)
_USUAL_CAP_LOAD = 0.65
"""A somewhat quicker recovery is no reason to go below the usual cap."""
_MIN_GAIN = 0.15
_MIN_SHARE = 0.02
_SPARED_SHARE = 0.25
"""With fewer of the short prompts bad, to cut or refuse them all would hurt more than it helps."""
_MIN_STREAMING_SHARE = 0.25


class Option(Struct, frozen=True):
    """An allowed action, to be weighed on top of the `others` that are in force."""

    situation: Situation
    finding: Finding
    rule: Rule
    scopes: tuple[Labels, ...]
    others: Sequence[Step]

    def step(self, **found: object) -> Step:
        given = {**found, **self.rule.parameters}
        parameters: dict[str, Any] = {name: given.get(name) for name in PARAMETERS[self.rule.action]}
        return Step(self.rule.action, self.scopes, parameters)

    def share_of(self, step: Step) -> float:
        rows = self.situation.latest
        return share(rows.weight, step.concerns(rows.batch))


def caps(rule: Rule) -> list[int]:
    """Return the caps to choose from, highest first."""
    if fixed := rule.parameters.get("max_output_tokens"):
        return [fixed]
    sizes = (*_HIGHER_CAPS, USUAL_CAP, *_LOWER_CAPS)
    return [*(cap for cap in sizes if cap > rule.lowest_cap), rule.lowest_cap]


def shortened(situation: Situation, step: Step) -> tuple[float, float]:
    """Return the shares of replies and of output tokens that a cap would cut."""
    demand = situation.forecaster.demand if situation.forecaster else situation.demand
    if demand is None or not any(situation.memory.reply_lengths):
        return 0.0, 0.0
    lost = np.maximum(demand.outputs - step.parameters["max_output_tokens"], 0)
    lost *= step.concerns(demand.rows.batch)
    weight = demand.rows.weight
    return share(weight, lost > 0), float(lost @ weight / (demand.outputs @ weight))


def only_long_prompts_suffer(situation: Situation, finding: Finding) -> bool:
    """Whether long prompts are slow by themselves, while most short ones are served in time."""
    if finding.cause != "long_prompts" or not finding.long_prompt_tokens or situation.memory.lowest_cap:
        return False
    short = situation.latest.where(situation.latest.batch.input_tokens < finding.long_prompt_tokens)
    return len(short) >= MIN_ROWS and share(short.weight, short.bad) <= _SPARED_SHARE


def refused_by(situation: Situation, step: Step) -> float:
    """Return the share that a concurrency limit would refuse at the usual latency, by Erlang's B formula."""
    rows = situation.rows.between(situation.now - 2 * MINUTE, situation.now)
    rows = rows.where(step.concerns(rows.batch))
    usual = situation.calm if len(situation.calm) else rows.where(rows.batch.ok)
    timed = usual.where(usual.batch.latency_seconds >= 0)
    if not (len(rows) and len(timed)):
        return 0.0
    per_second = rows.requests / max(situation.now - float(rows.batch.ts[0]), 1)
    in_flight = per_second * float(np.average(timed.batch.latency_seconds, weights=timed.weight))
    refused = 1.0
    for slots in range(1, step.parameters["max_concurrency"] * len(step.scopes) + 1):
        refused = in_flight * refused / (slots + in_flight * refused)
    return refused


def _cap(option: Option) -> Step | None:
    situation, forecaster = option.situation, option.situation.forecaster
    if only_long_prompts_suffer(situation, option.finding):
        return None
    steps = [option.step(max_output_tokens=cap) for cap in caps(option.rule)]
    usual = max(sum(step.parameters["max_output_tokens"] >= USUAL_CAP for step in steps) - 1, 0)
    if option.finding.unit:
        # Money alone is no reason to cut replies below the usual cap.
        savings = [(step, _saved(option, step) or 0) for step in steps[: usual + 1]]
        ample = (step for step, saved in savings if saved >= 2 * _MIN_GAIN)
        return next(ample, steps[usual] if savings[-1][1] >= _MIN_GAIN else None)
    if forecaster is None:
        # With no requests of its own to go by, the agent takes an outside alert at its word.
        unseen = not len(situation.rows)
        return steps[usual] if unseen or shortened(situation, steps[usual])[1] >= _MIN_GAIN else None
    most_load = situation.load_that_drains(forecaster)
    if not forecaster.under([*option.others, steps[usual]]).shortfall(max(most_load, _USUAL_CAP_LOAD)):
        steps = steps[: usual + 1]
    # Only when the usual cap would cut most replies is a higher one worth a look.
    if shortened(situation, steps[usual])[0] <= 0.5:
        steps = steps[usual:]

    def shortfall(*step: Step) -> float:
        return forecaster.under([*option.others, *step]).shortfall(most_load)

    best, without = shortfall(steps[-1]), shortfall()
    loads = [forecaster.under([*option.others, *step]).load for step in ([], steps[-1:])]
    if best >= without or (best > without * (1 - _MIN_GAIN) and loads[1] > loads[0] * (1 - _MIN_GAIN)):
        return None
    chosen = next(step for step in steps if shortfall(step) <= best + (0.02 if best else 0))
    return chosen if shortened(situation, chosen)[0] >= _MIN_SHARE else None


def _saved(option: Option, step: Step) -> float | None:
    return saved_share(option.situation.observation, option.finding, step)


def _limit(option: Option) -> Step | None:
    rows, forecaster = option.situation.latest, option.situation.forecaster
    if not (rows.bad & (rows.batch.outcome != Outcome.OVERLOADED.value)).any():
        # The server already refuses what it cannot serve, and serves the rest in time.
        return None
    if only_long_prompts_suffer(option.situation, option.finding):
        return None
    if forecaster is None:
        return _limit_from_failures(option)
    without = forecaster.under(option.others)
    sizes = (
        ceil(forecaster.server.slots * part / len(option.scopes)) for part in (2, 1.5, 1, 0.75, 0.5, 0.25)
    )
    steps = [option.step(max_concurrency=size) for size in dict.fromkeys(sizes)]
    if not option.situation.tolerances:
        steps = steps[:1]

    def misses(step: Step) -> float:
        forecast = forecaster.under([*option.others, step])
        return forecast.refused_share + forecast.bad_share * (1 - forecast.refused_share)

    enough = (step for step in steps if not forecaster.under([*option.others, step]).excess)
    chosen = next(enough, None) or min(steps, key=misses)
    # Refusing a request is no better than serving it late, unless that saves others.
    worthwhile = misses(chosen) < without.bad_share * (1 - _MIN_GAIN)
    return chosen if worthwhile or (without.load >= 1 and misses(chosen) < 0.99) else None


def _limit_from_failures(option: Option) -> Step | None:
    """Stay under the number in flight at which requests went wrong, refusing fewer than now fail."""
    rows = option.situation.rows
    rows = rows.where(option.step().concerns(rows.batch))
    flying = Occupancy(arrivals(rows.batch), rows.batch.ts, rows.weight)
    failed = rows.bad & (rows.batch.ts > option.finding.since)
    if not failed.any():
        return None
    usual = float(np.median(flying.at(rows.batch.ts[failed] - 1e-6)))
    usual /= len(option.scopes)
    since = rows.batch.ts > option.finding.since
    failing = share(rows.weight[since], rows.bad[since])
    steps = (option.step(max_concurrency=size) for size in range(max(int(0.7 * usual), 1), ceil(usual)))
    return next((step for step in steps if refused_by(option.situation, step) < failing), None)


def _isolate(option: Option) -> Step | None:
    if not (option.finding.long_prompt_tokens or "min_input_tokens" in option.rule.parameters):
        return None
    step = option.step(min_input_tokens=option.finding.long_prompt_tokens)
    return step if step.concerns(option.situation.rows.batch).any() else None


def _queue(option: Option) -> Step | None:
    seen = option.situation.latest.batch.label("priority").values
    step = option.step(priorities=sorted({each for each in seen if each.lower() in NONCRITICAL}))
    return step if 3 * _MIN_SHARE <= option.share_of(step) < 1 else None


def _disable_streaming(option: Option) -> Step | None:
    # With no stream the first token comes with the last, which no limit on TTFT survives.
    measures = {limit.measure for each in option.situation.objectives for limit in each.limits}
    streams = (
        "stream" in option.situation.latest.batch.labels
        and option.share_of(option.step()) >= _MIN_STREAMING_SHARE
    )
    return option.step() if streams and "ttft" not in measures else None


def _move(option: Option) -> Step | None:
    step, rows = option.step(), option.situation.latest
    if option.finding.unit:
        saved = _saved(option, step)
        return step if option.finding.unit == "usd" and (saved is None or saved >= _MIN_GAIN) else None
    model, fallback = step.parameters.get("model"), step.parameters.get("fallback")
    target = (("provider", fallback),) if fallback else (("model", model),) if model else None
    if target is None:
        return None if option.finding.cause == "cold_start" else step
    already_there = share(rows.weight[rows.bad], inside(rows.batch, target)[rows.bad]) > 0.5
    return None if already_there else step


TUNERS: Mapping[Action, Callable[[Option], Step | None]] = {
    "cap_output_tokens": _cap,
    "smaller_model": _move,
    "disable_streaming": _disable_streaming,
    "queue_noncritical": _queue,
    "isolate_long_prompts": _isolate,
    "limit_concurrency": _limit,
    "fail_over": _move,
}
