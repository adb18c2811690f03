"""`slo.spend` in PromQL. The agents' gauges give the limits and the calendar, so any budget is covered."""

from collections.abc import Iterator

from inferslo.catalogue import Spec
from inferslo.catalogue import spend as gauges
from inferslo.catalogue.self_health import INFO
from inferslo.cost.spend import runaway
from inferslo.cost.spend.budget import BURN, FORECAST, KIND, MAX_THRESHOLDS
from inferslo.cost.spend.signals import FORECAST_FROM, FORECAST_HOLDS_AT, ROUNDING
from inferslo.cost.spend.usage import QUARTER, WEEK_DAYS
from inferslo.cost.spend.watch import NOTICE_SECONDS
from inferslo.exporters import recorded as names
from inferslo.fleet.rules.burn import with_group_labels
from inferslo.fleet.rules.counting import MEMORY_SECONDS, last_scraped
from inferslo.fleet.rules.scope import Rule, Scope, either, lines, tagged, wrap
from inferslo.records import LABELS, OTHER
from inferslo.slo.alerts import AlertKey
from inferslo.units import DAY, DAY_MINUTES, MINUTE, format_window

_CASE = "budget, unit, group"
_ON, _BY = f"on ({_CASE})", f"by ({_CASE})"
_PER_BUDGET = "on (budget, unit) group_left ()"
_POOLED = f'group=~"([a-z_]+={OTHER},?)+"'
"""The groups beyond the limit on combinations, each of which has the budget to itself."""
_SUBJECT = "{{ $labels.budget }}{{ with $labels.group }} ({{ . }}){{ end }}"


def total_rules(scope: Scope) -> Iterator[Rule]:
    """Each state folder's last total for the period is kept, so a pod that has gone still counts."""
    memory = format_window(MEMORY_SECONDS)
    said = {
        "end": wrap("max by (budget, unit, period)", scope.scraped(gauges.PERIOD_END)),
        "limit": wrap("max by (budget, unit)", scope.scraped(gauges.LIMIT)),
        "level": wrap("max by (budget, unit, trigger, severity)", scope.scraped(gauges.ALERT_LEVEL)),
    }
    away = f"{scope.recorded(names.SPEND_POLICY)} unless on () {scope.scraped(INFO)}"
    yield scope.record(names.SPEND_POLICY, lines(tagged("setting", said), f"or ({away})"))

    current = f"and on (budget, unit, period) {scope.recorded(names.SPEND_POLICY, setting='end')} > time()"
    kept = f"last_over_time({scope.recorded(names.SPEND_BY_STATE)}[{memory}])"
    states = f"{_CASE}, period, state_id"
    used = _with_our_group(last_scraped(scope.scraped(gauges.USED)))
    both = lines(wrap(f"max by ({states})", used), f"or max by ({states}) ({kept})")
    yield scope.record(names.SPEND_BY_STATE, lines(wrap("", both), current))
    by_state = scope.recorded(names.SPEND_BY_STATE)
    yield scope.record(names.SPEND_USED, wrap(f"sum by ({_CASE}, period)", by_state, current))
    yield scope.record(names.SPEND_FORECAST, _with_rest(scope, "likely"))

    recent = {"amount": _ours(scope, gauges.RECENT), "requests": _ours(scope, gauges.RECENT_REQUESTS)}
    yield scope.record(names.SPEND_RECENT, wrap(f"sum by ({_CASE}, window, count)", tagged("count", recent)))


def alert_rules(scope: Scope) -> Iterator[Rule]:
    yield scope.record(names.SPEND_CROSSED, _crossed(scope))
    yield scope.record(names.SPEND_BAR, _runaway_threshold(scope))
    yield scope.record(names.SPEND_ROOM, _headroom(scope))
    yield scope.record(names.SPEND_COST, _excess_cost(scope))
    crossed, limit = scope.recorded(names.SPEND_CROSSED), _limit(scope)
    lapsed = f"last_over_time({crossed}[1d] offset {format_window(NOTICE_SECONDS)}) < {_PER_BUDGET} {limit}"
    highest = lines(f"topk {_BY} (1, {crossed})", f"unless on ({_CASE}, period, trigger) ({lapsed})")
    share = f"100 * {_used(scope)} / {_PER_BUDGET} {limit}"
    yield _alert(
        scope,
        f"({share}) + {_ON} group_right () 0 * {wrap('', highest)}",
        'has spent {{ $value | printf "%.0f" }}% of its limit for the period, across the fleet',
    )
    yield _alert(
        scope,
        _burn(scope),
        'is spending {{ $value | printf "%.4g" }} {{ $labels.unit }} an hour across the fleet, '
        "far over its budget and its usual pace",
        trigger=BURN,
    )
    yield _alert(
        scope,
        _forecast(scope),
        'is forecast to spend {{ $value | printf "%.0f" }}% of its limit for the period, across the fleet',
        trigger=FORECAST,
    )


