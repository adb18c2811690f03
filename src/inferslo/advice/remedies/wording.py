"""A choice in words: why, what it will do, what it costs, and when it ends."""

from collections.abc import Sequence

from inferslo.advice.advice import Advice, Estimate
from inferslo.advice.evidence import Finding
from inferslo.advice.remedies.forecast import Step
from inferslo.advice.remedies.plan import Choice, relied_on
from inferslo.advice.remedies.rows import share
from inferslo.advice.remedies.saving import saving
from inferslo.advice.remedies.situation import LOAD_CAUSES, Situation
from inferslo.advice.remedies.tuning import only_long_prompts_suffer, refused_by, shortened
from inferslo.advice.rows import inside
from inferslo.advice.sample import percentile
from inferslo.records import MEASURES, Outcome
from inferslo.slo.alerts import group_text
from inferslo.units import format_duration, format_share

_P95 = {"latency": "p95", "ttft": "p95 TTFT", "tpot": "p95 time per token", "queue_wait": "p95 queue wait"}
_MOVES = ("smaller_model", "fail_over")
_MIN_OVERLOAD = 1.1
_MIN_FALLBACK_ROWS = 20


def advise(situation: Situation, finding: Finding, choice: Choice, chosen: Sequence[Choice]) -> list[Advice]:
    """Return the advice for each of the choice's scopes. Its estimate is for all of `chosen` together."""
    reason = " ".join(
        filter(None, [finding.summary, _load(situation, finding), _effect(situation, choice.step)])
    )
    estimate = (
        saving(situation.observation, finding, choice.step)
        if finding.unit
        else _estimate(situation, finding, choice, chosen)
    )
    return [
        Advice(
            action=choice.step.action,
            cause=choice.cause,
            scope=scope,
            parameters=choice.step.parameters,
            reason=reason,
            exit_condition=_exit_condition(situation, choice.step),
            estimate=estimate,
            started_at=situation.now,
        )
        for scope in choice.step.scopes
    ]


def _load(situation: Situation, finding: Finding) -> str:
    # A server that keeps up has not shown where its capacity ends.
    if situation.forecaster is None or only_long_prompts_suffer(situation, finding):
        return ""
    demand = situation.forecaster.demand
    load = demand.load(situation.forecaster.server)
    if load < _MIN_OVERLOAD:
        return ""
    arriving, capacity = (
        f"{float(f'{rate:.2g}'):,g}" for rate in (demand.per_second, demand.per_second / load)
    )
    return f"About {arriving} requests a second arrive, and the server can take about {capacity}."


def _effect(situation: Situation, step: Step) -> str:
    given = step.parameters
    target = " with ".join(filter(None, [given.get("fallback"), given.get("model")]))
    unnamed = f" None is configured, so name one for {step.action} in advice.actions." if not target else ""
    match step.action:
        case "cap_output_tokens":
            saved = situation.cause != "spend" and shortened(situation, step)[1]
            effect = f"saves {format_share(saved, 0)} of the output tokens" if saved else "bounds each reply"
            return f"A cap of {given['max_output_tokens']:,} {effect}."
        case "smaller_model":
            model = f"The model {target}" if target else "A smaller model"
            verb = "cost" if situation.cause == "spend" else "take"
            return f"{model} would {verb} less for each token.{unnamed}"
        case "disable_streaming":
            return "Whole replies take less CPU than a write for each token, but nothing shows until the end."
        case "queue_noncritical":
            return f"Holding back priority {', '.join(given['priorities'])} leaves the server to the rest."
        case "isolate_long_prompts":
            where = (
                f"Sending prompts of {given['min_input_tokens']:,} tokens or more to {target or 'a fallback'}"
            )
            return f"{where} keeps them out of the others' way.{unnamed}"
        case "limit_concurrency":
            counted = [
                o.name
                for o in situation.objectives
                if o.kind != "latency" and Outcome.OVERLOADED in o.bad_outcomes
            ]
            price = f", which counts against {' and '.join(counted)}" if counted else ""
            return (
                f"With at most {given['max_concurrency']:,} in flight, the rest are refused at once{price}."
            )
        case "fail_over":
            return f"Requests sent to {target or 'a fallback'} avoid it.{unnamed}"


