"""Requests: how many, how fast, on which routes and models, and on what machines."""

from collections.abc import Iterator

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Cell, Figure, Figures, Table
from inferslo.reports.content.trends import requests_chart
from inferslo.reports.model import Deployment, Report, Traffic
from inferslo.reports.telemetry_wording import telemetry_lines
from inferslo.slo.objective import FAILURES
from inferslo.units import format_amount, format_duration, format_share

_BUSIEST_ROUTES = 7


def overview(report: Report) -> Iterator[Block]:
    if report.requests:
        yield Figures(list(_totals(report)))
    yield from routes(report)
    yield from failed_attempts(report)
    yield from requests_chart(report)
    yield from percentiles(report)


def _totals(report: Report) -> Iterator[Figure]:
    yield Figure("Requests", f"{report.requests:,}", outcomes(report))
    if _is_blind(report):
        yield Figure("Failed", "unknown", "no source can show a failure", "quiet")
    else:
        yield Figure("Failed", format_share(report.failed / report.requests), _failures(report))
    if (count := tokens(report)) is not None:
        yield Figure("Tokens", format_amount(count), token_counts(report))


def outcomes(report: Report) -> str:
    assumed = _assumed_ok(report)
    counts = report.outcomes | {"ok": report.outcomes["ok"] - assumed, "unknown": assumed}
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)


def _assumed_ok(report: Report) -> int:
    spots = report.completeness.blind_spots if report.completeness else []
    return min(sum(spot.requests for spot in spots if spot.hides == "failures"), report.outcomes["ok"])


def _is_blind(report: Report) -> bool:
    return 0 < _assumed_ok(report) == report.requests


def token_counts(traffic: Traffic) -> str:
    counts = traffic.tokens
    named = {"in": counts.input, "of them cached": counts.cached_input, "out": counts.output}
    return ", ".join(f"{count:,} {word}" for word, count in named.items() if count is not None)


def percentiles(report: Report) -> Iterator[Table]:
    rows = [
        [name, *map(duration, (found.p50, found.p95, found.p99))]
        for measure, name in wording.MEASURE_NAMES.items()
        if (found := report.percentiles(measure)).p50 is not None
    ]
    if rows:
        yield Table("", ["Successful requests"], ["p50", "p95", "p99"], rows)


def routes(report: Report, *, explained: bool = True) -> Iterator[Table]:
    if not any(route.route or route.model for route in report.routes):
        return
    named = any(route.route for route in report.routes), any(route.model for route in report.routes)
    # So that a quiet route that is failing stays in sight when the table is cut short.
    busiest, rest = report.routes[:_BUSIEST_ROUTES], report.routes[_BUSIEST_ROUTES:]
    rows: list[list[Cell | str | None]] = [
        [
            route.route or wording.UNNAMED if named[0] else None,
            route.model or wording.UNNAMED if named[1] else None,
            f"{route.requests:,}",
            None if _is_blind(report) else _failed_cell(route) if explained else f"{route.failed:,}",
            duration(route.latency_seconds.p95),
            duration(route.ttft_seconds.p95),
        ]
        for route in [*busiest, *sorted(rest, key=lambda route: -route.failed)]
    ]
    yield Table("", ["Route", "Model"], ["Requests", "Failed", "p95 latency", "p95 TTFT"], rows, "route")


def failed_attempts(report: Report) -> Iterator[Table]:
    failing = [one for one in report.deployments if one.failed]
    names = [(one.provider, one.model, one.deployment) for one in failing]
    named = [any(column) for column in zip(*names, strict=True)]
    if not any(named):
        named = [False, True, False]
    rows: list[list[Cell | str | None]] = [
        [
            *(name or wording.UNNAMED if shown else None for name, shown in zip(labels, named, strict=True)),
            f"{one.attempts:,}",
            _failures(one),
        ]
        for one, labels in zip(failing, names, strict=True)
    ]
    if rows:
        yield Table(
            "", ["Provider", "Model", "Deployment"], ["Attempts", "Failed attempts"], rows, "deployment"
        )


def telemetry(report: Report) -> Iterator[Table]:
    rows: list[list[Cell | str]] = [
        [line.subject, Cell(line.figures, warning=line.warnings)]
        for line in (telemetry_lines(report.telemetry) if report.telemetry else ())
        if line.figures or line.warnings
    ]
    if rows:
        yield Table("", ["Telemetry", "Mean (peak)"], [], rows, "source")


def tokens(traffic: Traffic) -> int | None:
    known = [count for count in (traffic.tokens.input, traffic.tokens.output) if count is not None]
    return sum(known) if known else None


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds)


def _failed_cell(traffic: Traffic) -> Cell:
    kinds = _failures(traffic)
    return Cell(f"{traffic.failed:,}", kinds) if ", " in kinds else Cell(kinds or "0")


def _failures(traffic: Traffic | Deployment) -> str:
    counts = ((traffic.outcomes[outcome.word], outcome.word) for outcome in FAILURES)
    return ", ".join(f"{count:,} {word}" for count, word in sorted(counts, reverse=True) if count)
