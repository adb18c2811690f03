"""A report for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from inferslo.reports import wording
from inferslo.reports.model import ObjectiveResult, Report, Result
from inferslo.reports.style import STYLES, indented, plain
from inferslo.reports.telemetry_wording import telemetry_lines
from inferslo.slo.alerts import Alert, group_text
from inferslo.slo.objective import FAILURES
from inferslo.units import format_count, format_duration, format_share

_MOST_ROWS = 10


def render_report(report: Report, alerts: Sequence[Alert] = ()) -> RenderableType:
    title = f"{report.service}: {format_count(report.requests, 'request')}, {wording.period(report)}"
    parts: list[RenderableType] = [plain(title, "bold")]
    if alerts:
        parts.append(Group(*(line for alert in alerts for line in _alert(alert))))
    parts += map(_objective, report.objectives)
    parts += [_totals(report), *_percentiles(report), *_routes(report), *render_telemetry(report)]
    return Group(parts[0], *(Group(Text(), part) for part in parts[1:]))


def _alert(alert: Alert) -> Iterator[RenderableType]:
    label = "advice" if alert.key.kind == "advice" else alert.key.severity
    yield plain(f"{label.upper()}: {alert.summary}", STYLES[alert.key.severity])
    if diagnosis := alert.details.get("diagnosis"):
        yield indented(plain(diagnosis))


def _objective(objective: ObjectiveResult) -> RenderableType:
    def verdict(name: str, result: Result) -> Text:
        words = wording.verdict(result, objective.target)
        return Text.assemble(plain(name, "bold"), " ", (words, STYLES[result.state]))

    counts = f": {wording.counts(objective)}" if objective.total else ""
    promise = wording.promise(objective.target, objective.match, objective.promise, objective.window)
    lines = [plain(promise + counts, "dim")]
    lines += [plain(caveat, "yellow") for caveat in wording.caveats(objective)]
    worst_first = sorted(objective.groups, key=lambda group: group.budget_remaining or 0)
    for group in worst_first[:_MOST_ROWS]:
        name = group_text(tuple((label, value or "(none)") for label, value in group.group.items()))
        lines.append(verdict(name, group).append(f" ({wording.counts(group)})", "dim"))
    lines += _more(len(worst_first), "group")
    return Group(verdict(objective.name, objective), *map(indented, lines))


def _totals(report: Report) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_row(
        "Outcomes", ", ".join(f"{n:,} {word}" for word, n in report.outcomes.items() if n) or "none"
    )
    tokens = {
        "in": report.tokens.input,
        "of them cached": report.tokens.cached_input,
        "out": report.tokens.output,
    }
    if known := [f"{count:,} {word}" for word, count in tokens.items() if count is not None]:
        table.add_row("Tokens", ", ".join(known))
    if report.cost.usd is not None:
        unpriced = report.cost.unpriced_requests
        rest = f", and {format_count(unpriced, 'request')} without a price" if unpriced else ""
        table.add_row("Cost", f"${report.cost.usd:,.{2 if report.cost.usd >= 0.1 else 4}f}{rest}")
    if degraded := report.degraded_requests:
        share = format_share(degraded / report.requests, 1)
        table.add_row(
            "Degraded", Text(f"{format_count(degraded, 'request')} ({share}) served degraded", "yellow")
        )
    if probes := report.probes_among_requests:
        share = format_share(min(probes / report.requests, 1), 1)
        table.add_row("Probes", f"up to {probes:,} of the requests ({share}) are the agent's own probes")
    if report.rejected_lines:
        table.add_row(
            "Rejected", Text(f"{format_count(report.rejected_lines, 'line')}, not counted above", "yellow")
        )
    return table


def _percentiles(report: Report) -> Iterator[RenderableType]:
    table = _table(["Successful requests"], ["p50", "p95", "p99"])
    for measure, name in wording.MEASURE_NAMES.items():
        found = report.percentiles(measure)
        if found.p50 is not None:
            table.add_row(name, *map(_seconds, (found.p50, found.p95, found.p99)))
    if table.rows:
        yield table


def _routes(report: Report) -> Iterator[RenderableType]:
    if not any(route.route or route.model for route in report.routes):
        return
    table = _table(["Route", "Model"], ["Requests", "Failed", "p95 latency", "p95 TTFT"])
    for route in report.routes[:_MOST_ROWS]:
        failed = sum(route.outcomes[outcome.word] for outcome in FAILURES)
        names = (plain(name or "(none)") for name in (route.route, route.model))
        slowness = map(_seconds, (route.latency_seconds.p95, route.ttft_seconds.p95))
        table.add_row(*names, f"{route.requests:,}", f"{failed:,}", *slowness)
    yield Group(table, *_more(len(report.routes), "route"))


def render_telemetry(report: Report) -> Iterator[RenderableType]:
    table = _table(["Telemetry", "Mean (peak)"], [])
    for line in telemetry_lines(report.telemetry) if report.telemetry else ():
        parts = (plain(line.figures), plain(line.troubles, "yellow"))
        if line.figures or line.troubles:
            table.add_row(plain(line.subject), Text("; ").join(filter(None, parts)))
    if table.rows:
        yield table


def _table(names: Iterable[str], numbers: Iterable[str]) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in names:
        table.add_column(name, overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _more(rows: int, noun: str) -> list[Text]:
    hidden = rows - _MOST_ROWS
    return (
        [Text(f"and {format_count(hidden, f'more {noun}')}; the JSON has them all", "dim")]
        if hidden > 0
        else []
    )


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)
