"""Fills a report from Prometheus."""

from collections import Counter
from contextlib import closing
from typing import Any

from inferslo.agent.fleet.client import Prometheus
from inferslo.agent.fleet.discovery import find_objectives, find_service
from inferslo.agent.fleet.growth import Fleet, Key
from inferslo.agent.fleet.percentiles import estimate
from inferslo.catalogue.objectives import BAD, JUDGED, UNMEASURED
from inferslo.catalogue.requests import HISTOGRAMS, REQUESTS, TOKENS
from inferslo.catalogue.self_health import REJECTED
from inferslo.config.schema import Config
from inferslo.errors import UsageError
from inferslo.exporters.metrics.counters import definition_mark
from inferslo.exporters.promql import parse_selector, quote, spell
from inferslo.records import Outcome
from inferslo.reports import model
from inferslo.reports.build import definition_fields, result_fields, traffic_fields
from inferslo.reports.cost import Cost
from inferslo.slo.budget import Budget
from inferslo.slo.counts import Tally
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Window
from inferslo.units import HOUR, MINUTE, rfc3339

NOTICE = (
    "percentiles are estimated from histogram buckets; requests count from when they were scraped, "
    "and those in maintenance are left out without being listed"
)

_SCOPE = ("route", "model")


def fleet_report(
    url: str, config: Config, at: float, *, configured: bool, selector: str = ""
) -> model.Report:
    """Report with totals over the longest window. Unless `configured`, use the agents' own objectives."""
    matchers = spell(parse_selector(selector))
    with closing(Prometheus(url)) as server:
        named = configured and "service" in config.model_fields_set
        service = find_service(server, matchers, at, config.service if named else None)
        objectives = config.objectives if configured else find_objectives(server, matchers, service, at)
        windows = [objective.window for objective in objectives] or [Window()]
        start = min(window.span(at).start for window in windows) * MINUTE
        fleet = Fleet(server, service, matchers, start, at)
        traffic = _Traffic(fleet, start)
        overall = traffic.of(())
        routes = [
            model.Route(**traffic.of(scope), route=scope[0] or None, model=scope[1] or None)
            for scope in traffic.scopes()
        ]
        return model.Report(
            **overall,
            service=service,
            at=rfc3339(at),
            first_request_at=None,
            rejected_lines=fleet.growth(REJECTED, (), start).total(),
            cost=Cost(usd=None, unpriced_requests=overall["requests"]),
            objectives=[_objective(fleet, objective) for objective in objectives],
            routes=sorted(routes, key=lambda one: -one.requests),
        )


class _Traffic:
    def __init__(self, fleet: Fleet, start: float) -> None:
        self._requests = fleet.growth(REQUESTS, (*_SCOPE, "outcome"), start)
        self._tokens = {name: fleet.growth(spec, _SCOPE, start) for name, spec in TOKENS.items()}
        self._percentiles = {measure: estimate(fleet, spec, start) for measure, spec in HISTOGRAMS.items()}

    def scopes(self) -> list[Key]:
        return sorted({key[:-1] for key, count in self._requests.items() if count})

    def of(self, scope: Key) -> dict[str, Any]:
        """Return one route and model's figures, or with no scope the whole service's."""

        def amount(name: str) -> float | None:
            found = [count for key, count in self._tokens[name].items() if scope in (key, ())]
            return sum(found) if found else None

        outcomes: Counter[str] = Counter()
        for key, count in self._requests.items():
            outcomes[key[-1]] += count if scope in (key[:-1], ()) else 0
        return traffic_fields(
            {outcome: outcomes[outcome.word] for outcome in Outcome},
            amount,
            lambda measure: self._percentiles[measure].get(scope),
        )


def _objective(fleet: Fleet, objective: Objective) -> model.ObjectiveResult:
    at, mark = fleet.at, definition_mark(objective)
    births = [born for counter_id, born in fleet.born.items() if counter_id.endswith(f"-{mark}")]
    if not births:
        raise UsageError(
            f"no agent counts {objective.name} as it is defined here; "
            "give --config the agents' own file, or leave it out to use their objectives"
        )
    start, since = objective.window.span(at).start * MINUTE, min(births)
    name = f"objective={quote(objective.name)}"

    def tallies(first: float, *matchers: str) -> dict[Key, Tally]:
        bad, total = (
            fleet.objective_growth(
                spec, objective.group_by, first, name, f'counter_id=~".*-{mark}"', *matchers
            )
            for spec in (BAD, JUDGED)
        )
        return {group: Tally(bad[group], count) for group, count in sorted(total.items()) if count}

    pace_start = max(at - HOUR, start, since)
    counted, recent = tallies(start), tallies(pace_start, 'late="false"')

    def result(groups: list[Key]) -> dict[str, Any]:
        tally, lately = (sum((part.get(g, Tally()) for g in groups), Tally()) for part in (counted, recent))
        return result_fields(
            Budget(objective, tally, Tally(), lately, max(at - pace_start, MINUTE), since < start), at
        )

    unmeasured = fleet.growth(UNMEASURED, ("measure",), start, name)
    return model.ObjectiveResult(
        **result(list(counted)),
        **definition_fields(objective),
        window=str(objective.window),
        window_start=rfc3339(start),
        first_request_at=None,
        counted_since=rfc3339(int(since)) if since > max(start, min(fleet.born.values()) + MINUTE) else None,
        unmeasured={key[0]: count for key, count in unmeasured.items() if count},
        groups=[
            model.GroupResult(**result([group]), group=dict(zip(objective.group_by, group, strict=True)))
            for group in counted
            if objective.group_by
        ],
    )
