"""How the spend budgets stand."""

from collections.abc import Iterator

from inferslo.reports import wording
from inferslo.reports.content.blocks import Card, Cell, Note, Table, Tone
from inferslo.reports.content.times import Times, epoch
from inferslo.reports.model import Report
from inferslo.reports.spend import SpendResult, Spent
from inferslo.units import HOUR, format_amount, format_count, format_share, format_usd

_TONES: dict[str, Tone] = {
    "within": "good",
    "at_risk": "warn",
    "exceeded": "bad",
    "no_data": "quiet",
    "unmeasurable": "quiet",
}


def budgets(report: Report) -> list[Card]:
    return [_budget(budget, Times(report)) for budget in report.spend]


def _budget(budget: SpendResult, times: Times) -> Card:
    rows = [
        [
            wording.group_name(group.group),
            Cell(_state(group), tone=_TONES[group.state]),
            _amount(budget, group.spent),
            _amount(budget, group.forecast),
        ]
        for group in budget.groups
    ]
    return Card(
        budget.name,
        _verdict(budget),
        _TONES[budget.state],
        list(_notes(budget, times)),
        left=None if rows else budget.budget_remaining,
        table=Table("", ["Group"], ["State", "Spent", "Forecast"], rows, "group") if rows else None,
    )


def _verdict(budget: SpendResult) -> str:
    """Return `at risk: $812.00 of $1,000.00, 19% left; forecast $1,140.00`."""
    if budget.spent is None:
        return "no data: nothing was counted"
    whole = "in all" if budget.groups else f"of {_amount(budget, budget.limit)}"
    share = budget.budget_remaining
    left = f", {format_share(share, 0)} left" if share and share > 0 and not budget.groups else ""
    forecast = f"; forecast {_amount(budget, budget.forecast)}" if _has_forecast(budget) else ""
    return f"{_state(budget)}: {_amount(budget, budget.spent)} {whole}{left}{forecast}"


def _notes(budget: SpendResult, times: Times) -> Iterator[Note]:
    promise = f"{_amount(budget, budget.limit)} each {budget.period}"
    promise += f" on {wording.requests_with(budget.match)}" if budget.match else ""
    promise += ", for each group" if budget.groups else ""
    if budget.period_start and budget.period_end:
        promise += f": {times.between(budget.period_start, budget.period_end)}"
    yield Note(promise, "quiet")
    if _has_forecast(budget) and (days := budget.forecast_days) is not None:
        basis = f"repeats the last {format_count(days, 'day')}" if days else "is only the pace so far"
        yield Note(f"The forecast {basis}.", "quiet")
    if budget.exhausted_at:
        verb = "was" if budget.state == "exceeded" else "would be"
        yield Note(f"The limit {verb} reached on {times.brief(budget.exhausted_at)}.")
    since, start = budget.counted_since, budget.period_start
    if since and start and epoch(since) - epoch(start) > HOUR:
        yield Note(f"Counted from {times.brief(since)}.", "quiet")
    if budget.uncounted_requests:
        lacking = "price" if budget.unit == "usd" else "token count"
        uncounted = format_count(budget.uncounted_requests, "request")
        yield Note(f"This leaves out {uncounted} without a {lacking}.", "warn")


def _has_forecast(budget: SpendResult) -> bool:
    """A forecast for a period that is over would only repeat what was spent."""
    return _amount(budget, budget.forecast) not in (None, _amount(budget, budget.spent))


def _amount(budget: SpendResult, value: float | None) -> str | None:
    if value is None:
        return None
    return format_usd(value) if budget.unit == "usd" else f"{format_amount(value)} tokens"


def _state(spent: Spent) -> str:
    if spent.state == "unmeasurable":
        return "many groups, not judged"
    return "within budget" if spent.state == "within" else spent.state.replace("_", " ")
