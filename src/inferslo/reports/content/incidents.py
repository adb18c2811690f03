"""What went wrong in a period, and for how long the service ran degraded."""

from collections.abc import Iterator

from inferslo.reports import wording
from inferslo.reports.content.blocks import Block, Cell, Figure, Figures, Note, Table
from inferslo.reports.content.times import Times
from inferslo.reports.model import Incident, Report
from inferslo.units import format_count, format_duration, format_share


def incidents(report: Report, *, explained: bool = True) -> Iterator[Block]:
    if report.incidents is None:
        return
    if not report.incidents:
        yield Note("No incident was found.", "quiet")
        return
    times = Times(report)
    latest_first = sorted(report.incidents, key=lambda incident: incident.started_at, reverse=True)
    rows = [
        [
            Cell(
                f"{incident.severity.capitalize()}: {_subject(incident)}",
                _description(incident) if explained else "",
                "bad" if incident.severity == "page" else "warn",
            ),
            incident.cause and wording.CAUSE_NAMES.get(incident.cause, incident.cause),
            times.brief(incident.started_at),
            times.lasted(incident.started_at, incident.ended_at),
            None if incident.budget_spent is None else format_share(incident.budget_spent, 0),
        ]
        for incident in sorted(latest_first, key=lambda incident: incident.severity != "page")
    ]
    yield Table("", ["Incident", "Cause"], ["Started", "Lasted", "Budget spent"], rows, "incident")


def degraded(report: Report) -> Iterator[Block]:
    if figures := list(degraded_figures(report)):
        yield Figures(figures)
    elif report.degraded:
        advised = "" if report.degraded.advised_seconds is None else ", and no degraded mode was advised"
        yield Note(f"No request was logged as served degraded{advised}.", "quiet")
    if report.degraded and report.degraded.modes:
        times = Times(report)
        rows = [
            [
                mode.title,
                wording.CAUSE_NAMES.get(mode.cause, mode.cause),
                times.brief(mode.started_at),
                times.lasted(mode.started_at, mode.ended_at),
            ]
            for mode in reversed(report.degraded.modes)
        ]
        yield Table("", ["Advised mode", "Cause"], ["Started", "Lasted"], rows, "mode")


def degraded_figures(report: Report) -> Iterator[Figure]:
    periods = report.degraded
    if requests := report.degraded_requests:
        share = format_share(requests / report.requests, 1)
        served = f"{format_count(requests, 'request')} ({share}) served degraded"
        if periods and periods.served_seconds:
            yield Figure("Degraded", format_duration(periods.served_seconds), served)
        else:
            yield Figure("Degraded", served)
    if periods and periods.advised_seconds:
        yield Figure(
            "Advised", format_duration(periods.advised_seconds), "while a degraded mode was recommended"
        )


def _subject(incident: Incident) -> str:
    group = f"({wording.group_name(incident.group)})" if incident.group else ""
    kind = "" if incident.kind == "burn" else incident.kind.replace("_", " ")
    return " ".join(filter(None, (incident.objective, group, kind)))


def _description(incident: Incident) -> str:
    more = incident.diagnosis or ("" if incident.alerted_at else "The agent read them too late to alert.")
    return f"{incident.summary}. {more}" if more else incident.summary
