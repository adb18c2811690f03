"""Whether each objective was met: the headline, and a card for each."""

from inferslo.reports import wording
from inferslo.reports.content import uncounted
from inferslo.reports.content.blocks import Card, Cell, Note, Table, Tone
from inferslo.reports.content.times import Times
from inferslo.reports.model import ObjectiveResult, Report
from inferslo.units import format_count

TONES: dict[str, Tone] = {"met": "good", "missed": "bad", "no_data": "quiet", "unmeasurable": "warn"}


def headline(report: Report) -> Note:
    """Return the answer to "did we keep our promise?"."""
    total = len(report.objectives)
    missed = sum(objective.missed for objective in report.objectives)
    met = sum(objective.state == "met" and not objective.missed for objective in report.objectives)
    blind = sum(objective.state == "unmeasurable" for objective in report.objectives)
    if not (met or missed or blind):
        return Note("No request has been judged" if total else "No objective is set", "quiet")
    count, word = (missed, "missed") if missed else (met, "met") if met else (blind, "unmeasurable")
    every = {1: "Objective", 2: "Both objectives"}.get(total, f"All {total} objectives")
    subject = every if count == total else f"{count} of {total} objectives"
    others = {"unmeasurable": blind if met or missed else 0, "without data": total - met - missed - blind}
    rest = "".join(f"; {number} {words}" for words, number in others.items() if number)
    if outages := uncounted.uncounted_outages(report):
        rest += f"; {format_count(outages, 'outage')} in no budget"
    return Note(f"{subject} {word}{rest}", "warn" if (blind or outages) and not missed else TONES[word])


def verdicts(report: Report) -> list[Card]:
    return [_verdict(objective, report) for objective in report.objectives]


def _verdict(objective: ObjectiveResult, report: Report) -> Card:
    counts = f": {wording.counts(objective)}" if objective.total else ""
    promise = wording.promise(objective.target, objective.match, objective.promise, objective.window)
    notes = [Note(promise + counts, "quiet")]
    notes += [Note(caveat, "warn") for caveat in wording.caveats(objective, Times(report).zone)]
    spots = report.completeness.blind_spots if report.completeness else []
    if objective.kind == "goodput" and objective.total and any(one.hides == "failures" for one in spots):
        notes.append(
            Note("A source cannot see failures, so its requests were judged by speed alone.", "warn")
        )
    outages = uncounted.warnings(report) if _lists_outages(objective, report) else []
    notes += [Note(text, "bad") for text in outages]
    if missed := sum(group.state == "missed" for group in objective.groups):
        notes.append(Note(f"Missed for {missed:,} of {format_count(len(objective.groups), 'group')}.", "bad"))
    return Card(
        objective.name,
        wording.verdict(objective, objective.target),
        "warn"
        if objective.state == "met"
        and (missed or outages or objective.exhausted_in_seconds or _could_be_missed(objective))
        else TONES[objective.state],
        notes,
        left=objective.budget_remaining,
        table=_groups(objective) if objective.groups else None,
    )


def _lists_outages(objective: ObjectiveResult, report: Report) -> bool:
    """An outage is told once: under the first objective that counts failures, or else under the first."""
    return objective is min(report.objectives, key=lambda each: each.kind == "latency")


def _could_be_missed(objective: ObjectiveResult) -> bool:
    """Say whether the requests that it could not judge would be enough to miss the target."""
    at_worst = objective.good / (objective.total + objective.blind_requests)
    unsure = objective.blind_requests > 0 and at_worst < objective.target
    return unsure or any(group.state == "unmeasurable" for group in objective.groups)


def _groups(objective: ObjectiveResult) -> Table:
    rows = [
        [
            wording.group_name(group.group),
            Cell(wording.attained(group, objective.target), tone=TONES[group.state]),
            wording.budget_left(group.budget_remaining),
            wording.counts(group) if group.total or not group.blind_requests else None,
        ]
        for group in sorted(
            objective.groups, key=lambda group: (not group.total, group.budget_remaining or 0)
        )
    ]
    return Table("", ["Group"], ["Result", "Budget left", "Requests"], rows, "group")