def _exit_condition(situation: Situation, step: Step) -> str:
    if situation.cause == "spend":
        runaway = situation.memory.trouble_load
        gone = "the runaway itself has stopped" if runaway else "the budget will hold, or its period is over"
    elif situation.forecaster is not None and situation.cause in LOAD_CAUSES:
        gone = "the arrivals, at their full sizes, would fit the server again with room to spare"
    elif situation.forecaster is not None and step.action not in _MOVES:
        gone = "the server is fast enough again to meet the objectives without it"
    else:
        gone = "the trouble has been gone for 5 minutes, as a trial; each trial that fails doubles the wait"
    return f"Ends when {gone}."


def _estimate(
    situation: Situation, finding: Finding, choice: Choice, chosen: Sequence[Choice]
) -> Estimate | None:
    step, rows, forecaster = choice.step, situation.latest, situation.forecaster
    if not len(rows):
        return None
    measure = _measure(situation, finding)
    before, after = situation.memory.p95_seconds.get(measure), None
    steps = relied_on(chosen) if choice.dependable else [step]
    forecast = forecaster.under(steps) if forecaster else None
    if step.action in _MOVES:
        after = _seen_elsewhere(situation, step, measure)
    elif forecast and forecaster and not forecaster.server.rough and step.action != "disable_streaming":
        after = forecast.p95_seconds.get(measure)
    if step.action == "cap_output_tokens":
        affected, price = shortened(situation, step)[0], "shortens {} of replies"
    elif step.action == "limit_concurrency":
        affected = forecast.refused_share if forecast else refused_by(situation, step)
        price = "refuses {} of requests"
    else:
        rows = forecaster.demand.rows if forecaster else rows
        affected = share(rows.weight, step.concerns(rows.batch))
        verb = {"queue_noncritical": "delays", "disable_streaming": "stops streaming for"}.get(
            step.action, "moves"
        )
        narrowed = situation.memory.served
        price = verb + " {} of " + (f"the requests with {group_text(narrowed)}" if narrowed else "requests")
    summary = price.format(format_share(affected, 0))
    if before and after:
        others = [each.action for each in steps if each is not step and step.action not in _MOVES]
        together = f" with {' and '.join(others)}" if others else ""
        summary = f"{_P95[measure]} {_rounded(before)} to about {_rounded(after)}{together}; {summary}"
    return Estimate(
        summary=summary, p95_before_seconds=before, p95_after_seconds=after, affected_share=affected
    )


def _measure(situation: Situation, finding: Finding) -> str:
    """Return the measure to quote: the first whose limit is missed."""
    p95 = situation.memory.p95_seconds
    burned = [
        each for each in situation.objectives if each.name in finding.objectives
    ] or situation.objectives
    missed = {
        limit.measure for each in burned for limit in each.limits if p95.get(limit.measure, 0) > limit.seconds
    }
    return next((measure for measure in MEASURES if measure in missed), "latency")


def _seen_elsewhere(situation: Situation, step: Step, measure: str) -> float | None:
    """Return the p95 of the requests that the fallback has served lately, if there are enough."""
    fallback, model = step.parameters.get("fallback"), step.parameters.get("model")
    target = tuple((label, value) for label, value in (("model", model), ("provider", fallback)) if value)
    recent = situation.observation.recent
    there = inside(recent.batch, target) & recent.batch.ok
    if not target or there.sum() < _MIN_FALLBACK_ROWS:
        return None
    return percentile(recent.batch.measure(measure)[there], recent.weight[there], 95)


def _rounded(seconds: float) -> str:
    return format_duration(float(f"{seconds:.2g}"))
