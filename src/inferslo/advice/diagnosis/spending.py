"""Who is spending a budget that alerts, and what has changed."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from inferslo.advice.diagnosis.rows import totals
from inferslo.advice.diagnosis.wording import percent, rate, times
from inferslo.advice.evidence import HARDWARE_COST_KEY, RECENT_SECONDS, Finding, Observation
from inferslo.advice.rows import inside
from inferslo.advice.sample import Sampled
from inferslo.cost.spend.budget import (
    BURN,
    FORECAST,
    KIND,
    SpendBudget,
    Unit,
    exact_value,
    is_threshold,
    spell,
)
from inferslo.records import LABELS, OTHER, Floats, Labels
from inferslo.slo.alerts import AlertKey, group_text
from inferslo.slo.matching import matching
from inferslo.units import HOUR, MINUTE

CURRENT_SECONDS = 4 * MINUTE
"""A runaway has lasted about this long when it pages."""

_BEFORE_SECONDS = 8 * MINUTE
_SPENDERS = ("tenant", "route", "model")
_MIN_SHARE_OF_RISE = 0.75
_MIN_HARDWARE_SHARE = 0.85
_MIN_CHANGE_FACTOR = 1.5
_MAX_FINDINGS = 20


def calls_for_advice(key: AlertKey) -> bool:
    """A healthy budget passes a threshold under its limit too, so one counts only if it is set to page."""
    if is_threshold(key):
        return key.severity == "page" or float((key.trigger or "").rstrip("%").replace(",", "")) >= 100
    return key.kind == KIND and key.trigger in (BURN, FORECAST)


def amounts(rows: Sampled, unit: Unit) -> Floats:
    """Return the dollars or tokens that each row stands for."""
    batch = rows.batch
    columns = (batch.cost_usd,) if unit == "usd" else (batch.input_tokens, batch.output_tokens)
    return np.asarray(np.nansum(columns, axis=0) * rows.weight)


def spenders(
    observation: Observation,
    budgets: Sequence[SpendBudget],
    keys: Collection[AlertKey],
    known: Iterable[Finding],
) -> list[Finding]:
    """Return a finding for each budget and group, runaways first.

    What is `known` of a runaway stands: once it stops or is degraded, someone innocent spends most.
    """
    named, earlier = {budget.name: budget for budget in budgets}, {each.alert: each for each in known}
    urgent: dict[tuple[str | None, Labels], AlertKey] = {}
    for key in sorted(
        keys, key=lambda key: (key.trigger != BURN, key.severity, key not in earlier, key.group)
    ):
        if calls_for_advice(key) and key.objective in named:
            urgent.setdefault((key.objective, key.group), key)
    found = (
        earlier[key]
        if key in earlier and key.trigger == BURN
        else _finding(observation, named[key.objective or ""], key, earlier.get(key))
        for key in list(urgent.values())[:_MAX_FINDINGS]
    )
    return [finding for finding in found if finding]


def _finding(
    observation: Observation, budget: SpendBudget, key: AlertKey, earlier: Finding | None
) -> Finding | None:
    now, recent, unit = observation.now, observation.recent, budget.unit
    rows = recent.where(matching(budget.match, recent.batch) & inside(recent.batch, key.group))
    seconds = (
        CURRENT_SECONDS if key.trigger == BURN and rows.batch.ts.max(initial=0) > now - CURRENT_SECONDS else 0
    )
    current = rows.between(now - (seconds or RECENT_SECONDS), now)
    scope = earlier.scope if earlier else _scope(budget, key.group, current)
    if scope is None:
        return None
    before = rows.between(-np.inf, now - _BEFORE_SECONDS if seconds else -np.inf)
    if seconds:
        scope = _narrowed(scope, current, before, unit)
    whole = float(amounts(current, unit).sum())
    current, before = (part.where(inside(part.batch, scope)) for part in (current, before))
    evidence = _figures(current, seconds or RECENT_SECONDS, unit)
    # A runaway is metered, whatever else the budget pays for.
    hardware = 0 if key.trigger == BURN else budget.hardware_usd_per_minute(key.group) * HOUR / MINUTE
    metered = whole / RECENT_SECONDS * HOUR
    if hardware and hardware >= _MIN_HARDWARE_SHARE * (hardware + metered):
        evidence[HARDWARE_COST_KEY] = hardware
        summary = f"{budget.name} is going on hardware, at {spell(hardware, unit)} an hour whatever it serves"
        summary += f"; requests add {spell(metered, unit)}." if metered else "."
    elif not evidence:
        summary = f"No request of the last 15 minutes added to {budget.name}."
    else:
        who = f"Requests with {group_text(scope)}" if scope else "Requests"
        part = evidence["spend_ratio"] = float(amounts(current, unit).sum()) / whole
        summary = f"{who} are spending {spell(evidence[f'{unit}_per_hour'], unit)} an hour"
        summary += (
            f", {percent(part)} of the total for {budget.name}" if part < 0.995 else f" under {budget.name}"
        )
        if seconds:
            usual = _figures(before, RECENT_SECONDS - _BEFORE_SECONDS, unit)
            summary += _change(evidence, usual, unit)
            evidence |= {f"usual_{name}": value for name, value in usual.items()}
        else:
            summary += _top_spenders(current, scope, unit)
    ids = (current.batch.request_ids or ()) if len(current) else ()
    return Finding(
        cause="spend",
        scope=scope,
        summary=summary,
        evidence=evidence,
        examples=tuple(filter(None, ids))[:3],
        objectives=(budget.name,),
        since=earlier.since if earlier else now - seconds,
        alert=key,
        unit=unit,
    )


def _scope(budget: SpendBudget, group: Labels, rows: Sampled) -> Labels | None:
    """Applications compare labels exactly, and advice must not reach requests outside the budget."""
    scope = dict(group)
    for label, patterns in budget.match:
        sums = totals(rows, label, amounts(rows, budget.unit))
        scope.setdefault(label, exact_value(patterns) or max(sums, key=sums.__getitem__, default=""))
    labels = tuple(sorted(pair for pair in scope.items() if pair[0] in LABELS))
    return None if any(value in ("", OTHER) for _, value in labels) else labels


def _narrowed(scope: Labels, current: Sampled, before: Sampled, unit: Unit) -> Labels:
    """Add each label of which one value has most of the rise, where that spares some other requests."""
    scale = CURRENT_SECONDS / (RECENT_SECONDS - _BEFORE_SECONDS)
    for label in _SPENDERS:
        current, before = (part.where(inside(part.batch, scope)) for part in (current, before))
        now, then = (totals(part, label, amounts(part, unit)) for part in (current, before))
        rise = {value: max(amount - scale * then.get(value, 0), 0) for value, amount in now.items()}
        top = max(rise, key=rise.__getitem__, default="")
        if top and len(now) > 1 and rise[top] > _MIN_SHARE_OF_RISE * sum(rise.values()):
            scope = tuple(sorted((*scope, (label, top))))
    return scope


def _figures(rows: Sampled, seconds: float, unit: Unit) -> dict[str, float]:
    if not (total := float(amounts(rows, unit).sum())):
        return {}
    return {
        f"{unit}_per_hour": total / seconds * HOUR,
        f"{unit}_per_request": total / rows.requests,
        "requests_per_second": rows.requests / seconds,
        "input_tokens_per_second": float(np.nansum(rows.batch.input_tokens * rows.weight)) / seconds,
    }


def _change(now: dict[str, float], usual: dict[str, float], unit: Unit) -> str:
    many, each = "requests_per_second", f"{unit}_per_request"
    arriving = f"{rate(now[many] * MINUTE)} requests a minute"
    if not usual:
        return f": {arriving}, where there were none ten minutes before."
    changes = []
    if now[many] >= _MIN_CHANGE_FACTOR * usual[many]:
        changes.append(f"{arriving}, {times(now[many] / usual[many])} as many as before")
    if now[each] >= _MIN_CHANGE_FACTOR * usual[each]:
        changes.append(f"each takes {spell(now[each], unit)}, up from {spell(usual[each], unit)}")
    return f": {'; '.join(changes) or arriving}."


def _top_spenders(rows: Sampled, scope: Labels, unit: Unit) -> str:
    parts = []
    for label in (label for label in _SPENDERS if label not in dict(scope)):
        sums = totals(rows, label, amounts(rows, unit))
        if len(sums) > 1 and (top := max(sums, key=sums.__getitem__)):
            parts.append(f"{label}={top} has {percent(sums[top] / sum(sums.values()))}")
    return f"; of that, {', '.join(parts)}." if parts else "."
