"""How the fleet's objectives stand, from the agents' counters."""

from typing import Any

from inferslo.catalogue.objectives import BAD, JUDGED, UNMEASURED
from inferslo.errors import UsageError
from inferslo.exporters.promql import quote
from inferslo.fleet.report.blind_spots import unseen_by_group
from inferslo.fleet.report.growth import Fleet, Key
from inferslo.ledger.counters import definition_mark
from inferslo.reports import model
from inferslo.reports.figures import definition_fields, result_fields
from inferslo.reports.history.completeness import share_covered
from inferslo.slo.budget import Budget
from inferslo.slo.counts import Tally
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Span, minute_of
from inferslo.units import HOUR, MINUTE, rfc3339


def objective_of(
    fleet: Fleet, objective: Objective, chosen_start: float | None, held: Span
) -> model.ObjectiveResult:
    """Judge from `chosen_start` on, or else over the objective's window.

    `held` is what Prometheus retains.
    """
    at, mark = fleet.at, definition_mark(objective)
    births = [born for counter_id, born in fleet.born.items() if counter_id.endswith(f"-{mark}")]
    if fleet.born and not births:
        raise UsageError(
            f"no agent counts {objective.name} as it is defined here; "
            "give --config the agents' own file, or leave it out to use their objectives"
        )
    start, since = chosen_start or objective.window.span(at).start * MINUTE, min(births, default=0)
    pace_start = max(at - HOUR, start, since)
    counted = _tallies(fleet, objective, start)
    recent = {} if chosen_start else _tallies(fleet, objective, pace_start, 'late="false"')
    unseen = unseen_by_group(fleet, objective)
    every = sorted({*counted, *unseen})

    def result(groups: list[Key]) -> dict[str, Any]:
        tally, lately = (sum((part.get(g, Tally()) for g in groups), Tally()) for part in (counted, recent))
        blind = [one for group in groups for one in unseen.get(group, ())]
        budget = Budget(objective, tally, Tally(), lately, max(at - pace_start, MINUTE), since < start, blind)
        return result_fields(budget, None if chosen_start else at)

    unmeasured = fleet.growth(UNMEASURED, ("measure",), start, f"objective={quote(objective.name)}")
    added = since > max(start, min(fleet.born.values(), default=0) + MINUTE)
    return model.ObjectiveResult(
        **result(every),
        **definition_fields(objective),
        window=None if chosen_start else str(objective.window),
        window_start=rfc3339(start),
        window_covered=share_covered(
            Span(minute_of(start), -minute_of(-at)), held, since=since if added else None
        ),
        first_request_at=None,
        counted_since=rfc3339(int(since)) if added else None,
        unmeasured={key[0]: count for key, count in unmeasured.items() if count},
        groups=[
            model.GroupResult(**result([group]), group=dict(zip(objective.group_by, group, strict=True)))
            for group in every
            if objective.group_by
        ],
    )


def earlier_objective(fleet: Fleet, objective: Objective, span: Span) -> model.EarlierObjective:
    tally = sum(_tallies(fleet.over(span), objective, span.start * MINUTE).values(), Tally())
    budget = Budget(objective, tally, Tally(), Tally(), MINUTE, False)
    return model.EarlierObjective(**result_fields(budget, None), name=objective.name)


def _tallies(fleet: Fleet, objective: Objective, start: float, *matchers: str) -> dict[Key, Tally]:
    own = (f"objective={quote(objective.name)}", f'counter_id=~".*-{definition_mark(objective)}"', *matchers)
    bad, total = (fleet.objective_growth(spec, objective.group_by, start, *own) for spec in (BAD, JUDGED))
    return {group: Tally(bad[group], count) for group, count in sorted(total.items()) if count}
