"""Sensitivity analysis: which assumption would change the answer, found by varying each in turn."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from inferslo.planning.placement.options import choose, compare
from inferslo.planning.placement.result import Choice, Flip, Option
from inferslo.planning.placement.scenario import Machine, Route, Scenario, mean_sizes, rounded

MAX_FACTOR = 100
"""Each figure is tried from so many times less to so many times more."""

_SEARCH_STEPS = 16
_BISECTIONS = 9


@dataclass(frozen=True, slots=True)
class _Assumption:
    name: str
    now: float
    scaled: Callable[[float], Scenario]
    """Returns the scenario with the figure multiplied by so much."""
    least: float = 0.0
    most: float = math.inf


def flips(scenario: Scenario, options: Sequence[Option], answer: Choice) -> list[Flip]:
    """Return the smallest changes first. A change that leaves no option at all is not another answer."""

    def other(changed: Scenario) -> Choice | None:
        choice = choose(compare(changed))
        return None if choice == answer else choice

    figures = [figure for figure in _assumptions(scenario, options) if figure.now]
    found = [flip for figure in figures for up in (False, True) if (flip := _search(figure, up, other))]
    found.sort(key=lambda flip: abs(math.log(max(float(flip.flips_at) / float(flip.now), 1e-9))))
    for name, now, then, changed in _switches(scenario):
        if choice := other(changed):
            found.append(Flip(assumption=name, now=now, flips_at=then, recommendation=choice))
    return found


def _search(figure: _Assumption, up: bool, other: Callable[[Scenario], Choice | None]) -> Flip | None:
    def answer_at(value: float) -> Choice | None:
        return other(figure.scaled(value / figure.now))

    same = figure.now
    for step in range(1, _SEARCH_STEPS + 1):
        value = figure.now * MAX_FACTOR ** ((step if up else -step) / _SEARCH_STEPS)
        value = min(max(rounded(value, 3), figure.least), figure.most)
        if value == same:
            return None
        if choice := answer_at(value):
            break
        same = value
    else:
        return None
    # Only values as they will be printed are tried, so the one reported does flip the answer.
    for _ in range(_BISECTIONS):
        middle = rounded(math.sqrt(same * value), 3)
        if not min(same, value) < middle < max(same, value):
            break
        if nearer := answer_at(middle):
            value, choice = middle, nearer
        else:
            same = middle
    return Flip(assumption=figure.name, now=figure.now, flips_at=value, recommendation=choice)


def _assumptions(scenario: Scenario, options: Sequence[Option]) -> Iterator[_Assumption]:
    def routes(change: Callable[[Route, float], Route], by: float) -> Scenario:
        return replace(scenario, routes=tuple(change(route, by) for route in scenario.routes))

    def machine(name: str, change: Callable[[Machine, float], Machine], by: float) -> Scenario:
        changed = (change(one, by) if one.name == name else one for one in scenario.machines)
        return replace(scenario, machines=tuple(changed))

    rate = rounded(scenario.rate, 6)
    read, written = mean_sizes([(route, route.rate) for route in scenario.routes])
    yield _Assumption("rate", rate, partial(routes, lambda r, by: replace(r, rate=r.rate * by)))
    yield _Assumption("input_tokens", read or 0, partial(routes, _longer_prompts))
    yield _Assumption("output_tokens", written or 0, partial(routes, _longer_replies))
    yield _Assumption("api_price_factor", 1, partial(routes, _higher_api_price))
    yield _Assumption(
        "burst",
        rounded(rate * scenario.burst_factor, 6),
        lambda by: replace(scenario, burst_factor=scenario.burst_factor * by),
        least=rate,
    )
    hours, work, target = scenario.hours_per_day, scenario.engineering_hours, scenario.p95_seconds or 0
    yield _Assumption("hours_per_day", hours, partial(_longer_days, scenario), most=24)
    yield _Assumption("engineering_hours", work, lambda by: replace(scenario, engineering_hours=work * by))
    yield _Assumption("p95_seconds", target, lambda by: replace(scenario, p95_seconds=target * by))
    for pool in (pool for option in options if option.name != "hybrid" for pool in option.pools):
        name = pool.machine
        yield _Assumption(
            f"usd_per_hour:{name}", pool.usd_per_hour, partial(machine, name, _higher_machine_price)
        )
        yield _Assumption(
            f"capacity:{name}", pool.capacity_requests_per_second, partial(machine, name, Machine.faster)
        )


def _switches(scenario: Scenario) -> Iterator[tuple[str, str, str, Scenario]]:
    banned, batch = any(r.private for r in scenario.routes), all(r.batch for r in scenario.routes)
    rules, work = ("allowed", "banned"), ("interactive", "batch")
    routes = tuple(replace(route, private=not banned) for route in scenario.routes)
    yield "third_parties", rules[banned], rules[not banned], replace(scenario, routes=routes)
    routes = tuple(replace(route, batch=not batch) for route in scenario.routes)
    yield "workload", work[batch], work[not batch], replace(scenario, routes=routes)


def _longer_days(scenario: Scenario, by: float) -> Scenario:
    """More hours bring more traffic, but only give a batch job longer to finish."""
    longer = replace(scenario, hours_per_day=scenario.hours_per_day * by)
    return longer.at(scenario.requests_per_day) if all(route.batch for route in scenario.routes) else longer


def _longer_prompts(route: Route, by: float) -> Route:
    return replace(route, input_tokens=route.input_tokens and route.input_tokens * by)


def _longer_replies(route: Route, by: float) -> Route:
    return replace(route, output_tokens=route.output_tokens and route.output_tokens * by)


def _higher_api_price(route: Route, by: float) -> Route:
    return replace(route, price=route.price and route.price.times(by))


def _higher_machine_price(machine: Machine, by: float) -> Machine:
    return replace(machine, usd_per_hour=machine.usd_per_hour and machine.usd_per_hour * by)
