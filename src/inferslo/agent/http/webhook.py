"""POST /v1/webhook: alerts from Alertmanager or Grafana, whose payloads share the fields read here."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import msgspec
from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from inferslo.advice.advice import Action, Advice
from inferslo.advice.evidence import Cause
from inferslo.advice.outside import OutsideAlert
from inferslo.agent.http.advice import AdvisorRoutes
from inferslo.agent.http.bodies import read_body
from inferslo.agent.http.models import Heard
from inferslo.agent.http.openapi import BODY_REFUSALS, json_of, request_body
from inferslo.config.base import suggest
from inferslo.cost.spend.budget import KIND
from inferslo.records import LABELS, Labels
from inferslo.slo.alerts import AlertKey, Severity
from inferslo.units import HOUR, rfc3339

LAPSE_SECONDS = HOUR
"""A firing alert that is not repeated in this time is taken to be over."""

_MAX_BODY_BYTES = 4 * 2**20
"""Several thousand alerts."""
_MAX_FIRING = 100
_MOMENT_SECONDS = 0.001
_SAY_NOTHING_OF_THE_SERVICE = ("DatasourceNoData", "DatasourceError", "Watchdog", "TestAlert")
_OUR_BURN = AlertKey("burn", "page").name
_OUR_SPEND = AlertKey(KIND, "page").name


class PostedAlert(msgspec.Struct):
    labels: dict[str, str]
    status: Literal["firing", "resolved"] = "firing"


class Notification(msgspec.Struct):
    alerts: list[PostedAlert]


class Webhook(AdvisorRoutes):
    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.post(
            "/v1/webhook",
            response_model=Heard,
            response_description="How many alerts were about this service.",
            responses=BODY_REFUSALS,
            openapi_extra=request_body(json_of(Notification.__name__), required=True),
        )
        async def webhook(request: Request) -> dict[str, Any]:
            """Take an Alertmanager or Grafana notification as a reason to diagnose and advise."""
            body = await read_body(request, min(self._engine.config.limits.body_size, _MAX_BODY_BYTES))
            try:
                alerts = msgspec.json.decode(body, type=Notification).alerts
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                advice = "send what an Alertmanager or Grafana webhook does: `alerts`, each with `labels`"
                raise HTTPException(400, f"this is not an alert notification; {advice}") from None
            return await run_in_threadpool(self._take, alerts)

        return router

    def _take(self, alerts: list[PostedAlert]) -> dict[str, Any]:
        engine = self._engine
        ours = [alert for alert in alerts if self._is_about_us(alert.labels)]
        errors, changes = [], []
        with engine.lock:
            now, advising = engine.clock(), self._advising
            for alert in ours:
                try:
                    changes += self._follow(alert, now)
                except ValueError as error:
                    errors.append(str(error))
            advising.publish(changes, now)
            if ours:
                advising.look(now)
        if errors:  # The others stand. A 4xx is not retried, and shows in the sender's log.
            raise HTTPException(400, errors[0])
        return {"accepted": len(ours), "ignored": len(alerts) - len(ours)}

    def _is_about_us(self, labels: Mapping[str, str]) -> bool:
        name, service = labels.get("alertname", ""), self._engine.config.service
        if name.startswith("Inferslo") and labels.get("missed") == "true":  # It is already over.
            return False
        if name == _OUR_SPEND and labels.get("slo_service") == service:  # Only the fleet's has this label.
            return True
        # Our own alerts come back by this route too, and advice must not keep itself alive.
        if name in _SAY_NOTHING_OF_THE_SERVICE or (name.startswith("Inferslo") and name != _OUR_BURN):
            return "inferslo_action" in labels and name not in _SAY_NOTHING_OF_THE_SERVICE
        # On other alerts, `service` is usually a Kubernetes Service.
        named = labels.get("slo_service") or (labels.get("service") if name == _OUR_BURN else None)
        return named in (None, service)

    def _follow(self, alert: PostedAlert, now: float) -> list[Advice]:
        outside = self._advising.outside
        key = hashlib.sha256(ascii(sorted(alert.labels.items())).encode()).hexdigest()[:16]
        known = outside.get(key)
        if alert.status == "resolved":
            action = known.action if known and not self._overruled(known.action) else None
            outside.pop(key, None)
            return self._withdraw(action, known.scope, now) if known and action else []
        if known is None and len(outside) >= _MAX_FIRING:
            raise ValueError(f"{_MAX_FIRING} alerts are already firing here; route fewer to this agent")
        heard = replace(known or self._outside_alert(alert.labels, now), until=now + LAPSE_SECONDS)
        changes = []
        if heard.action and not self._overruled(heard.action):
            changes = self._controller.force(heard.action, heard.scope, {}, heard.until, now)
        outside[key] = heard
        return changes

    def _overruled(self, action: Action | None) -> bool:
        """An operator's veto or force outranks an alert, which would otherwise undo it when repeated."""
        lapses = {rfc3339(one.until) for one in self._advising.outside.values() if one.action == action}
        return any(
            override["action"] in (None, action)
            and (override["kind"] == "veto" or override["until"] not in lapses)
            for override in self._controller.overrides
        )

    def _withdraw(self, action: Action, scope: Labels, now: float) -> list[Advice]:
        others = [one for one in self._advising.outside.values() if one.action == action and one.until > now]
        if not others:
            return self._controller.release(action, now)
        # A release would end the action in every scope, so this scope's is left to run out at the next look.
        changes = self._controller.force(action, scope, {}, now + _MOMENT_SECONDS, now)
        for other in others:
            changes += self._controller.force(action, other.scope, {}, other.until, now)
        return changes

    def _outside_alert(self, labels: Mapping[str, str], now: float) -> OutsideAlert:
        most = self._engine.config.limits.label_length
        named: dict[str, Any] = {}
        for field, kind in (("cause", Cause), ("action", Action)):
            word = named[field] = labels.get(f"inferslo_{field}") or None
            if word is not None and word not in get_args(kind):
                raise ValueError(f"the label inferslo_{field} is not known; {suggest(word, get_args(kind))}")
        objective = labels.get("objective")
        return OutsideAlert(
            name=labels.get("alertname", "without a name")[:most],
            since=now,
            until=now,
            scope=tuple((label, labels[label][:most]) for label in sorted(LABELS) if labels.get(label)),
            objective=objective if any(one.name == objective for one in self._engine.objectives) else None,
            spend=self._spend_key(labels) if labels.get("alertname") == _OUR_SPEND else None,
            **named,
        )

    def _spend_key(self, labels: Mapping[str, str]) -> AlertKey:
        most, name = self._engine.config.limits.label_length, labels.get("objective")
        group_by = next((budget.group_by for budget in self._engine.profile.spend if budget.name == name), ())
        group = tuple((label, labels.get(label, "")[:most]) for label in group_by)
        severity: Severity = "page" if labels.get("severity") == "page" else "ticket"
        return AlertKey(KIND, severity, name and name[:most], group, labels.get("trigger", "")[:most])
