"""A cold start, as opposed to a regression: it follows a restart or a pause, and it fades."""

from math import isnan, nan

import numpy as np

from inferslo.advice.diagnosis.case import Case
from inferslo.advice.diagnosis.demand import usual_rate
from inferslo.advice.diagnosis.phases import Phases
from inferslo.advice.diagnosis.rows import logged, ratio, share
from inferslo.advice.evidence import RECENT_SECONDS, Finding
from inferslo.advice.rows import arrivals
from inferslo.records import Floats
from inferslo.units import MINUTE, format_duration, format_share

_WARM_UP_SECONDS = 4 * MINUTE
"""For this long after a restart, slowness need not have begun to fade."""
_MAX_FADE_RATIO = 0.75
_MIN_PAUSE_SECONDS = 10
_MIN_MISSED_REQUESTS = 8
_MIN_FLAGGED_SHARE = 0.4
_MIN_ROWS_PER_THIRD = 8


def declared(case: Case) -> Finding | None:
    """Find a cold start that the log's flag or the process's start time shows."""
    cold = share(case.bad, case.bad.batch.flag("cold_start"))
    usual = share(case.usual, case.usual.batch.flag("cold_start"))
    if cold >= _MIN_FLAGGED_SHARE and (isnan(usual) or usual <= cold / 2):
        summary = f"{format_share(cold, 0)} of the bad requests are marked as cold starts."
        return case.finding("cold_start", summary, {"cold_start_ratio": cold})
    if isnan(age := case.now - case.machine.restarted_at()) or not _warming(case, age):
        return None
    summary = f"The server started {format_duration(max(age, 0))} ago and is still warming up."
    return case.finding("cold_start", summary, {"process_age_seconds": age})


def after_pause(case: Case, spent: Phases) -> Finding | None:
    """Find a cold start from the log alone: nothing was served for a while, then everything was slow."""
    batch = case.recent.batch
    served = np.sort(batch.ts[batch.ok])
    if case.healthy.batch.ts.max() < batch.ts.min():
        served = np.concatenate([[case.healthy.batch.ts.max()], served]) if _idle(case) else served
    near = np.flatnonzero(abs(served[1:] - case.since) <= MINUTE)
    if not len(near):
        return None
    gaps = np.diff(served)[near]
    pause, resumed = float(gaps.max()), float(served[1:][near[np.argmax(gaps)]])
    # Slow work spaces replies out, too.
    slower = np.nanmax([spent.decode.factor if spent.decode.known else np.sqrt(spent.total.factor), 1])
    missed = pause * usual_rate(case) / slower
    if pause < _MIN_PAUSE_SECONDS or isnan(missed) or missed < _MIN_MISSED_REQUESTS:
        return None
    # A step up in latency leaves a gap of its own size. Only a fade, or several slow phases, say more.
    held_and_slow = spent.wait.extra >= pause / 4 and spent.decode.factor >= 1.5
    idle = pause >= max(MINUTE, 2 * spent.total.seconds)
    if not (
        fade(case) <= _MAX_FADE_RATIO or ((held_and_slow or idle) and _warming(case, case.now - resumed))
    ):
        return None
    summary = (
        f"Nothing was served for {format_duration(pause)}, and requests are slow since, as after a restart."
    )
    return case.finding("cold_start", summary, {"pause_seconds": pause})


def fade(case: Case) -> float:
    """Return the time per token in the burn's last third over that in its first, or NaN."""
    batch = case.recent.batch
    rows = np.flatnonzero(batch.ok & (batch.ts >= case.since))
    rows = rows[np.argsort(arrivals(case.recent.batch)[rows], kind="stable")]
    seconds = batch.latency_seconds[rows]
    if logged(per_token := seconds / np.maximum(batch.output_tokens[rows], 1)):
        seconds = per_token
    pace = batch.tpot_seconds[rows]
    fades = [_last_over_first(values) for values in (seconds, pace)]
    return min((value for value in fades if not isnan(value)), default=nan)


def _last_over_first(values: Floats) -> float:
    values = values[~np.isnan(values)]
    if (third := len(values) // 3) < _MIN_ROWS_PER_THIRD:
        return nan
    return ratio(float(np.median(values[-third:])), float(np.median(values[:third])))


def _warming(case: Case, age_seconds: float) -> bool:
    return age_seconds <= _WARM_UP_SECONDS or fade(case) <= _MAX_FADE_RATIO


def _idle(case: Case) -> bool:
    """Whether the recent sample opens with silence, so that the baseline's end was the last traffic."""
    return bool(case.recent.batch.ts.min() > case.now - RECENT_SECONDS + MINUTE)
