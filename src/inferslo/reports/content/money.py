"""What a period cost, and how the spend budgets stand."""

from collections.abc import Iterator, Sequence

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Card, Cell, Figure, Figures, Note, Table, Tone
from inferslo.reports.content.times import Times
from inferslo.reports.content.trends import cost_chart
from inferslo.reports.cost import Cost, Costs, Share
from inferslo.reports.model import Report
from inferslo.reports.spend import SpendResult, Spent
from inferslo.units import format_amount, format_count, format_share, format_usd

_TONES: dict[str, Tone] = {"within": "good", "at_risk": "warn", "exceeded": "bad", "no_data": "quiet"}
_JOULES_PER_KWH = 3.6e6


def cost(report: Report) -> Iterator[Block]:
    spent = report.cost
    figures = [*_total(spent), *_unit_costs(spent), *_waste(spent), *_energy(spent)]
    if spent.usd is None and spent.unpriced_requests:
        why = f"no price for {format_count(spent.unpriced_requests, 'request')}"
        figures.insert(0, Figure("Cost", "unknown", why, "quiet"))
    if figures:
        yield Figures(figures)
    yield from cost_chart(report)
    yield from shares(spent)
    if spent.hardware:
        rows = [
            [one.name, _usd(one.usd_per_hour), f"{one.hours:,.1f}", _usd(one.usd), _usd(one.idle_usd)]
            for one in spent.hardware
        ]
        yield Table("", ["Hardware"], ["An hour", "Hours", "Cost", "Idle"], rows, "machine")
    yield from unpriced(spent)


def in_brief(spent: Cost) -> Iterator[Figure]:
    yield from _total(spent)
    if units := [f"{one.value} {one.label.replace('Per', 'per')}" for one in _unit_costs(spent)]:
        yield Figure("Unit cost", ", ".join(units))
    if wasted := [f"{one.label.lower()} {one.value}" for one in _waste(spent)]:
        yield Figure("Of the cost", ", ".join(wasted))
    yield from _energy(spent)


def _total(spent: Cost) -> Iterator[Figure]:
    if spent.usd is None:
        return
    notes = []
    if spent.metered_usd and spent.hardware_usd:
        notes.append(f"{format_usd(spent.metered_usd)} metered, {format_usd(spent.hardware_usd)} hardware")
    if spent.unpriced_requests:
        notes.append(f"leaving out {format_count(spent.unpriced_requests, 'request')} without a price")
    yield Figure("Cost", format_usd(spent.usd), ", ".join(notes))


def _waste(spent: Cost) -> Iterator[Figure]:
    parts = {"Failures": spent.failed_usd, "Cancelled": spent.cancelled_usd, "Idle hardware": spent.idle_usd}
    for label, amount in parts.items():
        if amount and spent.usd:
            yield Figure(label, format_usd(amount), f"{format_share(amount / spent.usd, 0)} of the cost")


def _energy(spent: Cost) -> Iterator[Figure]:
    if spent.energy_joules is not None:
        each = f"{spent.joules_per_token:,.3g} J a token" if spent.joules_per_token else ""
        kwh = float(f"{spent.energy_joules / _JOULES_PER_KWH:.3g}")
        yield Figure("GPU energy", f"{kwh:,g} kWh", each)


def shares(spent: Cost) -> Iterator[Table]:
    numbers = ["Cost", "Per 1M tokens", "Per 1k requests", "Per 1k in SLO", "Unpriced"]
    for noun, parts in (("route", spent.by_route), ("model", spent.by_model), ("tenant", spent.by_tenant)):
        if spent.usd is not None and any(part.name for part in parts):
            yield Table("", [f"By {noun}"], numbers, list(map(_share, parts)), noun)


def unpriced(spent: Cost) -> Iterator[Table]:
    rows = [
        [
            Cell(
                (one.model or wording.UNNAMED) + (f" at {one.provider}" if one.provider else ""),
                one.why,
                "warn",
            ),
            f"{one.requests:,}",
        ]
        for one in spent.unpriced
    ]
    if rows:
        yield Table("", ["Without a price"], ["Requests"], rows, "model")


def budgets(report: Report) -> list[Card]:
    return [_budget(budget, Times(report)) for budget in report.spend]


def _usd(amount: float | None) -> str | None:
    return None if amount is None else format_usd(amount)


def _rates(spent: Costs) -> Sequence[str | None]:
    per = spent.usd_per_million_tokens, spent.usd_per_thousand_requests, spent.usd_per_thousand_good_requests
    return list(map(_usd, per))


def _unit_costs(spent: Costs) -> Iterator[Figure]:
    labels = ("Per million tokens", "Per 1,000 requests", "Per 1,000 within SLO")
    return (Figure(label, rate) for label, rate in zip(labels, _rates(spent), strict=True) if rate)


def _share(part: Share) -> list[Cell | str | None]:
    without = f"{part.unpriced_requests:,}" if part.unpriced_requests else None
    return [part.name or wording.UNNAMED, _usd(part.usd), *_rates(part), without]


def _budget(budget: SpendResult, times: Times) -> Card:
    def amount(value: float | None) -> str | None:
        return _usd(value) if budget.unit == "usd" or value is None else f"{format_amount(value)} tokens"

    limit = amount(budget.limit)
    scope = f" on {wording.requests_with(budget.match)}" if budget.match else ""
    promise = f"{limit} each {budget.period}{scope}{', for each group' if budget.groups else ''}"
    if budget.period_start and budget.period_end:
        promise += f": {times.between(budget.period_start, budget.period_end)}"
    notes = [Note(promise, "quiet")]
    if budget.exhausted_at:
        verb = "was" if budget.state == "exceeded" else "would be"
        notes.append(Note(f"The limit {verb} reached on {times.brief(budget.exhausted_at)}."))
    if budget.uncounted_requests:
        lacking = "price" if budget.unit == "usd" else "token count"
        uncounted = format_count(budget.uncounted_requests, "request")
        notes.append(Note(f"This leaves out {uncounted} without a {lacking}.", "warn"))
    rows = [
        [
            wording.group_name(one.group),
            Cell(_state(one), tone=_TONES[one.state]),
            *map(amount, (one.spent, one.forecast)),
        ]
        for one in sorted(budget.groups, key=lambda group: -(group.spent or 0))
    ]
    table = Table("", ["Group"], ["State", "Spent", "Forecast"], rows, "group") if rows else None
    if budget.spent is None:
        headline = "no data: nothing was counted"
    else:
        spent = f"{amount(budget.spent)} in all" if rows else f"{amount(budget.spent)} of {limit}"
        share = budget.budget_remaining
        left = f", {format_share(share, 0)} left" if share and share > 0 and not rows else ""
        forecast = "" if budget.forecast in (None, budget.spent) else f"; forecast {amount(budget.forecast)}"
        headline = f"{_state(budget)}: {spent}{left}{forecast}"
    return Card(
        budget.name,
        headline,
        _TONES[budget.state],
        notes,
        left=None if rows else budget.budget_remaining,
        table=table,
    )


def _state(spent: Spent) -> str:
    return "within budget" if spent.state == "within" else spent.state.replace("_", " ")
