"""Gauges for budgets, burn rates and open alerts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

import numpy as np
from msgspec.structs import asdict
from prometheus_client.metrics_core import Metric

from inferslo.catalogue import objectives as names
from inferslo.exporters.metrics.exposition import family
from inferslo.ledger.budgets import Standing
from inferslo.records import Labels
from inferslo.slo import policy
from inferslo.slo.alerts import AlertKey, group_text
from inferslo.slo.blind_spots import Unseen
from inferslo.slo.budget import State, burn_rate
from inferslo.slo.counts import Tally
from inferslo.slo.objective import Objective, Tier
from inferslo.slo.windows import in_maintenance, minute_of
from inferslo.units import MINUTE, format_window, rfc3339


def objective_labels(service: str, objective: str | None, group: Labels = ()) -> Labels:
    named = (("slo_service", service), ("objective", objective or ""), ("group", group_text(group)), *group)
    return tuple((name, value) for name, value in named if value)


def policy_settings(service: str, objective: Objective) -> Iterator[tuple[Labels, float]]:
    """Yield the figures that the fleet rules need, whether as gauges or written into the rules."""
    whole = objective_labels(service, objective.name)
    yield (*whole, ("setting", "allowance"), ("window", str(objective.window))), float(objective.allowance)
    for number, tier in enumerate(policy.tiers(objective), 1):
        labels = (*whole, *tier_labels(objective, number, tier))
        yield (*labels, ("setting", "threshold")), policy.threshold(objective, tier)
        yield (*labels, ("setting", "min_bad")), tier.min_bad


def tier_labels(objective: Objective, number: int, tier: Tier) -> Labels:
    return (
        ("policy", objective.alerts if isinstance(objective.alerts, str) else "custom"),
        ("tier", str(number)),
        ("severity", tier.severity),
        ("window", format_window(tier.long_seconds)),
        ("short", format_window(tier.short_seconds)),
    )


def _objective_metrics(service: str, objective: Objective, now: float) -> Iterator[Metric]:
    whole, window = objective_labels(service, objective.name), objective.window
    described = {"kind": objective.kind, "window": str(window), "definition": objective.definition}
    if period := window.period(now):
        described["timezone"] = window.timezone
        began = ("period", rfc3339(period.start * MINUTE))
        yield family(names.PERIOD_END, [((*whole, began), period.stop * MINUTE)])
    yield family(names.DESCRIPTION, [((*whole, *described.items()), 1)])
    yield family(names.TARGET, [(whole, objective.target)])
    yield family(names.WINDOW, [(whole, window.seconds)])
    yield family(names.POLICY, policy_settings(service, objective))
    paused = in_maintenance(objective.maintenance, np.array([minute_of(now)]))
    yield family(names.MAINTENANCE, [(whole, float(paused[0]))])


def budget_metrics(service: str, standing: Standing, now: float) -> Iterator[Metric]:
    objective = standing.objective
    whole = objective_labels(service, objective.name)
    yield from _objective_metrics(service, objective, now)
    budgets = [(whole, standing.overall)]
    budgets += [
        (objective_labels(service, objective.name, g), budget) for g, budget in standing.groups.items()
    ]
    states = (((*key, ("state", s)), float(b.state == s)) for key, b in budgets for s in get_args(State))
    yield family(names.STATE, states)
    yield family(names.WINDOW_JUDGED, ((key, budget.tally.total) for key, budget in budgets))
    yield family(names.WINDOW_BAD, ((key, budget.tally.bad) for key, budget in budgets))
    yield family(names.REMAINING, ((key, budget.remaining) for key, budget in budgets))
    yield family(names.EXHAUSTION, ((key, budget.seconds_left(now)) for key, budget in budgets))
    apart = budgets[1:] if objective.group_by else budgets
    yield family(names.BLIND, (_blind(key, one) for key, budget in apart for one in budget.unseen))


def blind_spot_metric(service: str, unseen: Iterable[Unseen]) -> Metric:
    return family(names.BLIND_SPOTS, (_blind((("slo_service", service),), one) for one in unseen))


def _blind(labels: Labels, unseen: Unseen) -> tuple[Labels, float]:
    return (*labels, ("source", unseen.source), *asdict(unseen.spot).items()), unseen.requests


def burn_metric(service: str, objective: Objective, tallies: Mapping[Labels, Mapping[int, Tally]]) -> Metric:
    whole: dict[int, Tally] = {}
    for windows in tallies.values():
        for seconds, tally in windows.items():
            whole[seconds] = whole.get(seconds, Tally()) + tally
    series = (
        ((*objective_labels(service, objective.name, group), ("window", format_window(seconds))), tally)
        for group, windows in {**tallies, (): whole}.items()
        for seconds, tally in windows.items()
    )
    return family(names.BURN_RATE, ((labels, burn_rate(objective, tally)) for labels, tally in series))


def firing_metric(service: str, keys: Iterable[AlertKey]) -> Metric:
    return family(
        names.FIRING,
        (
            (
                (
                    *objective_labels(service, k.objective, k.group),
                    ("kind", k.kind),
                    ("severity", k.severity),
                    *([("trigger", k.trigger)] if k.trigger else []),
                ),
                1,
            )
            for k in keys
        ),
    )
