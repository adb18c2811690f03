"""A report for a terminal: the same content as the page, cut down to what is read at a glance."""

from collections.abc import Iterator

from rich.console import RenderableType

from inferslo.reports.content import completeness, incidents, money, objectives, outline, spending, traffic
from inferslo.reports.content.blocks import Block, Figure, Figures
from inferslo.reports.content.comparison import in_brief
from inferslo.reports.content.coverage import coverage
from inferslo.reports.model import Report
from inferslo.reports.style import plain, render_block, spaced

_MAX_MINOR_ROWS = 5


def render_report(report: Report) -> RenderableType:
    main: list[Block] = [
        *coverage(report),
        *objectives.verdicts(report),
        *spending.budgets(report),
        Figures(list(_totals(report))),
        *traffic.percentiles(report),
        *traffic.routes(report, explained=False),
        *traffic.failed_attempts(report),
    ]
    minor: list[Block] = [
        *(incidents.incidents(report, explained=False) if report.incidents else ()),
        *(table for table in money.shares(report.cost) if len(table.rows) > 1),
        *(money.unpriced(report.cost) if report.cost.usd is not None else ()),
    ]
    return spaced(
        [
            plain(f"{report.service}: {outline.subtitle(report)}", "bold"),
            *map(render_block, main),
            *(render_block(block, _MAX_MINOR_ROWS) for block in minor),
            *render_telemetry(report),
        ]
    )


def render_telemetry(report: Report) -> Iterator[RenderableType]:
    return (render_block(table, len(table.rows)) for table in traffic.telemetry(report))


def _totals(report: Report) -> Iterator[Figure]:
    yield Figure("Outcomes", traffic.outcomes(report) or "none")
    if counts := traffic.token_counts(report):
        yield Figure("Tokens", counts)
    yield from money.in_brief(report.cost)
    yield from incidents.degraded_figures(report)
    yield from in_brief(report)
    yield from completeness.input_warnings(report)
    for spot in completeness.blind_spots(report, leave_out=[one.reason for one in report.objectives]):
        what, _, why = spot.partition("): ")
        yield Figure("Blind spot", f"{what})" if why else what, tone="warn")
        yield from (Figure("", part, tone="quiet") for part in why.split("; ", 1) if part)
