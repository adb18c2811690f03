"""Why requests are slow, by what changed since they were not.

A queue forms whatever the cause, so the wait comes last. First come changes in what arrives, then in the
machine, then in the speed of the work.
"""

from dataclasses import replace
from math import isnan

import numpy as np

from inferslo.advice.diagnosis import cold_start, demand
from inferslo.advice.diagnosis.case import Case
from inferslo.advice.diagnosis.phases import Phases, phases, seconds_per_token
from inferslo.advice.diagnosis.rows import label_to_blame, logged, mean, quantile, ratio
from inferslo.advice.diagnosis.wording import brief, change, missing_fields, prompts_finding, rate, times
from inferslo.advice.evidence import Finding
from inferslo.catalogue import servers
from inferslo.units import format_duration

_SLOWER = 1.2
_SLOW_ENOUGH_TO_QUEUE = 1.55
"""A full batch alone slows decode, by up to about this much."""
_MIN_REAL_SURGE = 2.2
"""A step in latency makes arrivals overlap for a moment, which can double their apparent rate."""
_FAR_SLOWER = 1.5


def explain(case: Case) -> Finding:
    spent = phases(case)
    finding = (
        cold_start.declared(case) or _demand(case, spent) or _machine(case, spent) or _uneven_prefill(case)
    )
    finding = finding or cold_start.after_pause(case, spent) or _speed(case, spent) or _unknown(case, spent)
    figures = {"queue_depth_requests": case.machine.level(servers.QUEUE_DEPTH)}
    for name, phase in (
        ("latency", spent.total),
        ("queue_wait" if spent.wait_logged else "ttft", spent.wait),
        ("prefill", spent.prefill),
        ("decode", spent.decode),
    ):
        figures |= {f"{name}_seconds": phase.seconds, f"usual_{name}_seconds": phase.usual_seconds}
    return replace(finding, evidence={**finding.evidence, **case.finding("unknown", "", figures).evidence})


def _demand(case: Case, spent: Phases) -> Finding | None:
    surge, prompts = demand.surge(case), demand.long_prompts(case)
    if surge and not _surge_matters(case, spent, surge):
        surge = None
    if prompts and not (surge and surge.factor > prompts.factor) and _prompts_matter(case):
        return prompts_finding(case, prompts, case.usual)
    if not surge:
        return None
    return case.finding(
        "queueing",
        (
            f"Arrivals rose from {rate(surge.usual_per_second)} to {rate(surge.per_second)} a second, "
            f"more than the service keeps up with. {_symptom(spent)}"
        ),
        {"arrivals_per_second": surge.per_second, "usual_arrivals_per_second": surge.usual_per_second},
        scope=surge.sender,
    )


def _surge_matters(case: Case, spent: Phases, surge: demand.Surge) -> bool:
    filling = spent.wait.extra > spent.decode.extra and (
        surge.factor > _MIN_REAL_SURGE or spent.decode.extra > 0
    )
    if not (surge.served_more or filling):
        return False
    # Traffic also grows with the day. It is no cause if it was served at speed a few minutes ago.
    earlier = case.against_minutes_before()
    return not (earlier and not demand.surge(earlier) and phases(earlier).decode.factor >= 2)


def _prompts_matter(case: Case) -> bool:
    """Long prompts do their harm before the first token. If that comes as soon as ever, it is not them."""
    now, usual = (mean(part.batch.ttft_seconds, part.weight) for part in (case.bad, case.usual))
    return isnan(now) or isnan(usual) or now >= _SLOWER * usual


def _uneven_prefill(case: Case) -> Finding | None:
    """Infer long prompts without token counts: some prefills are far longer, and the rest are as quick."""
    if logged(case.current.batch.input_tokens):
        return None
    (quick, slow), (usual_quick, usual_slow) = (
        [quantile(part.batch.ttft_seconds - part.batch.queue_wait_seconds, part.weight, p) for p in (30, 95)]
        for part in (case.current, case.usual)
    )
    if not (slow >= 3 * usual_slow > 0 and ratio(slow, usual_slow) >= 2.5 * ratio(quick, usual_quick)):
        return None
    return case.finding(
        "long_prompts",
        f"The slowest prefills take {change(slow, usual_slow)} while others are as quick as ever, "
        "which is what long prompts do. Log input_tokens to see how long they are.",
        {"prefill_p95_seconds": slow, "usual_prefill_p95_seconds": usual_slow},
    )


def _machine(case: Case, spent: Phases) -> Finding | None:
    machine = case.machine
    sign = machine.gpu_fault() or machine.oom_kills()
    # A throttled machine works more slowly. If the work is as fast as ever, throttling is a bystander.
    if isnan(spent.decode.factor) or spent.decode.factor >= _SLOWER or spent.prefill.factor >= _SLOWER:
        sign = sign or machine.gpu_throttling() or machine.cpu_throttling()
    return case.shown_by(sign, _symptom(spent)) if sign else None


