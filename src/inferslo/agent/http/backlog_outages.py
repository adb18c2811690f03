"""Stopped and refused traffic within a backlog. It pages no one, but reports list it."""

from inferslo.agent.engine import Engine
from inferslo.ledger.budgets import line_counts
from inferslo.reports.history.unwatched import Outage
from inferslo.slo.alerts import Alert
from inferslo.slo.traffic.history import HISTORY_MINUTES
from inferslo.slo.traffic.past_silences import past_silences
from inferslo.slo.traffic.refused import RefusedRule
from inferslo.slo.traffic.stopped import MAX_WAIT_MINUTES
from inferslo.slo.windows import Span, minute_of
from inferslo.units import MINUTE


def updated(stored: list[Outage], engine: Engine, backlog: Span, now: float) -> list[Outage]:
    """Return `stored`, with the outages that touch a backlog found anew: its requests may fill a silence."""

    def touches(outage: Outage) -> bool:
        began, ended = outage.alert().began_at, outage.ended_at
        return began <= backlog.stop * MINUTE and ended >= (backlog.start - MAX_WAIT_MINUTES) * MINUTE

    found = (
        Outage(one.key.kind, one.key.severity, one.started_at, one.ended_at, dict(one.details))
        for one in _replayed(engine, backlog, now)
        if one.ended_at is not None
    )
    return [*(one for one in stored if not touches(one)), *filter(touches, found)]


def _replayed(engine: Engine, backlog: Span, now: float) -> list[Alert]:
    health = engine.config.alerting.health()
    minute, requests, _ = line_counts(
        engine.ledger, Span(backlog.start - HISTORY_MINUTES, minute_of(now) + 1)
    )
    alerts = past_silences(engine.objectives, health, minute, requests, now)
    if engine.monitor.refusals and (refusals := RefusedRule.of(engine.objectives, health)):
        refusals.counts = engine.monitor.refusals.rule.counts
        alerts += refusals.replay(now)
    return alerts
