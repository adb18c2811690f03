"""Fills a report from Prometheus."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from inferslo.catalogue.requests import HISTOGRAMS, REQUESTS, TOKENS
from inferslo.catalogue.self_health import REJECTED, SOURCE_GAPS
from inferslo.config.schema import Config
from inferslo.exporters.promql import parse_selector, spell
from inferslo.fleet.report.blind_spots import unseen
from inferslo.fleet.report.client import Prometheus
from inferslo.fleet.report.cost import cost_of
from inferslo.fleet.report.discovery import find_objectives, find_service
from inferslo.fleet.report.growth import Fleet, Key
from inferslo.fleet.report.history import history_of
from inferslo.fleet.report.objectives import earlier_objective, objective_of
from inferslo.fleet.report.percentiles import estimate
from inferslo.fleet.report.spend import spend_of
from inferslo.records import Outcome
from inferslo.reports import model
from inferslo.reports.figures import blind_spot_of, traffic_fields
from inferslo.reports.history.completeness import as_gap, folded_requests, lines_read, share_covered
from inferslo.reports.time_arguments import TimeArguments
from inferslo.reports.time_range import TimeRange
from inferslo.slo.objective import Objective
from inferslo.units import MINUTE, rfc3339

NOTICE = (
    "percentiles are estimated from histogram buckets; requests count from when they were scraped, "
    "and those in maintenance are left out without being listed"
)

_SCOPE = ("route", "model")


def fleet_report(
    server: Prometheus,
    config: Config,
    now: float,
    asked: TimeArguments,
    *,
    configured: bool,
    selector: str = "",
) -> model.Report:
    """Build the report. Unless `configured`, use the objectives that the agents export."""
    matchers, zone = spell(parse_selector(selector)), config.timezone or "UTC"
    at = TimeRange.asked(asked, (), now, zone).at or now
    with closing(server):
        named = configured and "service" in config.model_fields_set
        service = find_service(server, matchers, at, config.service if named else None)
        objectives = config.objectives if configured else find_objectives(server, matchers, service, at)
        frame = TimeRange.asked(asked, objectives, now, zone)
        assert frame.period is not None and frame.previous is not None
        start = frame.period.span.start * MINUTE
        fleet = Fleet(server, service, matchers, start, at)
        history = history_of(fleet, frame.period.span)
        traffic = _Traffic(fleet, start)
        overall = traffic.of(())
        routes = [
            model.Route(**traffic.of(scope), route=scope[0] or None, model=scope[1] or None)
            for scope in traffic.scopes()
        ]
        rejected = fleet.growth(REJECTED, (), start).total()
        return model.Report(
            **overall,
            service=service,
            at=rfc3339(at),
            first_request_at=None,
            rejected_lines=rejected,
            cost=cost_of(fleet, start, overall["requests"]),
            objectives=[
                objective_of(fleet, each, start if frame.chosen else None, history.span)
                for each in objectives
            ],
            spend=spend_of(fleet, config.spend_budgets, frame.last_instant or at),
            routes=sorted(routes, key=lambda one: -one.requests),
            period=frame.shown(),
            completeness=model.Completeness(
                lines_read=lines_read(overall["requests"], rejected),
                period_covered=share_covered(frame.period.span, history.span),
                covered=as_gap(history.span) if history.span.start < history.span.stop else None,
                retained_from=rfc3339(history.span.start * MINUTE) if history.is_cut else None,
                blind_spots=list(map(blind_spot_of, unseen(fleet))),
                gaps=[],
                undated_requests=0,
                folded_requests=folded_requests(routes),
                source_gaps=fleet.growth(SOURCE_GAPS, (), start).total(),
            ),
            previous=_previous(fleet, frame, objectives),
        )


def _previous(present: Fleet, frame: TimeRange, objectives: Sequence[Objective]) -> model.Previous | None:
    assert frame.previous is not None
    fleet = present.over(frame.previous.span)
    if not fleet.born:
        return None
    start = frame.previous.span.start * MINUTE
    traffic = _Traffic(fleet, start).of(())
    if not traffic["requests"]:
        return None
    return model.Previous(
        **traffic,
        period=frame.shown_previous(),
        first_request_at=rfc3339(history_of(fleet, frame.previous.span).span.start * MINUTE),
        cost_usd=cost_of(fleet, start, traffic["requests"]).usd,
        objectives=[earlier_objective(present, each, frame.before(each)) for each in objectives],
        incidents=None,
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
