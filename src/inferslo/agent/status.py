"""The routes that show how things stand: health, the report, the alerts and their runbooks."""

import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from inferslo import runbooks
from inferslo.agent.engine import Engine
from inferslo.agent.feature import Feature
from inferslo.agent.loop import Loop
from inferslo.agent.monitor import KEPT_SECONDS
from inferslo.reports.build import ledger_report
from inferslo.reports.model import Report, to_json
from inferslo.units import MINUTE

_STUCK_SECONDS = 2 * MINUTE


class Status(Feature):
    def __init__(self, engine: Engine, loop: Loop) -> None:
        self._engine = engine
        self._loop = loop

    def routes(self) -> APIRouter:
        router = APIRouter()
        router.get("/", response_class=PlainTextResponse)(self.page)
        router.get("/healthz", response_class=PlainTextResponse)(self.healthz)
        router.get("/readyz", response_class=PlainTextResponse)(self.readyz)
        router.get("/v1/report")(self.report)
        router.get("/v1/alerts")(self.alerts)
        router.get("/runbooks/{kind}", response_class=HTMLResponse)(self.runbook)
        return router

    def page(self) -> str:
        """The open alerts and the report, as text."""
        from inferslo.reports.style import as_text
        from inferslo.reports.terminal import render_report

        with self._engine.lock:
            return as_text(render_report(self._report(), list(self._engine.monitor.open.values())), 110)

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
        if problem := self._engine.ledger_problem:
            raise HTTPException(
                503, f"the ledger cannot be written ({problem}); check its folder's free space"
            )
        return "ok\n"

    def report(self) -> Response:
        """What `inferslo report --format json` prints, over the longest window."""
        return Response(to_json(self._report()), media_type="application/json")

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

    def runbook(self, kind: str) -> str:
        """What to do about one kind of alert."""
        if kind not in runbooks.kinds():
            raise HTTPException(404, f"there is no such runbook; there are: {', '.join(runbooks.kinds())}")
        return runbooks.as_html(kind)

    def _report(self) -> Report:
        with self._engine.lock:
            return ledger_report(self._engine.ledger, self._engine.profile, self._engine.clock())
