"""A report as one CSV table. The column `section` says what each row is; an empty cell is unknown."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from inferslo.records import MEASURES
from inferslo.reports import model
from inferslo.reports.cost import Costs
from inferslo.reports.spend import Spent
from inferslo.slo.alerts import group_text
from inferslo.units import printable

_PERCENTILES = ("p50", "p95", "p99")
_COSTS = ("usd_per_million_tokens", "usd_per_thousand_requests", "usd_per_thousand_good_requests")

COLUMNS = (
    *("section", "name", "route", "model", "group", "start", "end", "timezone", "state"),
    *("target", "attainment", "budget_remaining", "good", "total", "excluded_good", "excluded_total"),
    *("requests", "failed", "input_tokens", "output_tokens", "cached_input_tokens"),
    *(f"{measure}_{one}_seconds" for measure in MEASURES for one in _PERCENTILES),
    *("cost_usd", "failed_usd", "idle_usd", "unpriced_requests", *_COSTS),
    *("unit", "limit", "spent", "forecast"),
    *("severity", "cause", "bad_requests", "budget_spent", "value", "note"),
    *("blind_requests", "reason", "window_covered"),
)
"""Part of the public interface: add at the end."""

# A spreadsheet set to another locale splits a cell at each semicolon, quoted or not.
_FORMULA = re.compile('(^|;)(?=[\\s"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])')

_Row = dict[str, str | float | None]


def render_csv(report: model.Report) -> str:
    zone = report.period.timezone if report.period else "UTC"
    out = io.StringIO()
    writer = csv.DictWriter(out, COLUMNS)
    writer.writeheader()
    for row in _rows(report):
        times = {name: _local(at, zone) for name in ("start", "end") if isinstance(at := row.get(name), str)}
        cells = {name: _cell(value) for name, value in row.items()}
        writer.writerow(cells | times | ({"timezone": zone} if times else {}))
    text = out.getvalue()
    # Without a byte order mark Excel misreads UTF-8; with one, a careless parser misreads the first column's
    # name.
    return text if text.isascii() else f"\ufeff{text}"


def _rows(report: model.Report) -> Iterator[_Row]:
    costs = _costs(report.cost) | {"idle_usd": report.cost.idle_usd}
    yield {"section": "total", "name": report.service, **_period(report.period), **_traffic(report), **costs}
    yield from _objectives(report)
    for one in report.incidents or ():
        yield {
            "section": "incident",
            "name": one.objective or one.kind,
            "group": _group(one.group),
            "start": one.started_at,
            "end": one.ended_at,
            "severity": one.severity,
            "cause": one.cause,
            "bad_requests": one.bad_requests,
            "budget_spent": one.budget_spent,
            "note": one.summary,
        }
    for route in report.routes:
        yield {"section": "route", "route": route.route, "model": route.model, **_traffic(route)}
    yield from _money(report)
    if before := report.previous:
        span = _period(before.period)
        yield {
            "section": "previous",
            "name": report.service,
            **span,
            **_traffic(before),
            "cost_usd": before.cost_usd,
        }
        for earlier in before.objectives:
            yield {"section": "previous_objective", "name": earlier.name, **_result(earlier)}
    yield from _quality(report)
    for step in report.steps or ():
        yield {
            "section": "step",
            "start": step.start,
            "end": step.end,
            "cost_usd": step.cost_usd,
            "requests": step.requests,
            "failed": step.failed,
            **_percentiles("latency", step.latency_seconds),
            **_percentiles("ttft", step.ttft_seconds),
        }
    for objective in report.objectives:
        for point in objective.burn_down:
            yield {
                "section": "burn_down",
                "name": objective.name,
                "end": point.at,
                **_named(point, "good", "total", "budget_remaining"),
            }


def _objectives(report: model.Report) -> Iterator[_Row]:
    for objective in report.objectives:
        own: _Row = {"name": objective.name, "target": objective.target}
        own |= {"start": objective.window_start, "end": report.at}
        yield {
            "section": "objective",
            **own,
            **_result(objective),
            "note": objective.promise,
            "window_covered": objective.window_covered,
        }
        for group in objective.groups:
            yield {"section": "objective_group", **own, "group": _group(group.group), **_result(group)}


def _money(report: model.Report) -> Iterator[_Row]:
    cost = report.cost
    for label, shares in (("route", cost.by_route), ("model", cost.by_model), ("tenant", cost.by_tenant)):
        for share in shares:
            yield {
                "section": f"cost_by_{label}",
                "name": share.name,
                "requests": share.requests,
                **_costs(share),
            }
    for machine in cost.hardware:
        yield {
            "section": "hardware",
            "name": machine.name,
            "cost_usd": machine.usd,
            "idle_usd": machine.idle_usd,
        }
    for left in cost.unpriced:
        yield {
            "section": "unpriced",
            "name": left.provider,
            "model": left.model,
            "unpriced_requests": left.requests,
            "note": left.why,
        }
    for budget in report.spend:
        own = _named(budget, "name", "unit", "limit") | {
            "start": budget.period_start,
            "end": budget.period_end,
        }
        yield {"section": "spend", **own, **_spent(budget)}
        for group in budget.groups:
            yield {"section": "spend_group", **own, "group": _group(group.group), **_spent(group)}


def _quality(report: model.Report) -> Iterator[_Row]:
    figures = {
        "degraded": _named(report, "degraded_requests"),
        "completeness": _named(report, "rejected_lines"),
    }
    if degraded := report.degraded:
        figures["degraded"] |= _named(degraded, "served_seconds", "advised_seconds")
    if known := report.completeness:
        names = ("lines_read", "period_covered", "undated_requests", "folded_requests", "source_gaps")
        figures["completeness"] |= _named(known, *names)
    for section, values in figures.items():
        yield from ({"section": section, "name": name, "value": value} for name, value in values.items())
    for mode in degraded.modes if degraded else ():
        yield {
            "section": "mode",
            "name": mode.action,
            "cause": mode.cause,
            "note": mode.title,
            "start": mode.started_at,
            "end": mode.ended_at,
        }
    for gap in known.gaps if known else ():
        yield {"section": "gap", **_named(gap, "start", "end")}
    for spot in known.blind_spots if known else ():
        yield {
            "section": "blind_spot",
            "name": spot.source,
            "cause": spot.hides,
            "requests": spot.requests,
            "reason": f"{spot.reason}; {spot.fix}",
        }


def _traffic(traffic: model.Traffic) -> _Row:
    row: _Row = {"requests": traffic.requests, "failed": traffic.failed}
    row |= {f"{name}_tokens": getattr(traffic.tokens, name) for name in ("input", "output", "cached_input")}
    for measure in MEASURES:
        row |= _percentiles(measure, traffic.percentiles(measure))
    return row


def _percentiles(measure: str, found: model.Percentiles) -> _Row:
    return {f"{measure}_{name}_seconds": getattr(found, name) for name in _PERCENTILES}


def _result(result: model.Result) -> _Row:
    excluded: _Row = {"excluded_good": result.excluded.good, "excluded_total": result.excluded.total}
    names = ("state", "attainment", "budget_remaining", "good", "total", "blind_requests", "reason")
    return _named(result, *names) | excluded


def _costs(costs: Costs) -> _Row:
    return {"cost_usd": costs.usd, **_named(costs, "failed_usd", "unpriced_requests", *_COSTS)}


def _spent(spent: Spent) -> _Row:
    return _named(spent, "state", "spent", "budget_remaining", "forecast")


def _period(period: model.Period | None) -> _Row:
    return {"start": period.start, "end": period.end, "note": period.name} if period else {}


def _named(source: object, *names: str) -> _Row:
    return {name: getattr(source, name) for name in names}


def _group(group: Mapping[str, str] | None) -> str | None:
    return group_text(tuple(group.items())) if group else None


def _local(instant: str, timezone: str) -> str:
    """Spreadsheets take a time with a T or an offset for text."""
    return f"{datetime.fromisoformat(instant).astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M:%S}"


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", printable(value))
    if isinstance(value, float):
        return np.format_float_positional(value, precision=12, fractional=False, trim="-")
    return "" if value is None else str(value)