def _alert(scope: Scope, expression: str, said: str, **labels: str) -> Rule:
    """An alert has the same labels in every period, and names its budget as the agent's does."""
    pooled = f"unless {_ON} {scope.recorded(names.SPEND_USED, _POOLED)}"
    by = scope.by("budget", "unit", "group", "trigger", "severity")
    shaped = wrap(f"max {by}", wrap("", expression), pooled)
    labelled = with_group_labels(shaped, LABELS)
    return scope.alert(KIND, labelled, f"{_SUBJECT} {said}", objective="{{ $labels.budget }}", **labels)


def _crossed(scope: Scope) -> str:
    """Return the level of each threshold that a group has reached. PromQL joins many to many only by rank."""
    levels = scope.recorded(names.SPEND_POLICY, 'trigger=~".+%"', setting="level")
    used, reached = scope.recorded(names.SPEND_USED), []
    for rank in range(1, MAX_THRESHOLDS + 1):
        lower = f" unless bottomk by (budget, unit) ({rank - 1}, {levels})" if rank > 1 else ""
        level = f"(bottomk by (budget, unit) ({rank}, {levels}){lower})"
        passed = f"({used} >= {_PER_BUDGET} {1 - ROUNDING} * {level})"
        reached.append(f"0 * {passed} + on (budget, unit) group_left (trigger, severity) {level}")
    return either(reached)


def _runaway_threshold(scope: Scope) -> str:
    """Return the amount a minute from which spending is a runaway, by the fleet's own history."""
    recent = scope.recorded(names.SPEND_RECENT, count="amount", window=f"{QUARTER}m")
    level = f"{MINUTE} * {_level(scope, BURN)}"
    floor = f"(0 * sum {_BY} ({recent}) + on (budget, unit) group_left (trigger, severity) {level})"

    def peak(day: int) -> str:
        span, offset = (
            2 * runaway.AROUND_MINUTES + QUARTER,
            day * DAY_MINUTES - runaway.AROUND_MINUTES - QUARTER,
        )
        return f"max {_BY} (max_over_time({recent}[{span}m] offset {offset}m))"

    peaks = tagged("day", {str(day): peak(day) for day in range(1, WEEK_DAYS + 1)})
    usual = {
        "second": wrap(f"min {_BY}", wrap(f"topk {_BY}", "2,", peaks)),
        "weekly": peak(WEEK_DAYS),
        "highest": f"{wrap(f'max {_BY}', peaks)} unless {_older_than(scope, WEEK_DAYS * DAY)}",
    }
    bars = {
        "floor": floor,
        "young": f"{runaway.YOUNG_FACTOR} * {floor} unless {_older_than(scope, runaway.YOUNG_DAYS * DAY)}",
        "usual": f"{runaway.OVER_USUAL} / {QUARTER} * {wrap(f'max {_BY}', tagged('of', usual))}",
    }
    return wrap(f"max {_BY}", tagged("bar", bars))


def _older_than(scope: Scope, seconds: int) -> str:
    return f"on (budget, unit) last_over_time({_limit(scope)}[1h] offset {format_window(seconds)})"


def _headroom(scope: Scope) -> str:
    """Return what the forecast leaves of the limit."""

    def rest(estimate: str) -> str:
        return wrap(f"sum {_BY}", _ours(scope, gauges.EXPECTED, estimate=estimate))

    likely = f"({rest('likely')} and {_older_than(scope, runaway.YOUNG_DAYS * DAY)})"
    expected = f"{runaway.FORECAST_MARGIN} * {wrap('', likely, 'or ' + rest('least'))}"
    return lines(_unspent(scope), f"- {expected}")


def _unspent(scope: Scope) -> str:
    return f"(-max {_BY} ({_used(scope)}) + {_PER_BUDGET} {_limit(scope)})"


def _excess_cost(scope: Scope) -> str:
    """Return what the last quarter hours spent above a usual peak, back to the first that did not."""
    recent = scope.recorded(names.SPEND_RECENT, count="amount", window=f"{QUARTER}m")
    usual = f"{QUARTER} / {runaway.OVER_USUAL} * {scope.recorded(names.SPEND_BAR)}"
    cost = ""
    for n in reversed(range(runaway.COST_QUARTERS)):
        over = f"({recent}{f' offset {n * QUARTER}m' if n else ''} - {_ON} {usual} > 0)"
        cost = lines(f"({over} + {_ON} ({cost})", f"or {_ON} {over})") if cost else over
    return cost


