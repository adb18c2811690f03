"""The demo's story: a surge, its cause, advice, a page, and the recovery once the advice is applied."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from inferslo.advice.advice import Advice
from inferslo.advice.evidence import Cause, Finding
from inferslo.agent.parts.advising.part import Advising
from inferslo.agent.wiring import Agent
from inferslo.cli.demo import scenario
from inferslo.cli.demo.application import Application, LastMinute
from inferslo.cli.demo.telemetry import SimulatedTelemetry
from inferslo.config.advice import AdviceSection
from inferslo.config.cost import CostSection
from inferslo.config.schema import Config
from inferslo.config.sources import Source
from inferslo.config.telemetry import Gpu, Host, Telemetry
from inferslo.reports.build import ledger_report
from inferslo.reports.model import Report
from inferslo.slo.alerts import Alert, AlertKey

_SERVICE = "simulated-demo"


def simulated(config: Config, log: Path) -> Config:
    """Keep the objectives, prices and receivers, and drop all that reads or names a real machine."""
    return config.model_copy(
        update={
            "service": _SERVICE,
            "sources": (Source(path=str(log)),),
            "telemetry": Telemetry(gpu=Gpu(enabled=False), host=Host(enabled=False)),
            "servers": (),
            "probes": (),
            "advice": AdviceSection(),
            "cost": config.cost
            if "cost" in config.model_fields_set
            else CostSection.model_validate(scenario.COST),
        }
    )


class Narrator(Protocol):
    def history(self, at: float, lately: LastMinute) -> None: ...
    def traffic(self, at: float, *, surging: bool) -> None: ...
    def cause(self, at: float, finding: Finding) -> None: ...
    def advice(self, at: float, advice: Advice, *, revised: bool) -> None: ...
    def alert(self, alert: Alert) -> None: ...
    def applying(self, at: float, lately: LastMinute) -> None: ...
    def still_surging(self, at: float, lately: LastMinute) -> None: ...
    def lifted(self, at: float, advice: Advice) -> None: ...
    def report(self, report: Report) -> None: ...


class Clock:
    """Stands still until the story moves it, so that a busy machine changes only the pace."""

    def __init__(self, now: float) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now


class Story:
    """Runs the application and the agent in step, and tells what comes of it."""

    def __init__(self, agent: Agent, log: Path, clock: Clock, seed: int, narrator: Narrator) -> None:
        self.clock = clock
        self.told = False
        """Whether the first incident is over and reported."""
        self._agent, self._narrator, self._opening = agent, narrator, clock.now
        self._advisor = agent.engine.parts.find(Advising).advisor
        self._application = Application(log, self._opening, seed)
        self._surging = False
        self._causes: set[Cause] = set()
        self._advice: dict[object, Advice] = {}
        self._alerts: set[AlertKey] = set()
        self._paged_at: float | None = None

    def begin(self) -> None:
        self._application.run_until(self._opening)
        self._agent.sampler.add(SimulatedTelemetry(self._application.simulation))
        self._catch_up()
        self._narrator.history(self._opening, self._application.last_minute())

    def advance(self, seconds: float) -> None:
        engine, now = self._agent.engine, self.clock.now + seconds
        self.clock.now = now
        self._application.run_until(now)
        self._catch_up()
        if self._surging != scenario.surging(self._opening, now):
            self._surging = not self._surging
            self._narrator.traffic(now, surging=self._surging)
        # Printing can block, so none of it happens under the lock.
        with engine.lock:
            findings, active = self._advisor.findings, list(self._advisor.controller.active)
            alerts = [alert for alert in engine.alerts_since(now) if alert.key.kind != "advice"]
        self._tell_of_causes(findings, now)
        self._tell_of_advice(active, now)
        self._tell_of_alerts(alerts, now)
        self._apply(active, now)
        paging = any(key.severity == "page" for key in self._alerts)
        if not (self._surging or paging or active):
            self._causes, self._paged_at = set(), None
            if not self.told and now >= self._opening + scenario.CALM_SECONDS:
                self.told = True
                with engine.lock:
                    report = ledger_report(engine.ledger, engine.profile, now)
                self._narrator.report(report)

    def _catch_up(self) -> None:
        self._agent.sampler.step()
        while self._agent.loop.step() == 0:
            pass

    def _tell_of_causes(self, findings: Sequence[Finding], now: float) -> None:
        for finding in findings:
            if finding.cause not in self._causes:
                self._causes.add(finding.cause)
                self._narrator.cause(now, finding)

    def _tell_of_advice(self, active: Sequence[Advice], now: float) -> None:
        before, self._advice = self._advice, {advice.episode: advice for advice in active}
        for advice in active:
            earlier = before.pop(advice.episode, None)
            if earlier is None or earlier.title != advice.title:
                self._narrator.advice(now, advice, revised=earlier is not None)
        for advice in before.values():
            self._narrator.lifted(now, advice)

    def _tell_of_alerts(self, alerts: Sequence[Alert], now: float) -> None:
        for alert in alerts:
            page = alert.key.severity == "page"
            if alert.ended_at is not None:
                self._alerts.discard(alert.key)
                self._narrator.alert(alert)
                if page and self._surging:
                    self._narrator.still_surging(now, self._application.last_minute())
            elif alert.key not in self._alerts:
                self._alerts.add(alert.key)
                self._narrator.alert(alert)
                if page and self._paged_at is None:
                    self._paged_at = now

    def _apply(self, active: Sequence[Advice], now: float) -> None:
        switched_on = self._paged_at is not None and now >= self._paged_at + scenario.REACTION_SECONDS
        if switched_on and active and not self._application.following:
            self._narrator.applying(now, self._application.last_minute())
        self._application.following = active if switched_on else ()
