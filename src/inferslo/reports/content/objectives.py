"""The verdicts."""

from inferslo.reports import wording
from inferslo.reports.content.blocks import Card, Cell, Note, Table, Tone
from inferslo.reports.content.times import Times
from inferslo.reports.model import ObjectiveResult, Report
from inferslo.units import format_count

TONES: dict[str, Tone] = {"met": "good", "missed": "bad", "no_data": "quiet"}


def headline(report: Report) -> Note:
    """Return the answer to "did we keep our promise?"."""
    total = len(report.objectives)
    missed = sum(objective.missed for objective in report.objectives)
    met = sum(objective.state == "met" and not objective.missed for objective in report.objectives)
    if not met and not missed:
        return Note("No request has been judged" if total else "No objective is set", "quiet")
    count, word = (missed, "missed") if missed else (met, "met")
    every = {1: "Objective", 2: "Both objectives"}.get(total, f"All {total} objectives")
    subject = every if count == total else f"{count} of {total} objectives"
    unjudged = total - met - missed
    rest = f"; {unjudged} without data" if unjudged else ""
    return Note(f"{subject} {word}{rest}", TONES[word])


def verdicts(report: Report) -> list[Card]:
    return [_verdict(objective, Times(report)) for objective in report.objectives]


def _verdict(objective: ObjectiveResult, times: Times) -> Card:
    counts = f": {wording.counts(objective)}" if objective.total else ""
    promise = wording.promise(objective.target, objective.match, objective.promise, objective.window)
    notes = [Note(promise + counts, "quiet")]
    notes += [Note(caveat, "warn") for caveat in wording.caveats(objective, times.zone)]
    if missed := sum(group.state == "missed" for group in objective.groups):
        notes.append(Note(f"Missed for {missed:,} of {format_count(len(objective.groups), 'group')}.", "bad"))
    return Card(
        objective.name,
        wording.verdict(objective, objective.target),
        "warn"
        if objective.state == "met" and (missed or objective.exhausted_in_seconds)
        else TONES[objective.state],
        notes,
        left=objective.budget_remaining,
        table=_groups(objective) if objective.groups else None,
    )


def _groups(objective: ObjectiveResult) -> Table:
    rows = [
        [
            wording.group_name(group.group),
            Cell(wording.attained(group, objective.target), tone=TONES[group.state]),
            wording.budget_left(group.budget_remaining),
            wording.counts(group),
        ]
        for group in sorted(
            objective.groups, key=lambda group: (not group.total, group.budget_remaining or 0)
        )
    ]
    return Table("", ["Group"], ["Result", "Budget left", "Requests"], rows, "group")
