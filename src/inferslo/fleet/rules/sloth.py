"""The same figures under Sloth's names and labels, for dashboards made for it. It has no groups."""

from collections.abc import Iterator

from inferslo import __version__
from inferslo.exporters import recorded as names
from inferslo.fleet.rules.scope import Rule, Scope, wrap
from inferslo.fleet.rules.terms import Terms
from inferslo.units import DAY, HOUR, MINUTE, format_window

WINDOWS = (5 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, DAY, 3 * DAY)

_BY = "by (slo_service, objective)"


def current_rules(scope: Scope) -> Iterator[Rule]:
    terms = Terms(scope)
    for window in map(format_window, WINDOWS):
        ratio = _ratio(terms.bad(window), terms.total(window))
        yield _record(scope, f"slo:sli_error:ratio_rate{window}", ratio, sloth_window=window)
    burn, target = terms.of(names.BURN_RATE, WINDOWS[0], group=""), terms.of(names.TARGET)
    yield _record(scope, "slo:current_burn_rate:ratio", f"max {_BY} ({burn})")
    yield _record(scope, "slo:objective:ratio", target)
    yield _record(
        scope, "slo:error_budget:ratio", f"max {_BY} ({terms.of(names.POLICY, setting='allowance')})"
    )
    percent = f'count_values {_BY} ("sloth_objective", round(100 * {target}, 0.000001))'
    origin = {"sloth_mode": "inferslo", "sloth_spec": "inferslo/v1", "sloth_version": __version__}
    yield _record(scope, "sloth_slo_info", percent, **origin)


def period_rules(scope: Scope, window: str, length: str, seconds: str) -> Iterator[Rule]:
    """`length` is a rolling window itself, or a calendar window's usual length."""
    theirs = scope.recorded(names.POLICY, setting="allowance", window=window)
    yield _record(scope, "slo:time_period:days", f"{seconds} / {DAY} * group {_BY} ({theirs})", window=window)
    if length not in map(format_window, WINDOWS):
        bad, total = (scope.recorded(names.BUDGET_COUNTS, window=window, count=c) for c in ("bad", "judged"))
        name = f"slo:sli_error:ratio_rate{length}"
        yield _record(scope, name, _ratio(bad, total), sloth_window=length, window=window)


def remaining_rules(scope: Scope) -> Iterator[Rule]:
    remaining = f"min {_BY} ({scope.recorded(names.REMAINING, group='')})"
    yield _record(scope, "slo:period_error_budget_remaining:ratio", remaining)
    yield _record(scope, "slo:period_burn_rate:ratio", f"1 - {remaining}")


def _ratio(bad: str, total: str) -> str:
    return f"sum {_BY} ({bad})\n/ (sum {_BY} ({total}) > 0)"


def _record(scope: Scope, name: str, expression: str, /, **labels: str) -> Rule:
    named = wrap("label_join", f'{expression},\n"sloth_slo", "", "objective"')
    identified = f'label_join({named}, "sloth_id", "-", "slo_service", "objective")'
    return scope.record(name, identified, sloth_service=scope.service, **labels)
