"""What a configuration's objectives mean, for `inferslo check`."""

from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from inferslo.reports import wording
from inferslo.slo import policy
from inferslo.slo.objective import Objective
from inferslo.units import format_share, format_window, printable


def render_policies(objectives: Iterable[Objective]) -> RenderableType:
    return Group(*(line for objective in objectives for line in _lines(objective)))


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
