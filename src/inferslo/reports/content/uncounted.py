"""Warns of outages that no budget counts, beside the objectives that look healthy despite them."""

from inferslo.reports.model import Report
from inferslo.slo.traffic import refused, stopped
from inferslo.units import format_count

_WORDS = {
    stopped.KIND: "Traffic stopped {}. The silence is in no budget.",
    refused.KIND: "Traffic that used to succeed was refused {}. The refusals are in no budget.",
}


def uncounted_outages(report: Report) -> int:
    return sum(incident.kind in _WORDS for incident in report.incidents or ())


def warnings(report: Report) -> list[str]:
    found = []
    for kind, words in _WORDS.items():
        if incidents := [incident for incident in report.incidents or () if incident.kind == kind]:
            times = "once" if len(incidents) == 1 else format_count(len(incidents), "time")
            ongoing = ", and that has not ended" if incidents[-1].ended_at is None else ""
            found.append(words.format(times + ongoing))
    return found
