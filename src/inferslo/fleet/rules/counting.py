"""From the agents' counters to exact counts for the fleet, without `increase()`.

Each evaluation notes every counter's value, and records how far they rose since the last note. A counter is
known by its `counter_id`, not by where it was scraped: so a pod that moves counts nothing twice, a new one
counts from zero, and a missed scrape or evaluation is made up by the next. Windows add up those steps, which
are per group and not per replica.
"""

from collections.abc import Iterator

from inferslo.catalogue import objectives
from inferslo.catalogue.self_health import INFO
from inferslo.exporters import recorded
from inferslo.exporters.promql import relabel
from inferslo.fleet.rules.scope import Rule, Scope, lines, tagged, wrap
from inferslo.fleet.rules.terms import Terms
from inferslo.ledger.counters import LATE_SECONDS
from inferslo.units import HOUR, format_window

MEMORY_SECONDS = 6 * HOUR
"""How long a counter may go unscraped and still lose nothing."""

_COUNTER = "objective, counter_id"
_SERIES = f"{_COUNTER}, group, late, count"


def sum_range(seconds: int) -> str:
    """Prometheus 2 includes both ends of a range, which would add a step too many."""
    return f"{seconds - 1}s"


def last_scraped(series: str) -> str:
    """A pod that leaves marks its series stale, perhaps before any evaluation has seen its last scrape."""
    return f"last_over_time({series}[{format_window(LATE_SECONDS)}])"


def while_agents_are_away(scope: Scope, name: str, scraped: str) -> Rule:
    """Record a value that the agents export, and keep the last one while no agent is up."""
    kept = f"{scope.recorded(name)} unless on () {scope.scraped(INFO)}"
    return scope.record(name, lines(scraped, f"or ({kept})"))


def step_rules(scope: Scope) -> Iterator[Rule]:
    def noted(seconds: int, *matchers: str) -> str:
        notes = scope.recorded(recorded.COUNTING, *matchers, part="seen")
        return f"last_over_time({notes}[{format_window(seconds)}])"

    def followed(seconds: int) -> str:
        """The counters whose rise is known to have happened within this time."""
        seen = noted(seconds, 'count="since"')
        return wrap(f"group by ({_COUNTER})", seen, f"or {since} > time() - {seconds}")

    present = scope.scraped(objectives.COUNTING_SINCE, 'objective!=""')
    since = last_scraped(present)
    specs = {"judged": objectives.JUDGED, "bad": objectives.BAD}
    counters = {count: last_scraped(scope.scraped(spec)) for count, spec in specs.items()}
    periods = f"max by (objective, period) ({scope.scraped(objectives.PERIOD_END)})"
    period_end = f"topk by (objective) (1, {periods})"
    yield while_agents_are_away(scope, recorded.PERIOD_END, period_end)

    now = _highest(counters)
    rise = lines(
        f"{now} - on ({_SERIES}) {noted(MEMORY_SECONDS)}",
        f"or on ({_SERIES}) {now} and on (counter_id) {followed(MEMORY_SECONDS)}",
    )
    # What piled up unscraped is too old to page for, like what the agent itself read late.
    delayed = relabel(f"group by ({_COUNTER}) ({since})", "delayed", "true")
    timing = wrap("", followed(LATE_SECONDS), f"or on (counter_id) {delayed}")
    period = wrap(
        "",
        f"group by (objective, period) ({period_end})",
        f"or on (objective) group by (objective) ({since})",
    )
    steps = wrap(
        "sum by (objective, group, late, count, delayed, period)",
        wrap("clamp_min", rise + ", 0"),
        f"* on (counter_id) group_left (delayed) {timing}",
        f"* on (objective) group_left (period) {period}",
    )
    # One rule, so one view of the data: a scrape stored between two would be noted but never counted.
    seen = _highest({**counters, "since": present})
    yield scope.record(recorded.COUNTING, tagged("part", {"step": steps, "seen": seen}))


def window_rules(scope: Scope, window: str, span: str) -> Iterator[Rule]:
    for name, count in ((recorded.JUDGED, "judged"), (recorded.BAD, "bad")):
        steps = scope.recorded(recorded.COUNTING, part="step", count=count, late="false", delayed="")
        yield scope.record(name, f"sum by (objective, group) (sum_over_time({steps}[{span}]))", window=window)
    terms = Terms(scope)
    yield scope.record(
        recorded.BAD_RATIO, f"({terms.bad(window)} > 0) / {terms.total(window)}", window=window
    )


def _highest(counters: dict[str, str]) -> str:
    # Prometheus renames our `group` where the scrape configuration sets one too. The pattern always
    # matches, since otherwise VictoriaMetrics 1.79 leaves a stray label that spoils later joins.
    both = wrap("label_join", tagged("count", counters) + ',\n"both", "|", "exported_group", "group"')
    ours = f'label_replace({both}, "group", "$1$2", "both", "(?s)[|](.*)|(.+)[|].*")'
    return wrap(f"max by ({_SERIES})", ours)
