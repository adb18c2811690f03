"""The four options, and the choice among them."""

import math
from collections.abc import Iterator, Sequence

from inferslo.planning.placement import latency
from inferslo.planning.placement.result import Choice, Option, Placed
from inferslo.planning.placement.scenario import DAYS_A_MONTH, Place, Route, Scenario, rounded
from inferslo.planning.placement.serving import api_usd_per_month, engineering, serve

PLACES: tuple[Place, ...] = ("api", "gpu", "cpu")
HYBRID_MUST_SAVE = 0.05
"""Running in two places is more to look after, so a hybrid has to be cheaper by this share."""

Split = dict[Place, list[Route]]


def compare(scenario: Scenario) -> list[Option]:
    """If every option that is allowed is too slow, the fastest of them stays in."""
    options = [*(alone(scenario, place) for place in PLACES), _hybrid(scenario)]
    if all(option.ruled_out for option in options):
        allowed = options[1:] if any(route.private for route in scenario.routes) else options
        slow = [(o.p95.p95_seconds or 0, o) for o in allowed if o.p95 and o.p95.verdict == "unlikely"]
        if slow:
            min(slow, key=lambda pair: pair[0])[1].ruled_out = None
    return options


def alone(scenario: Scenario, place: Place) -> Option:
    return _option(scenario, place, {place: list(scenario.routes)})


def choose(options: Sequence[Option]) -> Choice | None:
    """Return the cheapest that is not ruled out."""

    def weighed(option: Option) -> float:
        return _usd(option) / (1 - HYBRID_MUST_SAVE if option.name == "hybrid" else 1)

    best = min((option for option in options if option.ruled_out is None), key=weighed, default=None)
    return best.name if best else None


def _option(scenario: Scenario, name: Choice, split: Split) -> Option:
    parts = [serve(scenario, routes, place) for place, routes in split.items()]
    ruled_out = next((part.ruled_out for part in parts if part.ruled_out), None)
    if any(part.items is None for part in parts):
        return Option(name=name, ruled_out=ruled_out)
    pools = [part.pool for part in parts if part.pool]
    items = [item for part in parts for item in part.items or ()] + ([engineering(scenario)] if pools else [])
    usd = round(sum(item.usd for item in items), 2)
    placed = [Placed(route.name, place) for place, routes in split.items() for route in routes]
    return Option(
        name=name,
        usd_per_month=usd,
        usd_per_thousand_requests=rounded(1000 * usd / (scenario.requests_per_day * DAYS_A_MONTH)),
        ruled_out=ruled_out,
        p95=latency.worst([part.p95 for part in parts if part.p95]),
        items=items,
        pools=pools,
        routes=placed if name == "hybrid" else [],
    )


def _hybrid(scenario: Scenario) -> Option:
    tried = [_option(scenario, "hybrid", split) for split in _splits(scenario) if len(split) > 1]
    if tried:
        return min(tried, key=lambda option: (option.ruled_out is not None, _usd(option)))
    if len(scenario.routes) == 1:
        return Option(name="hybrid", ruled_out="there is only one route")
    reason = "no route may go to a third party, and all of them are interactive, or all batch"
    return Option(name="hybrid", ruled_out=reason)


def _splits(scenario: Scenario) -> Iterator[Split]:
    """Yield the splits worth pricing: batch routes on CPUs or not, and the costliest routes off the API."""
    ordered = sorted(scenario.routes, key=lambda route: (not route.private, -_worth_hosting(scenario, route)))
    batch = [route for route in ordered if route.batch]
    for on_cpu in [[], batch] if 0 < len(batch) < len(ordered) else [[]]:
        rest = [route for route in ordered if not (on_cpu and route.batch)]
        for count in range(sum(route.private for route in rest), len(rest) + 1):
            hosted, sent = rest[:count], rest[count:]
            splits: list[Split] = [{"api": sent, "gpu": hosted, "cpu": on_cpu}]
            if hosted and not on_cpu:
                splits.append({"api": sent, "cpu": hosted})
            yield from ({place: routes for place, routes in split.items() if routes} for split in splits)


def _worth_hosting(scenario: Scenario, route: Route) -> float:
    """Return what the API charges for the work that would fill one machine."""
    machine = next((one for one in scenario.machines if one.fits), None)
    capacity = machine and machine.capacity(route.input_tokens, route.output_tokens)
    return (api_usd_per_month(scenario, route) or 0) / route.rate * (capacity or 1)


def _usd(option: Option) -> float:
    return math.inf if option.usd_per_month is None else option.usd_per_month
