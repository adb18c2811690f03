"""GET /metrics."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import psutil
from fastapi import APIRouter, Request, Response
from prometheus_client.metrics_core import Metric

from inferslo import __version__
from inferslo.agent.engine import Engine
from inferslo.agent.http.openapi import TEXT
from inferslo.agent.protocols import MetricSource, RequestListener
from inferslo.catalogue import self_health as names
from inferslo.catalogue import traffic
from inferslo.exporters.metrics.budgets import blind_spot_metric, budget_metrics, burn_metric, firing_metric
from inferslo.exporters.metrics.counters import counter_metrics
from inferslo.exporters.metrics.distributions import Distributions
from inferslo.exporters.metrics.exposition import family, render, single
from inferslo.ledger.blind_spots import unseen
from inferslo.ledger.budgets import Standing, standing
from inferslo.ledger.families import verdicts
from inferslo.ledger.recorder import Entry
from inferslo.slo.objective import Objective
from inferslo.slo.windows import Window


class Scrape(RequestListener, MetricSource):
    """Gathers every part's metrics, and adds those of requests, budgets and the process."""

    def __init__(self, engine: Engine, freshen: Callable[[], None]) -> None:
        self._engine, self._freshen = engine, freshen
        most = engine.config.limits.histogram_combinations
        self.distributions = Distributions(engine.objectives, most)

    def routes(self) -> APIRouter:
        router = APIRouter()

        content = {"text/plain": TEXT, "application/openmetrics-text": TEXT}

        @router.get("/metrics", response_class=Response, responses={200: {"content": content}})
        def metrics(request: Request) -> Response:
            """Prometheus metrics, as OpenMetrics if the scraper asks for it."""
            self._freshen()
            body, content_type = render(self.gather(), request.headers.get("accept", ""))
            return Response(body, media_type=content_type)

        return router

    def gather(self) -> list[Metric]:
        """Return a copy of every metric, so that the page can be written without the lock."""
        engine = self._engine
        gathered: list[Metric] = []
        with engine.lock:
            now = engine.clock()
            for source in engine.parts.metric_sources:
                with engine.log_errors(source):
                    gathered += source.metrics(now)
        return gathered

    def on_entry(self, entry: Entry, now: float) -> None:
        if not entry.batch.synthetic:
            self.distributions.observe(entry, now)

    def metrics(self, now: float) -> Iterator[Metric]:
        engine, service = self._engine, self._engine.config.service
        yield family(names.INFO, [({"slo_service": service, "version": __version__}, 1)])
        yield single(names.LEDGER_UP, float(engine.ledger_problem is None))
        yield single(names.LAST_REQUEST, engine.monitor.last_request_at)
        yield single(names.STARTED, engine.first_started_at)
        yield single(names.CPU, time.process_time())
        yield single(names.MEMORY, psutil.Process().memory_info().rss)
        yield family(names.INTERNAL_ERRORS, (({"part": part}, n) for part, n in dict(engine.errors).items()))
        yield firing_metric(service, engine.monitor.open)
        yield single(traffic.SEEN_HEALTHY, float(engine.monitor.seen_healthy))
        if refusals := engine.monitor.refusals:
            yield single(traffic.ONE_TENANT_REFUSED, refusals.one_tenants_refusals(now))
        yield from self.distributions.collect(now)
        for objective in engine.objectives:
            yield burn_metric(service, objective, engine.monitor.watch.tallies(objective.name, now))
            yield from budget_metrics(service, self._standing(objective, now), now)
        windows = [objective.window for objective in engine.objectives] or [Window()]
        yield blind_spot_metric(service, unseen(engine.ledger, [min(each.span(now) for each in windows)]))
        yield from counter_metrics(engine.counters, service, engine.objectives)
        yield single(names.LEDGER_SIZE, engine.ledger.size_bytes())

    def _standing(self, objective: Objective, now: float) -> Standing:
        ledger, most = self._engine.ledger, self._engine.config.limits.combinations
        stands, gone = (
            standing(ledger, objective, now),
            set(ledger.places.unlisted(verdicts(objective), most)),
        )
        return replace(stands, groups={key: one for key, one in stands.groups.items() if key not in gone})
