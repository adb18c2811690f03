"""The fleet's budgets and burn rates: bad requests over all requests, never a mean of ratios."""

from collections.abc import Iterator

from inferslo.exporters import recorded
from inferslo.fleet.rules import sloth
from inferslo.fleet.rules.counting import sum_range
from inferslo.fleet.rules.scope import Rule, Scope, lines, wrap
from inferslo.fleet.rules.terms import PER_OBJECTIVE, Terms
from inferslo.slo.windows import Window
from inferslo.units import DAY, format_window

_LONGER_THAN_USUAL = 3 * DAY
"""The most by which a calendar period outlasts its usual length."""


def burn_rate_rules(scope: Scope) -> Iterator[Rule]:
    terms = Terms(scope)
    yield scope.record(recorded.TARGET, f"1 - {terms.allowance()}")
    bad, total = (wrap("", _with_whole(counts)) for counts in (terms.bad(), terms.total()))
    yield scope.record(recorded.BURN_RATE, f"{bad} / ({total} > 0) / {PER_OBJECTIVE} {terms.allowance()}")


def window_budget_rules(scope: Scope, window: Window) -> Iterator[Rule]:
    if window.calendar is None:
        yield from rolling_rules(scope, str(window), sum_range(window.seconds), str(window.seconds))
        return
    steps = _steps(scope, sum_range(window.seconds + _LONGER_THAN_USUAL))
    current = lines(steps, f"and on (objective, period) {scope.recorded(recorded.PERIOD_END)} > time()")
    yield _counts(scope, str(window), current)
    yield from sloth.period_rules(scope, str(window), format_window(window.seconds), str(window.seconds))


def rolling_rules(scope: Scope, window: str, span: str, seconds: str) -> Iterator[Rule]:
    yield _counts(scope, window, _steps(scope, span))
    yield from sloth.period_rules(scope, window, window, seconds)


def remaining_rules(scope: Scope) -> Iterator[Rule]:
    judged, bad = (_with_whole(scope.recorded(recorded.BUDGET_COUNTS, count=c)) for c in ("judged", "bad"))
    yield scope.record(recorded.BUDGET_JUDGED, judged)
    yield scope.record(recorded.BUDGET_BAD, bad)
    spent = f"{wrap('', bad)} / ({wrap('', judged)} > 0) / {PER_OBJECTIVE} {Terms(scope).allowance()}"
    yield scope.record(recorded.REMAINING, f"1 - {spent}")


def _steps(scope: Scope, span: str) -> str:
    return f"sum_over_time({scope.recorded(recorded.COUNTING, part='step')}[{span}])"


def _counts(scope: Scope, window: str, steps: str) -> Rule:
    theirs = scope.recorded(recorded.POLICY, setting="allowance", window=window)
    counts = wrap("sum by (objective, group, count)", steps, f"and on (objective) {theirs}")
    return scope.record(recorded.BUDGET_COUNTS, counts, window=window)


def _with_whole(counts: str) -> str:
    return lines(f"sum by (objective, group, window) ({counts})", f"or sum by (objective, window) ({counts})")
