"""Why requests are slow when there is no healthy traffic to compare them with."""

from math import nan

import numpy as np

from inferslo.advice.diagnosis import cold_start
from inferslo.advice.diagnosis.case import Case
from inferslo.advice.diagnosis.demand import longer_than
from inferslo.advice.diagnosis.phases import seconds_per_token
from inferslo.advice.diagnosis.rows import logged, mean, quantile, ratio
from inferslo.advice.diagnosis.wording import brief, missing_fields, percent, prompts_finding
from inferslo.advice.evidence import Finding
from inferslo.advice.rows import arrivals
from inferslo.records import Floats
from inferslo.units import MINUTE, format_duration

_MIN_TRAFFIC_SECONDS = MINUTE
"""How much traffic to see before blaming decode. The first requests to end are those that did not queue."""
_LONG_WAIT_SECONDS = 1.0
_SLOWEST_PREFILL_SECONDS = 0.002
_NO_BASELINE = "There is no healthy period to compare with."
_MAX_FADE_RATIO = 0.5
_MIN_DECODE_SHARE, _MIN_WAIT_SHARE = 0.7, 0.35
"""How much of a slow request's time a phase must take, to be blamed."""
_MIN_GOOD_ROWS, _MIN_WAIT_ROWS = 8, 12


def explain(case: Case) -> Finding | None:
    """Return None while it is too early to say."""
    if finding := cold_start.declared(case) or _long_prompts(case) or _queueing(case):
        return finding
    if sign := case.machine.gpu_fault() or case.machine.gpu_throttling() or case.machine.cpu_throttling():
        return case.shown_by(sign)
    batch, weight = case.bad.batch, case.bad.weight
    tpot = quantile(batch.tpot_seconds, weight)
    limits = [limit for objective in case.objectives for limit in objective.limits]
    over = any(limit.measure == "tpot" and tpot > limit.seconds for limit in limits)
    if case.now - case.recent.batch.ts.min() < _MIN_TRAFFIC_SECONDS:
        return None
    if (
        case.since - case.recent.batch.ts.min() < MINUTE
        and (fade := cold_start.fade(case)) <= _MAX_FADE_RATIO
    ):
        summary = f"Requests were slowest when traffic began, and now take {percent(fade)} as long."
        return case.finding("cold_start", summary, {"fade_ratio": fade})
    latency = mean(batch.latency_seconds, weight)
    decoding = ratio(mean(batch.latency_seconds - batch.ttft_seconds, weight), latency)
    if tpot > 0 and (
        over or (decoding >= _MIN_DECODE_SHARE and any(limit.measure == "latency" for limit in limits))
    ):
        summary = f"Decode is {percent(decoding)} of slow requests' time, at {format_duration(tpot)} a token."
        return case.finding(
            "slow_decode", f"{summary} {_NO_BASELINE}", {"decode_ratio": decoding, "tpot_seconds": tpot}
        )
    hint = missing_fields(case, "queue_wait_ms", "ttft_ms", "input_tokens", "output_tokens")
    summary = f"{percent(case.bad_share)} of requests are slow. {_NO_BASELINE} {hint}"
    return case.finding("unknown", summary.strip(), {"latency_seconds": latency})


def _long_prompts(case: Case) -> Finding | None:
    good = case.current.where(case.current.batch.ok & ~case.current.bad)
    tokens, good_tokens = (quantile(part.batch.input_tokens, part.weight) for part in (case.bad, good))
    far_longer = tokens >= 3 * good_tokens > 0  # False if either is unknown.
    if len(good) < _MIN_GOOD_ROWS or not far_longer:
        return None
    return prompts_finding(case, longer_than(case.current, good, tokens / good_tokens), None)


def _queueing(case: Case) -> Finding | None:
    """Find a wait that is much of the time, or that has grown from next to nothing."""
    batch, weight = case.current.batch, case.current.weight
    wait, where, certain = _wait(case)
    rows = np.flatnonzero(~np.isnan(wait))
    rows = rows[np.argsort(arrivals(case.current.batch)[rows], kind="stable")]
    part = max(len(rows) // 10, 4)
    first, last = (quantile(wait[some], weight[some]) for some in (rows[:part], rows[-part:]))
    typical, latency = (mean(values, weight * case.current.bad) for values in (wait, batch.latency_seconds))
    measures = {limit.measure for objective in case.objectives for limit in objective.limits}
    whole = latency if measures & {"latency", "tpot"} else mean(batch.ttft_seconds, weight * case.current.bad)
    if (
        len(rows) >= _MIN_WAIT_ROWS
        and last - first >= (_LONG_WAIT_SECONDS if certain else latency / 2)
        and last >= 3 * first
    ):
        summary = f"The wait {where} grew from {brief(first)} to {format_duration(last)}"
        summary += ": requests arrive faster than they are served."
        return case.finding("queueing", summary, {"first_wait_seconds": first, "wait_seconds": last})
    if certain and (typical >= _MIN_WAIT_SHARE * whole or (typical > 0 and "queue_wait" in measures)):
        summary = f"Slow requests wait {format_duration(typical)} {where}."
        return case.finding(
            "queueing", f"{summary} {_NO_BASELINE}", {"wait_seconds": typical, "latency_seconds": latency}
        )
    return None


def _wait(case: Case) -> tuple[Floats, str, bool]:
    """Return each request's wait as best the log shows it, where it was spent, and whether that is sure."""
    batch = case.current.batch
    if logged(batch.queue_wait_seconds):
        return batch.queue_wait_seconds, "in the queue", True
    if logged(batch.ttft_seconds):
        # The quickest request shows how fast prefill is. If all have waited, even a CPU's pace is better.
        per_token = batch.ttft_seconds / np.maximum(batch.input_tokens, 1)
        pace = min(np.nanmin(per_token), _SLOWEST_PREFILL_SECONDS) if logged(per_token) else 0
        prefill = pace * np.nan_to_num(batch.input_tokens)
        return batch.ttft_seconds - prefill, "for the first token", True
    slope, _ = seconds_per_token(case.current)
    work = np.nan_to_num((slope if slope > 0 else nan) * batch.output_tokens)
    wait = batch.latency_seconds - work
    return (wait - np.nanmin(wait) if logged(wait) else wait), "beyond the quickest request's", False
