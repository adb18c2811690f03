"""What a period cost."""

from collections.abc import Iterator, Sequence

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Cell, Figure, Figures, Table
from inferslo.reports.content.trends import cost_chart
from inferslo.reports.cost import Cost, Costs, Share
from inferslo.reports.model import Report
from inferslo.units import format_count, format_share, format_usd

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
    rows: list[list[Cell | str]] = [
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
