"""`slo.traffic.stopped` in PromQL, on the fleet's requests and Prometheus's own history of them.

These rules run once a minute, so a range holds one sample for each minute.
"""

import math
from collections.abc import Iterator

from inferslo.catalogue.objectives import FIRING, MAINTENANCE
from inferslo.catalogue.requests import REQUESTS
from inferslo.catalogue.self_health import INFO
from inferslo.catalogue.traffic import SEEN_HEALTHY
from inferslo.exporters import recorded
from inferslo.fleet.rules.counting import sum_range
from inferslo.fleet.rules.scope import Rule, Scope, lines, tagged, wrap
from inferslo.slo.hung.verdicts import HUNG
from inferslo.slo.traffic import history, stopped
from inferslo.slo.traffic.history import AFTER_MINUTES, MIN_RECENT_MINUTES, MIN_WAIT_MINUTES
from inferslo.slo.traffic.stopped import MAX_WAIT_MINUTES, OVERDUE_MINUTES
from inferslo.units import DAY_MINUTES, MINUTE

NEVER_MINUTES = 100
"""A wait in minutes that is too long to page, which stands for infinity."""


def over(function: str, series: str, minutes: int, offset: int = 0) -> str:
    earlier = f" offset {offset}m" if offset else ""
    return f"{function}_over_time({series}[{sum_range(minutes * MINUTE)}]{earlier})"


def of_service(scope: Scope, series: str) -> str:
    """Keep this service's agents, for a metric that has no label to say whose it is."""
    return f"({series} and on (job, instance) last_over_time({scope.scraped(INFO)}[5m]))"


def minute_rules(scope: Scope) -> Iterator[Rule]:
    """Record the requests of each minute outside maintenance, from the first request on."""
    counter, paused = scope.scraped(REQUESTS), scope.recorded(recorded.PAUSED)
    rise = f"clamp_min(last_over_time({counter}[5m]) - last_over_time({counter}[5m] offset 1m), 0)"
    yield scope.record(recorded.MINUTE_OUTCOMES, f"sum by (route, outcome) {of_service(scope, rise)} > 0")
    # Agents may be stopped for the maintenance, and cannot then say when it ends.
    away = f"max({paused}) and on () last_over_time({scope.scraped(INFO)}[6h])"
    yield scope.record(recorded.PAUSED, f"min({scope.scraped(MAINTENANCE)}) or ({away})")
    begun = f"vector(0) and on () last_over_time({scope.recorded(recorded.SILENT_SINCE)}[6h])"
    requests = f"sum({scope.recorded(recorded.MINUTE_OUTCOMES)}) or ({begun})"
    yield scope.record(recorded.MINUTE_REQUESTS, f"({requests}) unless on () {paused} == 1")
    minute, since = scope.recorded(recorded.MINUTE_REQUESTS), scope.recorded(recorded.SILENT_SINCE)
    kept = f"max({since}) and on () {minute} == 0"
    yield scope.record(recorded.SILENT_SINCE, f"({kept}) or (vector(time()) and on () ({requests}))")
    yield scope.record(recorded.SILENT_MINUTES, f"(time() - {since}) / 60")
    yield scope.record(recorded.MINUTE_IS, f"{minute} > bool 0", state="heard")
    yield scope.record(recorded.MINUTE_IS, f"{minute} >= bool {history.BUSY_REQUESTS}", state="busy")
    silent = scope.recorded(recorded.SILENT_MINUTES)
    yield scope.record(recorded.MINUTE_IS, f"{silent} >= bool {MIN_WAIT_MINUTES}", state="pause")


