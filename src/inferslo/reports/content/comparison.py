"""The previous period beside this one."""

from collections.abc import Callable, Iterator

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Cell, Figure, Note, Table
from inferslo.reports.content.objectives import TONES
from inferslo.reports.content.times import Times, epoch
from inferslo.reports.content.traffic import tokens
from inferslo.reports.model import Previous, Report, Traffic
from inferslo.units import format_amount, format_count, format_duration, format_share, format_usd

_LATE_SHARE = 0.05
"""If the previous period's first request comes later than this share of it, the report says so."""
_Row = list[Cell | str | None]


def comparison(report: Report) -> Iterator[Block]:
    if (before := report.previous) is None:
        if report.period and report.requests:
            yield Note("Nothing is known of the period before.", "quiet")
        return
    when = Times(report).between(before.period.start, before.period.end)
    if not before.requests:
        yield Note(f"No request was counted in the period before ({when}).", "quiet")
        return
    yield Note(f"The period before is {when}.", "quiet")
    if since := _only_since(report, before):
        yield Note(f"Its requests begin on {since}, so its totals cover only part of it.", "warn")
    rows = [*_objectives(report, before), *_figures(report, before)]
    yield Table("", ["Measure"], ["Before", "This period", "Change"], rows)


def in_brief(report: Report) -> Iterator[Figure]:
    if (before := report.previous) is None or not before.requests:
        return
    targets = {objective.name: objective.target for objective in report.objectives}
    parts = [f"{one.name} {wording.attained(one, targets[one.name])}" for one in before.objectives]
    parts.append(format_count(before.requests, "request"))
    parts += [] if before.cost_usd is None else [format_usd(before.cost_usd)]
    since = _only_since(report, before)
    yield Figure("Period before", "; ".join(parts), f"counted only from {since}" if since else "")


def _only_since(report: Report, before: Previous) -> str | None:
    start, first = epoch(before.period.start), before.first_request_at
    late = first and epoch(first) - start > _LATE_SHARE * (epoch(before.period.end) - start)
    return Times(report).brief(first) if first and late else None


def _objectives(report: Report, before: Previous) -> Iterator[_Row]:
    earlier = {objective.name: objective for objective in before.objectives}
    for now in report.objectives:
        if then := earlier.get(now.name):
            cells = (Cell(wording.attained(one, now.target), tone=TONES[one.state]) for one in (then, now))
            yield [now.name, *cells, _points(then.attainment, now.attainment)]


def _figures(report: Report, before: Previous) -> Iterator[_Row]:
    def row(
        name: str,
        then: float | None,
        now: float | None,
        spell: Callable[[float], str],
        change: Callable[[float | None, float | None], str | None] = _relative,
    ) -> Iterator[_Row]:
        if then is not None or now is not None:
            yield [name, *(None if one is None else spell(one) for one in (then, now)), change(then, now)]

    count = "{:,}".format
    yield from row("Requests", before.requests, report.requests, count)
    yield from row("Failed", _failed_share(before), _failed_share(report), format_share, _points)
    yield from row("p95 latency", before.latency_seconds.p95, report.latency_seconds.p95, format_duration)
    yield from row("p95 TTFT", before.ttft_seconds.p95, report.ttft_seconds.p95, format_duration)
    yield from row("Tokens", tokens(before), tokens(report), format_amount)
    yield from row("Cost", before.cost_usd, report.cost.usd, format_usd)
    incidents = None if report.incidents is None else len(report.incidents)
    yield from row("Incidents", before.incidents, incidents, count, _difference)


def _failed_share(traffic: Traffic) -> float | None:
    return traffic.failed / traffic.requests if traffic.requests else None


def _relative(then: float | None, now: float | None) -> str | None:
    return _signed((now / then - 1) * 100, 0, "%") if then and now is not None else None


def _points(then: float | None, now: float | None) -> str | None:
    return None if then is None or now is None else _signed((now - then) * 100, 2, " points")


def _difference(then: float | None, now: float | None) -> str | None:
    return None if then is None or now is None else _signed(now - then, 0, "")


def _signed(change: float, digits: int, unit: str) -> str:
    if not round(change, digits):
        return "about the same" if change else "the same"
    return f"{change:+,.{digits}f}{unit}"
