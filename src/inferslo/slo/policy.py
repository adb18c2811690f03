"""The tiers of each alert policy, derived from an objective's target and window."""

import math
from fractions import Fraction
from functools import cache

from inferslo.slo.alerts import Severity
from inferslo.slo.objective import Objective, Tier
from inferslo.units import DAY, HOUR, MINUTE, format_share, format_window

# Severity, long window, short window, and the share of the budget that the long window may spend.
_WORKBOOK: tuple[tuple[Severity, int, int, float], ...] = (
    ("page", HOUR, 5 * MINUTE, 0.02),
    ("page", 6 * HOUR, 30 * MINUTE, 0.05),
    ("ticket", DAY, 2 * HOUR, 0.10),
    ("ticket", 3 * DAY, 6 * HOUR, 0.10),
)

# The same, then the least burn rate (for short budget windows) and the most that a loose target may
# demand, as the part of the way from the allowed bad share to 100%. A budget share of infinity leaves only
# that ceiling: such tiers are for outages in sparse traffic, and ask so much that a few requests prove it.
_AUTO: tuple[tuple[Severity, int, int, float, float, float], ...] = (
    ("page", 10 * MINUTE, 4 * MINUTE, 0.01, 6, 0.3),
    ("page", HOUR, 30 * MINUTE, math.inf, 4, 0.2),
    ("page", 2 * HOUR, 30 * MINUTE, 0.02, 3, 0.1),
    ("page", 6 * HOUR, 30 * MINUTE, 0.05, 3, 0.1),
    ("page", DAY, 6 * HOUR, math.inf, 3, 0.5),
    ("ticket", DAY, 2 * HOUR, 0.10, 2, 0.05),
    ("ticket", 3 * DAY, 6 * HOUR, 0.10, 1, 0),
)

_CHANCE_ALERTS_PER_MONTH = 0.01
_MIN_BAD = 3
_SLOW_AT_A_COLD_START = 2


def tiers(objective: Objective) -> tuple[Tier, ...]:
    """Return the objective's tiers. Under `auto`, the checks in `burn` apply on top of them."""
    if objective.alerts == "auto":
        return _auto(float(objective.allowance), objective.window.seconds, bool(objective.limits))
    if objective.alerts == "workbook":
        return _workbook(objective.window.seconds)
    return () if objective.alerts == "off" else objective.alerts


def threshold(objective: Objective, tier: Tier) -> float:
    """Return the share of bad requests that the tier must exceed.

    It is rounded once, as `bad / total` is, so that an exact tie compares as equal.
    """
    return float(Fraction(tier.burn).limit_denominator(10**6) * objective.allowance)


def warnings(objective: Objective) -> list[str]:
    """Return what is wrong with the objective's tiers, each with its fix."""
    found = []
    most = float(1 / objective.allowance)
    for tier in tiers(objective):
        name = f"{objective.name}: the {format_window(tier.long_seconds)} {tier.severity} tier"
        if threshold(objective, tier) >= 1:
            found.append(
                f"{name} can never fire: it needs a burn rate above {tier.burn:.4g}, and a "
                f"{format_share(objective.target, 6)} target burns at {most:.4g} when every request is bad. "
                f"Use `alerts: auto`, or a tier whose burn is below {most:.4g}."
            )
        elif tier.burn < 1 and objective.alerts != "workbook":
            found.append(
                f"{name} fires while the objective is being met: a burn rate of {tier.burn:.4g} "
                "does not use up the budget. Raise its burn to 1 or more."
            )
    return found


def _workbook(period: int) -> tuple[Tier, ...]:
    # Its shares were chosen for about a month. In a shorter period they would alert on a healthy service.
    least = 1.0 if period < 28 * DAY else 0.0
    return tuple(
        Tier(severity, long, short, max(least, round(share * 100) * period / (100 * long)))
        for severity, long, short, share in _WORKBOOK
        if long <= max(period, HOUR)
    )


@cache
def _auto(allowance: float, period: int, judges_speed: bool) -> tuple[Tier, ...]:
    found = []
    for severity, long, short, share, least, ceiling in _AUTO:
        burn = min(share * period / long, 1 + ceiling * (1 - allowance) / allowance)
        burn = max(burn, min(least, (1 + allowance) / 2 / allowance))
        burn = math.floor(burn * 100 + 1e-6) / 100
        # A ticket is due as soon as the whole allowance is being spent, so its healthy service spends half.
        healthy = allowance if severity == "page" else allowance / 2
        min_bad = _MIN_BAD
        while min_bad < 1000 and _chance_alerts(min_bad, burn * allowance, healthy, long) > (
            _CHANCE_ALERTS_PER_MONTH
        ):
            min_bad += 1
        if judges_speed and (share == math.inf or min_bad == _MIN_BAD):
            min_bad += _SLOW_AT_A_COLD_START
        found.append(Tier(severity, long, short, burn, min_bad))
    return tuple(found)


def _chance_alerts(min_bad: int, ratio: float, healthy: float, long_seconds: int) -> float:
    """Estimate how often a month independent failures fill a window, at the worst request rate.

    That is the rate at which `min_bad` requests just pass `ratio`. Each failure is then one
    trial, which succeeds when the window already holds the others.
    """
    others = math.ceil(min_bad / ratio) - 1
    least, odds = min_bad - 1, healthy / (1 - healthy)
    if least > others:
        return 0.0
    ways = math.lgamma(others + 1) - math.lgamma(least + 1) - math.lgamma(others - least + 1)
    tail = chance = math.exp(ways + least * math.log(odds) + others * math.log1p(-healthy))
    for bad in range(least, min(others, min_bad + 50)):
        chance *= odds * (others - bad) / (bad + 1)
        tail += chance
    return 30 * DAY / long_seconds * (others + 1) * healthy * tail
