"""Whether a p95 target is likely to hold."""

import math
from collections.abc import Sequence

from inferslo.planning.placement.result import Latency, Pool, Verdict
from inferslo.planning.placement.scenario import Machine, Route, Scenario, rounded

_WORST_FIRST: tuple[Verdict, ...] = ("unlikely", "unknown", "uncertain", "likely")
_TAIL = 0.05
_SAME_LOAD = 1.05
_NO_QUEUE_FROM_REPLICAS = 500  # So many replicas at 80% make under one request in a million wait.

NOT_AWAITED = Latency("unknown", None, None, "nobody waits for batch work")


def of_api(scenario: Scenario) -> Latency:
    if (seen := scenario.api_evidence) is None:
        return Latency("unknown", None, None, "a vendor's speed has to be measured; see --loadtest")
    verdict = _verdict(scenario, seen.p95_seconds, seen.p95_seconds)
    return Latency(verdict, rounded(seen.p95_seconds, 3), "measured", f"as in {seen.source}")


def of_pool(scenario: Scenario, routes: Sequence[Route], machine: Machine, pool: Pool) -> Latency:
    if measured := _measured(scenario, machine, pool):
        return measured
    if machine.speed_origin != "assumed":
        # A server that batches takes far longer over one request than its throughput suggests.
        return Latency("unknown", None, None, "its throughput is known, but not its latency at this load")
    work = 1 / pool.capacity_requests_per_second
    slow = (_slow_route_seconds(routes, machine) or work) * scenario.size_spread
    wait = _p95_wait(pool.replicas, pool.peak_requests_per_second, work)
    reason = f"a long request's {slow:.3g} s of work, and {wait:.2g} s in the queue during a burst"
    verdict = _verdict(scenario, slow + wait, slow / machine.fastest)
    return Latency(verdict, rounded(slow + wait, 3), "assumed", reason)


def worst(parts: Sequence[Latency]) -> Latency:
    awaited = [part for part in parts if part is not NOT_AWAITED] or [NOT_AWAITED]
    return min(awaited, key=lambda one: (_WORST_FIRST.index(one.verdict), -(one.p95_seconds or math.inf)))


def _slow_route_seconds(routes: Sequence[Route], machine: Machine) -> float | None:
    """Return the mean work of the route that holds the 95th percentile, which an overall mean would hide."""
    awaited = [route for route in routes if not route.batch] or routes
    times = [(machine.token_seconds(r.input_tokens, r.output_tokens) or 0, r.rate) for r in awaited]
    left = _TAIL * sum(route.rate for route in awaited)
    for seconds, rate in sorted(times, reverse=True):
        if (left := left - rate) < 0:
            return seconds
    return None


def _measured(scenario: Scenario, machine: Machine, pool: Pool) -> Latency | None:
    if (seen := machine.evidence) is None:
        return None
    load = pool.peak_requests_per_second / pool.capacity_requests_per_second / pool.replicas
    then = machine.token_seconds(seen.input_tokens, seen.output_tokens)
    now = machine.token_seconds(pool.input_tokens, pool.output_tokens)
    larger = rounded(now / then, 2) if now and then else 1.0
    seconds = seen.p95_seconds * larger
    verdict = _verdict(scenario, seconds, seconds)
    heavier, lighter = load > seen.load * _SAME_LOAD, load < seen.load / _SAME_LOAD
    if heavier and verdict != "unlikely":
        return None
    # What was slow under a heavier load may be fast enough under this one.
    verdict = "uncertain" if lighter and verdict == "unlikely" else verdict
    scaled = "" if larger == 1 else f", times {larger:g} for the size of these requests"
    return Latency(verdict, rounded(seconds, 3), "measured", f"as in {seen.source}{scaled}")


def _verdict(scenario: Scenario, expected: float, at_best: float) -> Verdict:
    if (target := scenario.p95_seconds) is None:
        return "unknown"
    return "likely" if expected <= target else "uncertain" if at_best <= target else "unlikely"


def _p95_wait(replicas: int, rate: float, work_seconds: float) -> float:
    """Erlang's formula, for random arrivals at replicas that serve one request at a time."""
    if replicas >= _NO_QUEUE_FROM_REPLICAS:
        return 0.0
    busy, blocked = rate * work_seconds, 1.0
    for count in range(1, replicas + 1):
        blocked = busy * blocked / (count + busy * blocked)
    waiting = blocked / (1 - busy / replicas * (1 - blocked))
    return math.log(waiting / _TAIL) * work_seconds / (replicas - busy) if waiting > _TAIL else 0.0