def _burn(scope: Scope) -> str:
    def parts(count: str, step: int) -> list[str]:
        series = scope.recorded(names.SPEND_RECENT, count=count, window=f"{step}m")
        return [series + (f" offset {n * step}m" if n else "") for n in range(runaway.PARTS)]

    def threatens(step: int, minutes: str) -> str:
        pace = f"({' + '.join(parts('amount', step))}) / {step * runaway.PARTS}"
        return f"({pace} * {_PER_BUDGET} {minutes} > {_ON} {scope.recorded(names.SPEND_ROOM)})"

    def starts(step: int, horizon_minutes: int) -> str:
        over_threshold = [f"{part} / {step} >= {_ON} {bar}" for part in parts("amount", step)]
        many = f"{' + '.join(parts('requests', step))} >= {runaway.MIN_REQUESTS}"
        soon = threatens(step, f"clamp_max({left}, {horizon_minutes})")
        threats = [wrap("", soon, wrap(f"and {_ON}", costly))]
        if step == slow:
            earlier = (f"{parts('amount', step)[0]} offset {ago}m" for ago in runaway.LASTING_SINCE)
            lasting = [threatens(step, left), *(f"{part} / {step} >= {_ON} {bar}" for part in earlier)]
            threats.append(wrap("", f"\nand {_ON} ".join(lasting)))
        return wrap("", f"\nand {_ON} ".join([*over_threshold, many, wrap("", either(threats, _ON))]))

    bar, (quick, slow) = scope.recorded(names.SPEND_BAR), runaway.STEPS
    end = f"max by (budget, unit) ({scope.recorded(names.SPEND_POLICY, setting='end')})"
    left = f"(({end} - time()) / {MINUTE})"
    enough = (f"{_PER_BUDGET} {runaway.MIN_COST_SHARE} * {_limit(scope)}", f"{_ON} {_unspent(scope)}")
    costly = either((f"{scope.recorded(names.SPEND_COST)} >= {each}" for each in enough), _ON)
    lately = (
        f"({' + '.join(parts('amount', quick))}) / {quick * runaway.PARTS}",
        f"{parts('amount', slow)[0]} / {slow}",
    )
    holding = either((f"{pace} >= {_ON} {runaway.HOLDS_AT} * {bar}" for pace in lately), _ON)
    holds = wrap("", wrap("", holding), f"and {_ON} {_open(scope, BURN)}")
    pace = wrap("", either([*map(starts, runaway.STEPS, runaway.HORIZONS), holds], _ON))
    return f"60 * {pace} + {_labelled(scope, BURN)}"


def _forecast(scope: Scope) -> str:
    used, limit = _used(scope), _limit(scope)
    likely = f"({scope.recorded(names.SPEND_FORECAST)} or {_ON} {_with_rest(scope, 'least')})"
    starts = wrap(
        "",
        f"{_with_rest(scope, 'least')} > {_PER_BUDGET} {limit}",
        f"and {_ON} {used} >= {_PER_BUDGET} {FORECAST_FROM} * {limit}",
        f"unless {_ON} {_open(scope, BURN)}",
    )
    holds = f"({likely} > {_PER_BUDGET} {FORECAST_HOLDS_AT} * {limit} and {_ON} {_open(scope, FORECAST)})"
    said = f"{scope.recorded(names.SPEND_CROSSED)} >= {_PER_BUDGET} {limit}"
    firing = wrap("", likely, wrap(f"and {_ON}", starts, f"or {_ON} {holds}"), f"unless {_ON} {said}")
    return f"100 * {firing} / {_PER_BUDGET} {limit} + {_labelled(scope, FORECAST)}"


def _with_rest(scope: Scope, estimate: str) -> str:
    rest = wrap(f"sum {_BY}", _ours(scope, gauges.EXPECTED, estimate=estimate))
    return wrap("", f"{_used(scope)} + {_ON} group_left () {rest}")


def _labelled(scope: Scope, trigger: str) -> str:
    """Added to an expression, this gives it the alert's labels, or drops it where the alert is off."""
    labels = ", ".join((*scope.labels, "trigger", "severity"))
    return f"on (budget, unit) group_left ({labels}) 0 * {_level(scope, trigger)}"


def _used(scope: Scope) -> str:
    return scope.recorded(names.SPEND_USED)


def _limit(scope: Scope) -> str:
    return scope.recorded(names.SPEND_POLICY, setting="limit")


def _level(scope: Scope, trigger: str) -> str:
    # Agents disagree about a severity while a new configuration rolls out, and a join needs one answer.
    levels = scope.recorded(names.SPEND_POLICY, setting="level", trigger=trigger)
    return f"topk by (budget, unit) (1, {levels})"


def _open(scope: Scope, trigger: str) -> str:
    return scope.recorded(
        "ALERTS", alertname=AlertKey(KIND, "page").name, alertstate="firing", trigger=trigger
    )


def _ours(scope: Scope, spec: Spec, **equal: str) -> str:
    return _with_our_group(scope.scraped(spec, **equal))


def _with_our_group(series: str) -> str:
    """Restore our `group` label, which is `exported_group` if the scrape sets one too. Only ours has `=`."""
    both = f'label_join({series}, "both", "|", "exported_group", "group")'
    return f'label_replace({both}, "group", "$1$2", "both", "(?s)[|](.*=.*)|(.+)[|].*|.*")'
