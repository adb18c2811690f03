"""What a configuration's objectives and spend budgets mean, for `inferslo check`."""

from collections.abc import Iterable, Iterator
from itertools import chain

from rich.console import Group, RenderableType
from rich.text import Text

from inferslo.cost.spend import runaway
from inferslo.cost.spend.budget import SpendBudget, spell
from inferslo.reports import wording
from inferslo.slo import policy
from inferslo.slo.objective import Objective
from inferslo.units import HOUR, format_share, format_window, printable


def render_policies(objectives: Iterable[Objective], budgets: Iterable[SpendBudget] = ()) -> RenderableType:
    return Group(*chain(*map(_lines, objectives), *map(_spend_lines, budgets)))


def _lines(objective: Objective) -> Iterator[Text]:
    promise = wording.promise(
        objective.target, dict(objective.match), objective.promise, str(objective.window)
    )
    groups = f", for each {' and '.join(objective.group_by)}" if objective.group_by else ""
    yield Text.assemble((objective.name, "bold"), ": ", printable(promise), groups)
    tiers = policy.tiers(objective)
    for tier in tiers:
        share = policy.threshold(objective, tier)
        long, short = format_window(tier.long_seconds), format_window(tier.short_seconds)
        least = f", with at least {tier.min_bad} bad" if tier.min_bad > 1 else ""
        when = (
            f"over {format_share(share)} bad for {long} and {short}{least}"
            if share < 1
            else f"never, over {long}"
        )
        yield Text(f"  {tier.severity:<7} {when} (burn rate {tier.burn:.3g})")
    yield Text("" if tiers else "  no alerts\n")


def _spend_lines(budget: SpendBudget) -> Iterator[Text]:
    parts = [
        f"at most {spell(budget.limit, budget.unit)} a {budget.period_name}",
        budget.match and f"on {wording.requests_with(dict(budget.match))}",
        budget.group_by and f"for each {' and '.join(budget.group_by)}",
        budget.hardware and f"with the hours of {', '.join(machine.name for _, machine in budget.hardware)}",
    ]
    yield Text.assemble(
        (budget.name, "bold"), ": ", printable(", ".join(str(part) for part in parts if part))
    )
    pace = spell(budget.burn_rate * budget.even_pace() * HOUR, budget.unit)
    minutes = runaway.PARTS * runaway.STEPS[0]
    alerts = [
        (
            budget.burn_severity,
            f"over {pace} an hour, and {runaway.OVER_USUAL} times the usual, for {minutes}m, "
            "if that threatens the limit",
        ),
        (budget.forecast_severity, "forecast to pass the limit"),
        *(
            (t.severity, f"at {t.trigger}: {spell(t.share * budget.limit, budget.unit)}")
            for t in budget.thresholds
        ),
        (budget.uncounted_severity, "most requests cannot be counted"),
    ]
    yield from (Text(f"  {severity:<7} {when}") for severity, when in alerts if severity)
    yield Text()
