"""The volume from which machines cost less than the API."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

from inferslo.planning.placement.options import PLACES, alone
from inferslo.planning.placement.result import BreakEven, Point
from inferslo.planning.placement.scenario import DAYS_A_MONTH, Scenario, rounded
from inferslo.planning.placement.serving import api_usd_per_month

_MAX_REQUESTS_A_DAY = 1e14
_MAX_STEPS = 5000
_POINTS = 61


def break_even(scenario: Scenario, place: Literal["gpu", "cpu"]) -> BreakEven | None:
    """Return None if either side has no price."""

    def usd_at(volume: float) -> float:
        return alone(scenario.at(volume), place).usd_per_month or 0.0

    bills = [api_usd_per_month(scenario, route) for route in scenario.routes]
    present = alone(scenario, place).usd_per_month
    if None in bills or present is None:
        return None
    api_slope = sum(filter(None, bills)) / scenario.requests_per_day
    own_slope = usd_at(_MAX_REQUESTS_A_DAY) / _MAX_REQUESTS_A_DAY
    volume = _first_crossing(usd_at, api_slope) if own_slope < api_slope else None
    tokens = volume and scenario.at(volume).tokens_per_day
    return BreakEven(
        option=place,
        requests_per_day=volume,
        tokens_per_day=tokens and round(tokens),
        usd_per_month=volume and usd_at(volume),
        api_usd_per_request=rounded(api_slope / DAYS_A_MONTH, 3),
        usd_per_request_at_scale=rounded(own_slope / DAYS_A_MONTH, 3),
        same_bill_requests_per_day=math.ceil(present / api_slope)
        if api_slope and scenario.volume_known
        else None,
    )


def _first_crossing(usd_at: Callable[[float], float], api_slope: float) -> int | None:
    # Machines cost more in steps, and the API in a line. No volume can break even below the one whose
    # API bill equals the present step, so jumping there finds the first crossing exactly.
    volume = 1
    for _ in range(_MAX_STEPS):
        if (usd := usd_at(volume)) <= volume * api_slope:
            return volume
        volume = max(math.ceil(usd / api_slope), volume + 1)
    return None


def curve(scenario: Scenario, crossings: Sequence[BreakEven]) -> list[Point]:
    """Return monthly costs at log-spaced volumes that span the present one and the break-even points."""
    marks = [one.requests_per_day or one.same_bill_requests_per_day or 0 for one in crossings]
    marks = list(filter(None, marks))
    marks += [scenario.requests_per_day] if scenario.volume_known or not marks else []
    low, high = math.floor(math.log10(min(marks) / 3)), math.ceil(math.log10(max(marks) * 3))
    points = []
    for step in range(_POINTS):
        volume = rounded(10 ** (low + (high - low) * step / (_POINTS - 1)))
        there = scenario.at(volume)
        points.append(Point(volume, *(alone(there, place).usd_per_month for place in PLACES)))
    priced = any(usd for point in points for usd in (point.api_usd, point.gpu_usd, point.cpu_usd))
    return points if priced else []
