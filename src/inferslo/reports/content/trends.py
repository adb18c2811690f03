"""A report's charts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Note
from inferslo.reports.content.chart import Axis, Chart, Line, Mark, number_axis, time_axis
from inferslo.reports.content.times import Times, epoch
from inferslo.reports.model import ObjectiveResult, Report, Step
from inferslo.units import MINUTE, format_amount, format_duration, format_share, format_usd

_MIN_LAST_STEP_MINUTES = 5
_LOG_SCALE_RATIO = 20
"""A latency chart is logarithmic when its peak is this many times its median and its limits."""


def budget_charts(report: Report) -> list[Block]:
    if report.at is None:
        return [Note("There are no charts, since the requests have no timestamps.", "quiet")]
    if report.steps is None and not any(objective.burn_down for objective in report.objectives):
        return [Note("A fleet's charts are on its dashboards.", "quiet")]
    return [_burn_down(report, objective, epoch(report.at)) for objective in report.objectives]


def latency_charts(report: Report) -> Iterator[Chart]:
    if (steps := report.steps) is None or report.period is None:
        return
    yield _slowness(report, steps, "latency")
    if any(step.ttft_seconds.p95 is not None for step in steps):
        yield _slowness(report, steps, "ttft")


def requests_chart(report: Report) -> Iterator[Chart]:
    steps = report.steps or []
    if not any(step.requests for step in steps):
        return
    # The minute that is still filling would look like traffic that has collapsed.
    whole = steps[:-1] if len(steps) > 1 and _minutes(steps[-1]) < _MIN_LAST_STEP_MINUTES else steps
    lines = [_line("all", whole, lambda step: step.requests / _minutes(step))]
    if any(step.failed for step in steps):
        lines.append(_line("failed", whole, lambda step: step.failed / _minutes(step))._replace(bad=True))
    y = number_axis(_values(lines), format_amount)
    peak = f"{format_amount(max(_values(lines)))} at the busiest."
    yield Chart("Requests a minute", peak, _x(report, steps), y, lines, incidents=_incidents(report))


def cost_chart(report: Report) -> Iterator[Chart]:
    steps = report.steps or []
    if not any(step.cost_usd for step in steps):
        return
    total, points = 0.0, [(epoch(steps[0].start), 0.0)]
    for step in steps:
        total += step.cost_usd or 0
        points.append((epoch(step.end), total))
    y = number_axis([total], lambda usd: format_usd(usd).removesuffix(".00"))
    description = f"{format_usd(total)} by the end."
    yield Chart("Cost, as it added up", description, _x(report, steps), y, [Line("cost", points)])


def _burn_down(report: Report, objective: ObjectiveResult, at: float) -> Chart:
    waiting = sum(not point.total for point in objective.burn_down)
    shown = objective.burn_down[max(waiting - 1, 0) :] if objective.attainment is not None else []
    points = [(epoch(point.at), point.budget_remaining) for point in shown]
    start = points[0][0] if points else epoch(objective.window_start) if objective.window_start else at
    lines = [Line("budget left", points)]
    y = number_axis([1, *_values(lines)], _budget_share)
    if y.high > 1:  # Rounded up on a deep overspend, but no more than the whole budget is ever left.
        y = replace(y, high=1, ticks=[tick for tick in y.ticks if tick.at <= 1])
    return Chart(
        f"Budget left for {objective.name}",
        f"{left} at the end."
        if (left := wording.budget_left(objective.budget_remaining))
        else f"{wording.attained(objective, objective.target)}.",
        time_axis(start, points[-1][0] if points else at, Times(report).zone),
        y,
        lines,
        limits=[Mark("budget spent", 0)] if y.low < 0 else [],
        incidents=_incidents(report, objective.name),
    )


def _slowness(report: Report, steps: Sequence[Step], measure: str) -> Chart:
    def line(name: str) -> Line:
        return _line(name, steps, lambda step: getattr(getattr(step, f"{measure}_seconds"), name))

    lines = [line("p95"), line("p50")]
    seconds = sorted({o.limits_seconds[measure] for o in report.objectives if measure in o.limits_seconds})
    p95 = _values(lines[:1])
    log = bool(p95) and max(p95) > _LOG_SCALE_RATIO * max([median(p95), *seconds]) > 0
    y = number_axis([*_values(lines), *seconds], lambda s: f"{s:,.0f} s" if s >= 100 else _short(s), log=log)
    description = (
        f"p95 ranged from {format_duration(min(p95))} to {format_duration(max(p95))}."
        if p95
        else "no successful request had this measure."
    )
    limits = [Mark(f"limit {format_duration(limit)}", limit) for limit in seconds]
    title = wording.MEASURE_NAMES[measure]
    return Chart(title, description, _x(report, steps), y, lines, limits, incidents=_incidents(report))


def _budget_share(share: float) -> str:
    """An outage can spend a budget a thousand times over, which must fit beside the chart."""
    return format_share(share, 0) if share > -100 else f"-{format_amount(-share * 100)}%"


def _short(seconds: float) -> str:
    return format_duration(seconds) if seconds else "0"


def _x(report: Report, steps: Sequence[Step]) -> Axis:
    assert report.period is not None
    first, last = (steps[0], steps[-1]) if steps else (report.period, report.period)
    return time_axis(epoch(first.start), epoch(last.end), Times(report).zone)


def _minutes(step: Step) -> float:
    return max((epoch(step.end) - epoch(step.start)) / MINUTE, 1)


def _line(name: str, steps: Sequence[Step], value: Callable[[Step], float | None]) -> Line:
    return Line(name, [((epoch(step.start) + epoch(step.end)) / 2, value(step)) for step in steps])


def _values(lines: Sequence[Line]) -> list[float]:
    return [y for line in lines for _, y in line.points if y is not None]


def _incidents(report: Report, objective: str | None = None) -> list[tuple[float, float]]:
    return [
        (epoch(incident.started_at), epoch(incident.ended_at) if incident.ended_at else float("inf"))
        for incident in report.incidents or ()
        if objective is None or incident.objective in (objective, None)
    ]
