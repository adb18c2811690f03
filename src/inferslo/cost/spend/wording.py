"""What spend alerts say."""

import math

from inferslo.cost.spend.budget import Unit, spell
from inferslo.cost.spend.signals import ROUNDING, Signals
from inferslo.slo.alerts import AlertKey, Condition, group_text
from inferslo.units import MINUTE, format_count, format_duration, format_share, rfc3339

Cell = tuple[int, int]

FIXES: dict[Unit, str] = {
    "usd": "log cost_usd, or the provider and token counts, or give a price under `cost:`",
    "tokens": "log input_tokens and output_tokens, or map your names with --field",
}


def threshold(key: AlertKey, found: Signals, cell: Cell) -> Condition:
    budget, spent = found.moments.budget, float(found.outlook.spent[cell])
    left = format_duration(found.moments.period[1][cell[1]] * MINUTE - found.moments.now[cell[1]])
    share = format_share(math.floor((spent / budget.limit + ROUNDING) * 100) / 100, 0)
    said = f"has spent {spell(spent, budget.unit)}, {share} of {_limit(found)}, with {left} to go"
    if not math.isnan(total := spent + found.outlook.likely[cell]):
        said += f"; the forecast is {spell(total, budget.unit)}"
    return _condition(key, said, found, cell)


def forecast(key: AlertKey, found: Signals, cell: Cell) -> Condition:
    seen, unit = found.outlook, found.moments.budget.unit
    rest = seen.least[cell] if math.isnan(seen.likely[cell]) else seen.likely[cell]
    total, spent = (spell(each, unit) for each in (seen.spent[cell] + rest, seen.spent[cell]))
    return _condition(
        key, f"is forecast to spend {total} against {_limit(found)}; {spent} so far", found, cell
    )


def burn(key: AlertKey, found: Signals, cell: Cell) -> Condition:
    budget, seen = found.moments.budget, found.burn
    amount, minutes = float(seen.amount[cell]), float(seen.minutes[cell])
    pace, left = amount / minutes / MINUTE, budget.limit - found.outlook.spent[cell]
    rate = pace / budget.even_pace()
    lately = (
        f"{spell(amount, budget.unit)} on {format_count(int(seen.requests[cell]), 'request')} "
        f"in the last {minutes:.0f} minutes"
    )
    if rate < budget.burn_rate:
        said = f"has slowed since it ran away: {lately}"
    else:
        gone = f"the rest is gone in {format_duration(left / pace)}" if left > 0 else "the limit is passed"
        said = f"is spending {_limit(found)} {rate:,.0f} times too fast: {lately}; {gone}"
    return _condition(key, said, found, cell, burn_rate=f"{rate:.1f}", window=f"{minutes:.0f}m")


def uncounted(key: AlertKey, found: Signals, moment: int) -> Condition:
    unit, missed = found.moments.budget.unit, int(found.uncounted[moment])
    lack = "price" if unit == "usd" else "token counts"
    summary = (
        f"{key.objective} cannot count {missed:,} of {missed + int(found.counted[moment]):,} requests in the "
        f"last day, which have no {lack}, so it cannot tell what is spent; {FIXES[unit]}"
    )
    return Condition(key, summary, {"uncounted_requests": str(missed)})


def _limit(found: Signals) -> str:
    budget = found.moments.budget
    return f"its {spell(budget.limit, budget.unit)} a {budget.window}"


def _condition(key: AlertKey, said: str, found: Signals, cell: Cell, **more: str) -> Condition:
    budget, spent = found.moments.budget, found.outlook.spent[cell]
    start, stop = (rfc3339(float(edge[cell[1]]) * MINUTE) for edge in found.moments.period)
    figures = {"limit": budget.limit, "spent": spent, "forecast": spent + found.outlook.likely[cell]}
    details = {name: f"{round(value, 6):.15g}" for name, value in figures.items() if not math.isnan(value)}
    details |= {"unit": budget.unit, "period_start": start, "period_end": stop, **more}
    labels = (group_text(((label, value),)) if value else f"no {label}" for label, value in key.group)
    group = f" ({','.join(labels)})" if key.group else ""
    return Condition(key, f"{budget.name}{group} {said}", details)