def _speed(case: Case, spent: Phases) -> Finding | None:
    """Explain slowness when arrivals, prompts and the machine are as usual."""
    wait, decode = spent.wait, spent.decode
    scope = label_to_blame(case.current, spent.slowed, ("route", "tenant"))
    factor, waiting = (decode.factor, wait.extra > decode.extra) if decode.known else _by_slope(case, spent)
    replies = demand.growth(case, "output_tokens")
    if (isnan(replies) or replies <= 1) and spent.prefill.extra > max(wait.extra, decode.extra):
        return None
    full = case.machine.full_cache()
    rate_known = demand.usual_rate(case) > 0
    # On a CPU a full batch slows decode severalfold, so to blame decode for a queue, rule out a surge.
    if (factor >= _SLOW_ENOUGH_TO_QUEUE and rate_known) if waiting else factor >= _SLOWER:
        steady = ", with no rise in traffic" if rate_known else ""
        summary = f"Decode takes {times(factor)} as long as usual{_pace(case, factor)}{steady}."
        if waiting and wait.known:
            summary += f" So requests queue: {_waited(spent)}."
        if not logged(case.current.batch.input_tokens):
            summary += " Long prompts would do this too: log input_tokens to rule them out."
        if not isnan(age := case.now - case.machine.restarted_at()):
            summary += f" It began with a restart {format_duration(max(age, 0))} ago and is not fading."
        return case.finding("slow_decode", summary, {"decode_slowdown_ratio": factor}, scope=scope)
    if replies > 1:
        tokens = mean(case.current.batch.output_tokens, case.current.weight)
        summary = f"Replies are {times(replies)} as long as usual, {tokens:,.0f} tokens on average."
        if waiting and spent.total.factor >= _SLOW_ENOUGH_TO_QUEUE:
            return case.finding("queueing", f"{summary} {_symptom(spent)}", {"output_tokens": tokens})
        return case.finding(
            "slow_decode", f"{summary} Each token is as fast as ever.", {"output_tokens": tokens}
        )
    if not waiting or not (wait.factor >= _FAR_SLOWER or wait.extra > wait.usual_seconds or not wait.known):
        return None
    if full:
        return case.shown_by(full, _symptom(spent))
    summary = _symptom(spent)[:-1]
    if factor < _SLOW_ENOUGH_TO_QUEUE:
        summary += ". Decode is about as fast as usual"
    elif not isnan(factor):
        summary += f". Decode takes {times(factor)} as long, as it may in a full batch"
    steady = ", and the log shows no rise in traffic" if rate_known else ""
    return case.finding("queueing", f"{summary}{steady}.", scope=scope)


def _by_slope(case: Case, spent: Phases) -> tuple[float, bool]:
    """Return how much slower decode is, and whether most of the extra time is a wait, without TTFT."""
    if spent.wait.known:
        return spent.decode.factor, True
    (slope, error), (usual, _) = seconds_per_token(case.current), seconds_per_token(case.healthy)
    if isnan(spent.total.factor) or spent.total.factor < _SLOWER:
        return spent.decode.factor, False
    factor, doubt = ratio(slope, usual), 2 * ratio(error, usual)
    tokens = mean(case.bad.batch.output_tokens, case.bad.weight)
    waiting = (slope + 2 * error - usual) * tokens < spent.total.extra / 2
    return (factor if factor - doubt > 1 else min(factor, 1.0)), waiting


def _unknown(case: Case, spent: Phases) -> Finding:
    if full := case.machine.full_cache():
        return case.shown_by(full, _symptom(spent))
    if spent.prefill.factor >= _FAR_SLOWER:
        summary = f"Prefill takes {change(spent.prefill.seconds, spent.prefill.usual_seconds)}."
        hint = missing_fields(case, "input_tokens", "cached_input_tokens")
        return case.finding("unknown", f"{summary} {hint or 'Check the prefix cache and the server log.'}")
    hint = missing_fields(case, "queue_wait_ms", "ttft_ms", "input_tokens", "output_tokens")
    hint = hint or "No phase stands out: compare the limits with the longest prompts and replies."
    return case.finding("unknown", f"{_symptom(spent)} {hint}")


def _symptom(spent: Phases) -> str:
    if spent.wait.extra > spent.decode.extra:
        return f"Slow requests {_waited(spent).removeprefix('they ')}."
    if spent.decode.factor >= _SLOWER:
        return f"Decode takes {times(spent.decode.factor)} as long as usual."
    if spent.total.known:
        return f"Slow requests take {change(spent.total.seconds, spent.total.usual_seconds)}."
    return "Requests miss their limits."


def _waited(spent: Phases) -> str:
    what = "in the queue" if spent.wait_logged else "for the first token"
    seconds, usual = map(brief, (spent.wait.seconds, spent.wait.usual_seconds))
    return f"they wait {seconds} {what} (usually {usual})"


def _pace(case: Case, factor: float) -> str:
    tpot = mean(case.bad.batch.tpot_seconds, case.bad.weight * np.nan_to_num(case.bad.batch.output_tokens))
    return (
        "" if isnan(tpot) else f" ({format_duration(tpot)} a token, up from {format_duration(tpot / factor)})"
    )
