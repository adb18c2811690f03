"""`slo.recovery` in PromQL: when an `auto` alert is over, or the burn has dropped too far to start one."""

from collections.abc import Iterator

from inferslo.exporters import recorded
from inferslo.fleet.rules.scope import Rule, Scope, either, lines, wrap
from inferslo.fleet.rules.terms import BY_CASE, CASE, EACH_WINDOW, PER_CASE, PER_OBJECTIVE, Terms
from inferslo.slo.alerts import Severity
from inferslo.slo.burn import AUTO_WINDOWS, MIN_FRESH_BAD, RECOVERY_WINDOWS, SEVERITIES, WITHIN_ALLOWANCE
from inferslo.slo.recovery import MARGIN, MAX_SHARE, MIN_ARRIVING, MIN_STEADY
from inferslo.units import format_window


def recovery_rules(scope: Scope) -> Iterator[Rule]:
    terms = Terms(scope)
    for index, window in enumerate(AUTO_WINDOWS):
        label = format_window(window)
        yield scope.record(recorded.SECONDS, f"vector({window})", window=label)
        if longer := AUTO_WINDOWS[index + 1 : index + 3]:
            share = wrap(
                f"max {BY_CASE}",
                f"({terms.bad(*longer)} - {PER_CASE} {terms.bad(window)})",
                f"/ clamp_min({terms.total(*longer)} - {PER_CASE} {terms.total(window)} / 2, 1)",
            )
            yield scope.record(recorded.SHARE_BEFORE, share, window=label)
    for severity in SEVERITIES:
        for times in (2, 3):
            part, floor = (
                f"{_lowest_threshold(terms, severity)} / {times}",
                f"{WITHIN_ALLOWANCE} * {terms.allowance()}",
            )
            greater = lines(f"{part} > {floor}", f"or ({floor} and {part})")
            yield scope.record(recorded.CALM_SHARE, greater, severity=severity, times=str(times))
        yield scope.record(recorded.DROPPED, _dropped(terms, severity), severity=severity)
        yield scope.record(recorded.WANING, _waning(terms, severity), severity=severity)
        yield scope.record(recorded.HOLDS, _holds(terms, severity), severity=severity, policy="auto")


def _lowest_threshold(terms: Terms, severity: Severity) -> str:
    thresholds = terms.of(recorded.POLICY, setting="threshold", policy="auto", severity=severity)
    return f"min by (objective) ({thresholds})"


def _calm_share(terms: Terms, severity: Severity, times_lower: int = 2) -> str:
    return terms.of(recorded.CALM_SHARE, severity=severity, times=str(times_lower))


def _recovery_windows(severity: Severity) -> tuple[int, ...]:
    return AUTO_WINDOWS[: AUTO_WINDOWS.index(RECOVERY_WINDOWS[severity][1]) + 1]


def _dropped(terms: Terms, severity: Severity) -> str:
    windows, lowest = _recovery_windows(severity), _lowest_threshold(terms, severity)
    bad, total = terms.bad(*windows), terms.total(*windows)
    before = wrap(
        "clamp_max",
        f"{terms.of(recorded.SHARE_BEFORE, *windows)} > {PER_OBJECTIVE} {lowest}",
        f"or {EACH_WINDOW} 0 * {total} + {PER_OBJECTIVE} {lowest}, {MAX_SHARE}",
    )
    return lines(
        f"sqrt(-1 * {total} * {EACH_WINDOW} ln(1 - {before}))", f"> {EACH_WINDOW} sqrt({bad}) + {MARGIN}"
    )


def _waning(terms: Terms, severity: Severity) -> str:
    quiet = [f"{terms.bad(*_recovery_windows(severity))} < {MIN_FRESH_BAD}"]
    if severity == "ticket":
        short = (window for window in AUTO_WINDOWS if window < RECOVERY_WINDOWS[severity][0])
        quiet.append(f"{terms.ratio(*short)} <= {PER_OBJECTIVE} {_calm_share(terms, 'page')}")
    dropped = terms.of(recorded.DROPPED, severity=severity)
    return wrap(f"group {BY_CASE}", dropped, wrap(f"and {EACH_WINDOW}", either(quiet)))


def _holds(terms: Terms, severity: Severity) -> str:
    def shortest(windows: str) -> str:
        seconds = terms.of(recorded.SECONDS)
        return wrap(f"min {BY_CASE}", f"0 * ({windows})", f"+ on (window) group_left () {seconds}")

    patience, longer, longest = RECOVERY_WINDOWS[severity]
    bad, total, calm_share = terms.bad, terms.total, _calm_share(terms, severity)
    not_calm = f"{terms.nonzero_ratio(*_recovery_windows(severity))} > {PER_OBJECTIVE} {calm_share}"
    first_drop = shortest(terms.of(recorded.DROPPED, severity=severity))
    earlier_bad, earlier = (f"({count(longest)} - {CASE} {count(longer)})" for count in (bad, total))
    over = (
        # A drop, in a window that is calm along with every shorter one.
        lines(first_drop, f"unless {first_drop} >= {shortest(not_calm)}"),
        lines(
            f"{terms.ratio(longer)} <= {PER_OBJECTIVE} {_calm_share(terms, severity, 3)}",
            f"and {total(longer)} >= 2",
            f"unless {CASE} {not_calm}",
        ),
        lines(
            f"{earlier_bad} <= {earlier} * {PER_OBJECTIVE} {calm_share}",
            f"and {CASE} {bad(patience)} == 0",
            f"and {CASE} {total(patience)} >= {MIN_ARRIVING}",
        ),
        *(
            f"{total(around)} >= {MIN_STEADY} unless {CASE} {total(window)} > 0"
            for window, around in ((patience, longer), (longer, longest))
            if window != around
        ),
    )
    return wrap(
        f"group {BY_CASE}",
        f"{bad(longest)} > 0 and on (objective) {calm_share}",
        *(wrap(f"unless {CASE}", evidence) for evidence in over),
    )
