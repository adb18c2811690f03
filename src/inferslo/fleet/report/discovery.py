"""Finds the service and its objectives in the agents' metrics."""

import json
from collections.abc import Sequence
from typing import get_args

from inferslo.catalogue.objectives import DESCRIPTION, TARGET
from inferslo.catalogue.self_health import INFO
from inferslo.errors import UsageError
from inferslo.exporters.promql import select
from inferslo.fleet.report.client import Point, Prometheus
from inferslo.records import Outcome
from inferslo.slo.objective import FAILURES, Limit, Objective
from inferslo.slo.windows import Calendar, Window
from inferslo.units import parse_duration, rfc3339

_LOOKBACKS = ("30s", "10m", "6h", "30d")
"""Tried in order, so that the newest value wins and a fleet scaled to zero can still be reported on."""


def find_service(server: Prometheus, matchers: Sequence[str], at: float, wanted: str | None) -> str:
    series = select(INFO.name, *matchers)
    points = server.query(f"count by (slo_service) (last_over_time({series}[{_LOOKBACKS[-1]}]))", at)
    services = sorted(point.labels.get("slo_service", "") for point in points)
    if not services:
        raise UsageError(
            f"{server.name} holds nothing from inferslo in the {_LOOKBACKS[-1]} up to {rfc3339(int(at))}; "
            "check that it scrapes each agent's /metrics"
        )
    if wanted in services or (wanted is None and len(services) == 1):
        return wanted or services[0]
    problem = "holds several services" if wanted is None else f"holds no service named {wanted}"
    raise UsageError(
        f"{server.name} {problem}; give --config a file whose `service` is {' or '.join(services)}"
    )


def find_objectives(server: Prometheus, matchers: Sequence[str], service: str, at: float) -> list[Objective]:
    def latest(metric: str) -> dict[str, Point]:
        series = select(metric, *matchers, slo_service=service)
        answers = (server.query(f"last_over_time({series}[{reach}])", at) for reach in _LOOKBACKS)
        return {point.labels["objective"]: point for point in next(filter(None, answers), [])}

    targets = latest(TARGET.name)
    described = sorted(latest(DESCRIPTION.name).items())
    return [_objective(point.labels, targets[name].value) for name, point in described if name in targets]


def _objective(labels: dict[str, str], target: float) -> Objective:
    """Rebuild an objective from the text of `Objective.definition`."""
    definition = json.loads(labels["definition"])
    calendar = next((each for each in get_args(Calendar) if each == labels["window"]), None)
    return Objective(
        name=labels["objective"],
        kind=definition["kind"],
        target=target,
        window=Window.of_calendar(calendar, labels["timezone"])
        if calendar
        else Window(int(parse_duration(labels["window"]))),
        limits=tuple(Limit(*limit) for limit in definition["limits"]),
        match=tuple((label, tuple(values)) for label, values in definition["match"]),
        group_by=tuple(definition["group_by"]),
        bad_outcomes=tuple(outcome for outcome in Outcome if outcome.word in definition["bad"]) or FAILURES,
        synthetic=definition["synthetic"],
    )