def history_rules(scope: Scope) -> Iterator[Rule]:
    """Record how long a silence at this time of day must last to be unusual, by the days before."""
    minute, stretch, workday, days = map(
        scope.recorded,
        (recorded.MINUTE_REQUESTS, recorded.STRETCH_WAIT, recorded.WORKDAY_REQUESTS, recorded.DAY_WAIT),
    )
    whole = f"{scope.recorded(recorded.SILENT_SINCE)} offset {OVERDUE_MINUTES - 1}m"
    yield scope.record(
        recorded.STRETCH_WAIT, f"{_wait(scope, OVERDUE_MINUTES, recent=False)} and on () {whole}"
    )
    busy = over("sum", scope.recorded(recorded.MINUTE_IS, state="busy"), DAY_MINUTES)
    yield scope.record(
        recorded.WORKDAY_REQUESTS,
        f"{over('sum', minute, DAY_MINUTES)} and on () {busy} >= {history.WORKDAY_MINUTES}",
    )

    def earlier(series: str, which: tuple[int, ...], ahead: int) -> str:
        return wrap("", tagged("day", {str(d): f"{series} offset {d * DAY_MINUTES - ahead}m" for d in which}))

    volumes = earlier(workday, history.EARLIER_DAYS, DAY_MINUTES // 2)
    working = f"{volumes} >= scalar(max{volumes}) * {history.WORKDAY_SHARE:.3f}"
    waits = earlier(stretch, history.EARLIER_DAYS, AFTER_MINUTES)
    yield scope.record(recorded.DAY_WAIT, f"sum by (day) {waits}\nand on (day) {working}")
    third = f"scalar(floor((count({days}) or vector(0)) / 3))"
    yield scope.record(recorded.USUAL_WAIT, f"min(topk({third} + 1, {days}))", of="workdays")
    weekdays = earlier(stretch, history.SAME_WEEKDAYS, AFTER_MINUTES)
    yield scope.record(recorded.USUAL_WAIT, f"min{weekdays}", of="weekday")


def alert_rules(scope: Scope, severity: str, least_wait_minutes: int | str) -> Iterator[Rule]:
    silent, usual, wait = map(
        scope.recorded, (recorded.SILENT_MINUTES, recorded.USUAL_WAIT, recorded.PAGE_WAIT)
    )
    was_open = scope.firing(stopped.KIND)
    agents = f"count({scope.scraped(INFO)})"
    # Several healthy replicas that all fall silent have lost whatever is in front of them.
    healthy = f"(sum{of_service(scope, scope.scraped(SEEN_HEALTHY))} == 1 and {agents} == 1)"
    yield scope.record(recorded.DRAINED, f"{healthy} and on () {silent} >= 1")
    drained = scope.recorded(recorded.DRAINED)
    yield scope.record(
        recorded.PAGE_WAIT,
        lines(
            f"({_page_wait(scope, was_open)} and on () {scope.recorded(recorded.MINUTE_REQUESTS)} > 0)",
            f"or (vector({NEVER_MINUTES}) and on () {drained})",
            f"or max({wait})",
        ),
    )
    # The alert is pending for the last of these minutes.
    sudden = lines(
        f"{silent} + 1 >= ({wait} <= {MAX_WAIT_MINUTES})", f"unless on () {usual} > {MAX_WAIT_MINUTES}"
    )
    overdue = lines(
        f"{silent} >= {OVERDUE_MINUTES}",
        f"and on () count({usual} offset {AFTER_MINUTES}m <= {MAX_WAIT_MINUTES}) == 2",
        f"unless on () {over('count', drained, OVERDUE_MINUTES)}",
    )
    starts = lines(
        wrap("", f"({sudden})", f"or ({overdue})"),
        f"and {silent} + 1 >= {least_wait_minutes}",
        f"unless on () ({healthy} or {scope.scraped(FIRING, kind=HUNG.kind)})",
    )
    # Rules that were loaded just now know less than the agents do.
    agreed = lines(
        f"count {scope.by()} ({scope.scraped(FIRING, kind=stopped.KIND)}) >= on () group_left () {agents}",
        f"unless on () {scope.recorded(recorded.SILENT_SINCE)} offset {history.NEW_SERVICE_MINUTES}m",
    )
    arrived = over("sum", scope.recorded(recorded.MINUTE_OUTCOMES), MIN_WAIT_MINUTES)
    holds = lines(
        f"group {scope.by()} ({was_open})",
        f"unless on () (sum({arrived}) >= {stopped.RESUMED_REQUESTS} or {drained})",
        f"and on () last_over_time({scope.scraped(INFO)}[1d])",
    )
    yield scope.alert(
        stopped.KIND,
        wrap(f"group {scope.by()}", wrap("", starts), wrap("or", agreed), wrap("or", holds)),
        "no agent is reading requests, at a time when the service should be busy: it is down, "
        "or its logs are not arriving. The silence is in no budget",
        wait="1m",
        severity=severity,
    )


def _page_wait(scope: Scope, was_open: str) -> str:
    """`StoppedRule._wait` in PromQL: how long a silence that began now must last to page."""
    heard, pause = (scope.recorded(recorded.MINUTE_IS, state=state) for state in ("heard", "pause"))
    relapse = f"on () {over('count', was_open, MIN_RECENT_MINUTES)}"
    enough = f"{over('sum', heard, history.RECENT_MINUTES)} >= {MIN_RECENT_MINUTES}"
    recent = f"({_wait(scope, history.RECENT_MINUTES)} and on () {enough}) or vector({NEVER_MINUTES})"
    again = f"vector({stopped.RELAPSE_WAIT_MINUTES}) and {relapse}"
    hours = 2 * history.WORKDAY_MINUTES
    continuous = lines(
        _wait(scope, history.NEW_SERVICE_MINUTES),
        f"and on () {over('avg', heard, hours)} > 0.5",
        f"and on () changes({pause}[{hours}m]) <= {2 * history.MAX_PAUSES}",
    )
    workdays = scope.recorded(recorded.USUAL_WAIT, of="workdays")
    waits = {
        "recent": wrap("min", tagged("by", {"traffic": recent, "relapse": again})),
        "new": f"(({continuous}) or vector({NEVER_MINUTES})) unless on () {workdays} unless {relapse}",
        "usual": f"max({scope.recorded(recorded.USUAL_WAIT)})",
    }
    return wrap("max", tagged("by", waits))


def _wait(scope: Scope, minutes: int, *, recent: bool = True) -> str:
    """Return how long a silence must last to be unusual after these minutes.

    `recent` ignores their longest gap.
    """
    state = scope.recorded(recorded.MINUTE_IS, state="heard")
    heard, known = (f"sum({over(function, state, minutes)})" for function in ("sum", "count"))
    gap = f"sum({over('max', scope.recorded(recorded.SILENT_MINUTES), minutes)})"
    empty = f"clamp_min({known} - {heard} - {gap}, 0)" if recent else f"({known} - {heard})"
    requests = f"sum({over('sum', scope.recorded(recorded.MINUTE_REQUESTS), minutes)})"
    empty_share = f"({empty} + {history.EMPTY_PRIOR}) / ({heard} + {empty} + 1)"
    waits = {
        "rate": f"{history.MISSED_REQUESTS} * ({heard} + {empty}) / clamp_min({requests}, 1)",
        "gaps": f"{math.log(history.CHANCE):.3f} / ln({empty_share})",
        **({} if recent else {"longest": f"2 * {gap}"}),
    }
    return f"clamp_max(clamp_min({wrap('max', tagged('by', waits))}, {MIN_WAIT_MINUTES}), {NEVER_MINUTES})"
