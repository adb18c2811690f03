"""The routes that show how things stand: health, the report, the alerts and their runbooks."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from inferslo import runbooks
from inferslo.agent.alerts.monitor import KEPT_SECONDS
from inferslo.agent.engine import Engine
from inferslo.agent.http.models import Alerts
from inferslo.agent.http.openapi import TEXT, Responses, json_of, problem
from inferslo.agent.http.reporter import Reporter
from inferslo.agent.loop.polling import Loop
from inferslo.agent.parts.advising.part import Advising
from inferslo.agent.protocols import RequestListener, Ticker
from inferslo.errors import UsageError
from inferslo.ledger.recorder import Entry
from inferslo.reports.time_arguments import TimeArguments
from inferslo.units import MINUTE

if TYPE_CHECKING:
    from inferslo.reports.model import Report

_STUCK_SECONDS = 2 * MINUTE
_TIME_KEYS = ("period", "from", "to", "at")
_PERIODS = "Such as 2026-11, 2026-Q4, last-month, yesterday or 7d. Not with `from` or `to`."
_BAD_TIME = "The time asked for cannot be used."


async def _time_asked(
    period: Annotated[str, Query(description=_PERIODS, examples=["7d"])] = "",
    start: Annotated[
        str, Query(alias="from", description="A time, a day or month, or a duration ago.", examples=["6h"])
    ] = "",
    to: Annotated[
        str, Query(description="Likewise. It needs `from`, and is now by default.", examples=["now"])
    ] = "",
    at: Annotated[
        str, Query(description="An RFC 3339 time to take for now.", examples=["2026-03-01T12:00:00Z"])
    ] = "",
) -> dict[str, str]:
    return {key: text for key, text in zip(_TIME_KEYS, (period, start, to, at), strict=True) if text}


_Query = Annotated[dict[str, str], Depends(_time_asked)]
_Kind = Annotated[str, Path(json_schema_extra=lambda schema: schema.update(enum=list(runbooks.kinds())))]


class Status(RequestListener, Ticker):
    def __init__(self, engine: Engine, loop: Loop, freshen: Callable[[], None]) -> None:
        self._freshen = freshen
        self._engine = engine
        self._loop = loop
        self._reporter = Reporter(engine)

    def on_entry(self, entry: Entry, now: float) -> None:
        self._reporter.add(entry, now)

    def on_tick(self, now: float) -> None:
        self._reporter.save(now)

    def routes(self) -> APIRouter:
        router = APIRouter()
        page: Responses = {
            400: {"description": f"{_BAD_TIME} The page says why.", "content": {"text/html": TEXT}}
        }
        health: Responses = {503: problem("No, and why.")}
        report: Responses = {200: {"content": json_of("Report")}, 400: problem(_BAD_TIME)}
        runbook: Responses = {404: problem("There is no such kind.")}
        router.get("/", response_class=HTMLResponse, responses=page)(self.page)
        router.get("/healthz", response_class=PlainTextResponse, responses=health)(self.healthz)
        router.get("/readyz", response_class=PlainTextResponse, responses=health)(self.readyz)
        router.get("/v1/report", responses=report)(self.report)
        router.get("/v1/alerts", response_model=None, responses={200: {"model": Alerts}})(self.alerts)
        router.get("/runbooks/{kind}", response_class=HTMLResponse, responses=runbook)(self.runbook)
        return router

    def page(self, query: _Query) -> HTMLResponse:
        """The open alerts, the advice and the report, as a page that refreshes itself."""
        from inferslo.reports.content.live import Live
        from inferslo.reports.html import render_html

        engine, bad_query = self._engine, None
        try:
            report = self._report(query)
        except UsageError as error:
            # A mistyped period must not hide the alerts.
            report, bad_query = self._report({}), str(error)
        with engine.lock:
            controller = engine.parts.find(Advising).advisor.controller
            live = Live(
                now=engine.clock(),
                alerts=list(engine.monitor.open.values()),
                advice=list(controller.active),
                overrides=controller.overrides,
                last_request_at=engine.monitor.last_request_at,
                behind=engine.behind,
                runbook_url=self._runbook_url,
                query=query,
                problem=bad_query,
            )
        return HTMLResponse(
            render_html(report, live), 400 if bad_query else 200, {"Cache-Control": "no-store"}
        )

    async def healthz(self) -> str:
        """Fails only if the agent is stuck, which a restart would mend."""
        stepped_at = self._loop.stepped_at
        if stepped_at is not None and time.monotonic() - stepped_at > _STUCK_SECONDS:
            raise HTTPException(503, "the agent's loop has stopped; restart it")
        return "ok\n"

    async def readyz(self) -> str:
        """Succeeds once the agent is reading, for as long as it can store what it reads."""
        if self._loop.stepped_at is None:
            raise HTTPException(503, "starting")
        if cause := self._engine.ledger_problem:
            raise HTTPException(503, f"the ledger cannot be written ({cause}); check its folder's free space")
        return "ok\n"

    def report(self, query: _Query) -> Response:
        """What `inferslo report --format json` prints, by default over the longest window."""
        from inferslo.reports.model import to_json

        try:
            return Response(to_json(self._report(query)), media_type="application/json")
        except UsageError as error:
            raise HTTPException(400, str(error)) from None

    def alerts(self) -> dict[str, list[dict[str, Any]]]:
        """The open alerts, and those that ended in the last day."""
        engine = self._engine
        listed = [
            {**alert.as_json(), "runbook_url": engine.announcer.runbook_url(alert.key.kind)}
            for alert in engine.alerts_since(engine.clock() - KEPT_SECONDS)
        ]
        return {
            "alerts": [alert for alert in listed if alert["ended_at"] is None],
            "resolved": [alert for alert in listed if alert["ended_at"] is not None],
        }

    def runbook(self, kind: _Kind) -> str:
        """What to do about one kind of alert."""
        from inferslo.reports.html import render_article

        if kind not in runbooks.kinds():
            raise HTTPException(404, f"there is no such runbook; there are: {', '.join(runbooks.kinds())}")
        return render_article(runbooks.as_markdown(kind), kind="Runbook", home="../")

    def _runbook_url(self, kind: str) -> str:
        """The agent's own are relative, so that they work by whichever name or prefix it was reached."""
        elsewhere = self._engine.config.alerting.runbook_url
        return self._engine.announcer.runbook_url(kind) if elsewhere else f"runbooks/{kind}"

    def _report(self, query: Mapping[str, str]) -> "Report":
        self._freshen()
        period, start, end, at = map(query.get, _TIME_KEYS)
        return self._reporter.report(TimeArguments(period, start, end, at))
