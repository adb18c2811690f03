"""What it takes to serve some routes in one place."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inferslo.planning.placement import latency
from inferslo.planning.placement.result import Factor, Item, Latency, Pool
from inferslo.planning.placement.scenario import (
    DAYS_A_MONTH,
    ApiPrice,
    Machine,
    Place,
    Route,
    Scenario,
    mean_sizes,
    rounded,
)
from inferslo.units import HOUR, format_duration

_MILLION = 1e6


@dataclass(frozen=True, slots=True)
class Serving:
    items: list[Item] | None
    """None if it cannot be priced."""
    ruled_out: str | None = None
    p95: Latency | None = None
    pool: Pool | None = None

    @property
    def usd(self) -> float:
        return math.inf if self.items is None else sum(item.usd for item in self.items)


def serve(scenario: Scenario, routes: Sequence[Route], place: Place) -> Serving:
    """On machines, take the cheapest kind that is fast enough, or else the fastest."""
    if place == "api":
        return _by_api(scenario, routes)
    fitting = [machine for machine in scenario.machines if machine.kind == place and machine.fits]
    if not fitting:
        return Serving(None, f"no {place.upper()} considered holds a {scenario.model_billions:g}B model")
    pools = list(_pools(scenario, routes, fitting))
    if not any(machine.usd_per_hour is not None for machine in fitting):
        names = " or ".join(machine.name for machine in fitting)
        return Serving(None, f"there is no price for {names}; state --usd-per-hour {fitting[0].name}=USD")
    if fast_enough := [one for one in pools if one.ruled_out is None]:
        return min(fast_enough, key=lambda one: one.usd)
    unknown = Serving(None, "the size of a request is unknown")
    return max(
        pools, key=lambda one: one.pool.capacity_requests_per_second if one.pool else 0, default=unknown
    )


def api_usd_per_month(scenario: Scenario, route: Route) -> float | None:
    """Unrounded, for comparing routes and volumes."""
    if (amounts := _amounts(scenario, route)) is None:
        return None
    return sum(amount * usd for amount, usd in amounts.values()) * (1 - scenario.api_discount)


def engineering(scenario: Scenario) -> Item:
    hours = Factor(scenario.engineering_hours, "hours")
    return Item.of("Engineering", hours, Factor(scenario.engineering_usd_per_hour, "usd"))


def _amounts(scenario: Scenario, route: Route) -> dict[str, tuple[float, float]] | None:
    """Return a month's amount of each thing that the API charges for, and its price."""
    requests, price = scenario.requests_per_month(route), route.price
    if price is None:
        return None
    each = {"requests": (requests, price.request)} if price.request else {}
    if each and not (price.input or price.output):
        return each
    if route.input_tokens is None or route.output_tokens is None:
        return None
    read = requests * route.input_tokens / _MILLION
    return each | {
        "input": (read * (1 - route.cached_share), price.input),
        "cached input": (read * route.cached_share, price.cached_input),
        "output": (requests * route.output_tokens / _MILLION, price.output),
    }


def _by_api(scenario: Scenario, routes: Sequence[Route]) -> Serving:
    private = [route.name for route in routes if route.private]
    whose = "this data" if len(private) == len(scenario.routes) else ", ".join(dict.fromkeys(private))
    ban = f"{whose} may not go to a third party" if private else None
    totals: dict[tuple[ApiPrice, str, float], float] = {}
    for route in routes:
        if route.price is None or (amounts := _amounts(scenario, route)) is None:
            return Serving(None, ban or "the size of a request is unknown")
        for what, (amount, usd) in amounts.items():
            totals[route.price, what, usd] = totals.get((route.price, what, usd), 0.0) + amount
    items = [
        Item.of(
            f"{price.name} {what}",
            Factor(rounded(amount, 7), "requests" if what == "requests" else "million tokens"),
            Factor(usd, "usd"),
            *_discounted(scenario.api_discount),
        )
        for (price, what, usd), amount in totals.items()
        if amount
    ]
    p95 = latency.of_api(scenario) if _has_latency_target(scenario, routes) else latency.NOT_AWAITED
    return Serving(items, ban or _too_slow(p95), p95)


def _pools(scenario: Scenario, routes: Sequence[Route], machines: Sequence[Machine]) -> Iterator[Serving]:
    # Batch work waits out its bursts in a queue.
    peaks = [(route, route.rate * (1 if route.batch else scenario.burst_factor)) for route in routes]
    peak, (read, written) = rounded(sum(rate for _, rate in peaks), 6), mean_sizes(peaks)
    rate = sum(route.rate for route in routes)
    hours = 24 if scenario.always_on else scenario.hours_per_day
    for machine in machines:
        capacity = machine.capacity(read, written)
        if machine.usd_per_hour is None or not capacity:
            continue
        needed = math.ceil(round(peak / (capacity * scenario.utilization), 9))
        replicas, by_tokens = max(needed, 1) + scenario.spares, machine.requests_per_second is None
        paid_per_hour = machine.usd_per_hour * (1 - scenario.discount)
        pool = Pool(
            machine=machine.name,
            kind=machine.kind,
            usd_per_hour=machine.usd_per_hour,
            price_origin=machine.price_origin,
            peak_requests_per_second=peak,
            input_tokens=read,
            output_tokens=written,
            input_tokens_per_second=machine.input_tokens_per_second if by_tokens else None,
            output_tokens_per_second=machine.output_tokens_per_second if by_tokens else None,
            capacity_requests_per_second=capacity,
            capacity_origin=machine.speed_origin,
            target_utilization=scenario.utilization,
            spares=scenario.spares,
            replicas=replicas,
            mean_utilization=rounded(rate / capacity / replicas * scenario.hours_per_day / hours, 3),
            usd_per_request_at_capacity=rounded(paid_per_hour / (HOUR * capacity), 3),
        )
        bill = Item.of(
            machine.name,
            Factor(replicas, "replicas"),
            Factor(rounded(hours * DAYS_A_MONTH, 7), "hours"),
            Factor(machine.usd_per_hour, "usd"),
            *_discounted(scenario.discount),
        )
        p95 = (
            latency.of_pool(scenario, routes, machine, pool)
            if _has_latency_target(scenario, routes)
            else latency.NOT_AWAITED
        )
        yield Serving([bill], _too_slow(p95) or _too_slow_on_cpu(scenario, pool, p95), p95, pool)


def _has_latency_target(scenario: Scenario, routes: Sequence[Route]) -> bool:
    """Whether the latency target applies: to interactive routes, or to batch work if that is all."""
    only_batch = all(route.batch for route in scenario.routes)
    return any(not route.batch for route in routes) or (only_batch and scenario.p95_seconds is not None)


def _discounted(discount: float) -> list[Factor]:
    return [Factor(rounded(1 - discount, 7), "after the discount")] if discount else []


def _too_slow(p95: Latency) -> str | None:
    if p95.verdict != "unlikely" or p95.p95_seconds is None:
        return None
    return f"a p95 of about {format_duration(p95.p95_seconds)} would miss the target"


def _too_slow_on_cpu(scenario: Scenario, pool: Pool, p95: Latency) -> str | None:
    if pool.kind != "cpu" or scenario.p95_seconds is not None or p95.p95_seconds is None:
        return None
    if p95.p95_seconds <= scenario.patience_seconds:
        return None
    return f"a p95 of about {format_duration(p95.p95_seconds)} is too slow for interactive work"
