"""A whole report, in the order in which its readers ask."""

import re

from inferslo.reports import wording
from inferslo.reports.content import incidents, money, spending, traffic, trends
from inferslo.reports.content.blocks import Section
from inferslo.reports.content.comparison import comparison
from inferslo.reports.content.completeness import completeness
from inferslo.reports.content.coverage import coverage, partial_period
from inferslo.reports.content.objectives import headline, verdicts
from inferslo.reports.content.times import Times
from inferslo.reports.model import Report
from inferslo.units import format_count


def subtitle(report: Report) -> str:
    requests = format_count(report.requests, "request")
    if (period := report.period) is None:
        return f"{requests}, {wording.period(report)}"
    if (part := partial_period(report)) and report.completeness and (covered := report.completeness.covered):
        return f"{requests} in {part} of {period.name}, {Times(report).between(covered.start, covered.end)}"
    when = Times(report).between(period.start, period.end)
    named_by_its_dates = re.match(r"\d\d? ", period.name)
    return f"{requests}, {when}" if named_by_its_dates else f"{requests} in {period.name}, {when}"


def sections(report: Report) -> list[Section]:
    """Return the sections that are not empty."""
    every = (
        Section(headline(report).text, [*coverage(report), *verdicts(report)]),
        Section("Budgets and latency", [*trends.budget_charts(report), *trends.latency_charts(report)]),
        Section("Incidents", list(incidents.incidents(report))),
        Section("Time degraded", list(incidents.degraded(report))),
        Section("Routes and models", list(traffic.overview(report))),
        Section("Cost", list(money.cost(report))),
        Section("Spend and forecast", spending.budgets(report)),
        Section("Beside the period before", list(comparison(report))),
        Section("How complete the data is", list(completeness(report))),
        Section("Telemetry", list(traffic.telemetry(report))),
    )
    return [section for section in every if section.blocks]
