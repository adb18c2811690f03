"""`slo.traffic.refused` in PromQL, for the whole fleet. Routes, models and tenants are left to the agents."""

from collections.abc import Iterator

from inferslo.catalogue.objectives import FIRING
from inferslo.catalogue.requests import REQUESTS
from inferslo.catalogue.traffic import ONE_TENANT_REFUSED
from inferslo.exporters import recorded
from inferslo.fleet.rules.scope import Rule, Scope, either, lines, wrap
from inferslo.fleet.rules.stopped import of_service, over
from inferslo.records import Outcome
from inferslo.slo.traffic import displacement, refused
from inferslo.slo.traffic.displacement import DEVIATIONS, MARGIN, MIN_REFUSED, MIN_SHARE, STRETCHES
from inferslo.slo.traffic.refused_live import ONE_TENANT_MINUTES

_WINDOWS = tuple(w for w in displacement.WINDOWS if w * (STRETCHES + 1) <= displacement.DETAIL_MINUTES)
_HOLD_WINDOWS = (2, 5)
_CLOSING_WAIT_MINUTES = 60
"""Only a time of day at which the service usually falls silent has so long a wait."""


def alert_rules(scope: Scope, severity: str) -> Iterator[Rule]:
    yield from _minute_rules(scope)
    served, refusals = (
        scope.recorded(recorded.MINUTE_REPLIES, outcome=word) for word in ("served", "refused")
    )

    def share(minutes: int, offset: int = 0) -> str:
        good, bad = (f"sum({over('sum', each, minutes, offset)})" for each in (served, refusals))
        return f"{bad} / ({good} + {bad} > 0)"

    was_open, calm = scope.firing(refused.KIND), scope.recorded(recorded.CALM_REFUSED_SHARE)
    usual = f"{refused.CALM_SHARE} + {1 - refused.CALM_SHARE} * ({share(60, _WINDOWS[2])} or vector(0))"
    yield scope.record(recorded.CALM_REFUSED_SHARE, f"(max({calm}) and on () {was_open}) or ({usual})")
    blamed = f"sum{of_service(scope, scope.scraped(ONE_TENANT_REFUSED))}"
    starts = lines(
        wrap("", either(wrap("", _displaced(scope, window)) for window in _WINDOWS)),
        f"unless on () 2 * {blamed} > sum({over('sum', refusals, ONE_TENANT_MINUTES)})",
        f"unless on () {scope.recorded(recorded.USUAL_WAIT, of='workdays')} > {_CLOSING_WAIT_MINUTES}",
    )
    still = wrap("", either(f"{share(window)} > max({calm})" for window in _HOLD_WINDOWS))
    agents = f"last_over_time({scope.scraped(FIRING, kind=refused.KIND)}[90s])"
    yield scope.alert(
        refused.KIND,
        wrap(
            f"group {scope.by()}",
            f"{calm} and on () ({starts})",
            f"or ({was_open} and on () {still})",
            f"or {agents}",
        ),
        "traffic that used to succeed is being refused with a 4xx, across the fleet or on one of its agents, "
        "whose status page has the figures. Refusals are in no budget",
        severity=severity,
    )


def _minute_rules(scope: Scope) -> Iterator[Rule]:
    # The pods of a bad deploy have never served anything, so the routes of those before them are remembered.
    routes = scope.recorded(recorded.SERVED_ROUTES)
    successes = scope.scraped(REQUESTS, outcome=Outcome.OK.word)
    working = of_service(scope, f"{successes} > 0")
    remembered = f"last_over_time({routes}[1h]) and on (route) {of_service(scope, successes)}"
    yield scope.record(recorded.SERVED_ROUTES, f"group by (route) ({working} or ({remembered}))")
    zero = f"0 * sum({scope.recorded(recorded.MINUTE_REQUESTS)})"
    for word, outcome in (("served", Outcome.OK), ("refused", Outcome.INVALID)):
        counts = f"{scope.recorded(recorded.MINUTE_OUTCOMES, outcome=outcome.word)} and on (route) {routes}"
        yield scope.record(recorded.MINUTE_REPLIES, f"(sum({counts}) and {zero}) or {zero}", outcome=word)
    served = scope.recorded(recorded.MINUTE_REPLIES, outcome="served")
    yield scope.record(recorded.SERVED_STEP, f"(sqrt(sum({served})) - sqrt(sum({served} offset 1m))) ^ 2")
    for window in _WINDOWS:
        yield scope.record(recorded.WINDOW_SERVED, f"sum({over('sum', served, window)})", window=f"{window}m")


def _displaced(scope: Scope, window: int) -> str:
    """`displacement.change` in PromQL, for the case in which the callers are unknown."""
    served, refusals = (
        scope.recorded(recorded.MINUTE_REPLIES, outcome=word) for word in ("served", "refused")
    )
    good, bad = (f"sum({over('sum', each, window)})" for each in (served, refusals))
    usual, usual_bad = (
        f"(sum({over('sum', each, STRETCHES * window, window)}) / {STRETCHES})" for each in (served, refusals)
    )
    missing, excess = f"({usual} - {good})", f"({bad} - {usual_bad})"
    stretches = scope.recorded(recorded.WINDOW_SERVED, window=f"{window}m")
    lowest, deviation = (
        f"sum({over(function, stretches, (STRETCHES - 1) * window + 1, window)})"
        for function in ("min", "stddev")
    )
    clumping = f"clamp_min(sqrt(2 * sum({over('avg', scope.recorded(recorded.SERVED_STEP), 60, window)})), 1)"
    tests = [
        f"{bad} >= {MIN_REFUSED}",
        f"sum({refusals}) > 0",
        f"sqrt({bad}) - sqrt({usual_bad}) >= {MARGIN}",
        f"sqrt({usual}) - sqrt({good}) >= {MARGIN} * {clumping}",
        f"{excess} >= {MIN_SHARE} * {usual}",
        f"3 * {excess} >= {missing}",
        f"(2 * {missing} >= {excess} or 2 * {missing} >= {usual})",
        f"{good} <= {1 - MIN_SHARE} * {lowest}",
        f"{missing} >= {DEVIATIONS} * {deviation}",
    ]
    if window >= _WINDOWS[2]:
        tests.append(f"abs(sum({over('sum', refusals, window // 2)}) / {bad} - 0.5) <= 0.4")
    return "\nand ".join(tests)
