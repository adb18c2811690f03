"""GET /v1/advice, and the routes by which an operator overrules it."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, ValidationError, WithJsonSchema, field_validator

from inferslo.advice.advice import Action, Advice
from inferslo.advice.control import Controller
from inferslo.agent.alerts.monitor import KEPT_SECONDS
from inferslo.agent.engine import Engine
from inferslo.agent.http.bodies import read_body
from inferslo.agent.http.models import Advised
from inferslo.agent.http.openapi import BODY_REFUSALS, Responses, problem, reply, request_body
from inferslo.agent.parts.advising.part import Advising
from inferslo.config.base import Seconds, Section
from inferslo.config.choices import Label
from inferslo.config.messages import explain
from inferslo.records import LABELS
from inferslo.units import DAY

_MAX_BODY_BYTES = 16_384
_DURATION = {"type": "string", "description": "With its unit, and 7d at most.", "examples": ["30m"]}
_SCOPE: dict[str, Any] = {
    "propertyNames": {"enum": [*LABELS]},
    "additionalProperties": {"type": ["string", "number"]},
}
_ADVISED: Responses = {200: reply("The advice as it now stands.", Advised)}


class Release(Section):
    action: Action | None = None
    """Without one, every action."""


class Veto(Release):
    duration: Annotated[Seconds, WithJsonSchema(_DURATION)] = Field(gt=0)

    @field_validator("duration")
    @classmethod
    def _at_most_a_week(cls, seconds: float) -> float:
        if seconds > 7 * DAY:
            raise ValueError("an override lasts 7d at most; for longer, change advice.actions")
        return seconds


class Force(Veto):
    action: Action
    scope: dict[Label, str] = Field(default_factory=dict, json_schema_extra=_SCOPE)
    parameters: dict[str, Any] = Field(default_factory=dict)


Order = TypeVar("Order", bound=Release)


class AdvisorRoutes:
    """Reaches the advisor in use, since a request may outlast a change of ledger. Hold the lock meanwhile."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def _advising(self) -> Advising:
        return self._engine.parts.find(Advising)

    @property
    def _controller(self) -> Controller:
        return self._advising.advisor.controller


class AdviceRoutes(AdvisorRoutes):
    def routes(self) -> APIRouter:
        router = APIRouter(prefix="/v1/advice")
        bad_query: Responses = {400: problem("`lifted` is not true or false.")}
        router.get("", response_model=None, responses=_ADVISED | bad_query)(self.advice)
        forced = {"action": "cap_output_tokens", "duration": "30m", "parameters": {"max_output_tokens": 128}}
        router.post("/force", **_documented(Force, forced))(self.force)
        router.post("/veto", **_documented(Veto, {"duration": "2h"}))(self.veto)
        router.post("/release", **_documented(Release, {}))(self.release)
        return router

    def advice(self, lifted: bool = False) -> dict[str, Any]:
        """The advice that stands, the causes found, and overrides. With `lifted`, the last day's too."""
        engine = self._engine
        with engine.lock:
            advised = {
                "advice": [advice.as_json() for advice in self._controller.active],
                "diagnosis": [finding.as_json() for finding in self._advising.advisor.findings],
                "overrides": list(self._controller.overrides),
            }
            if lifted:
                past = engine.ledger.advice.between(engine.clock() - KEPT_SECONDS, engine.clock())
                advised["lifted"] = [advice.as_json() for advice in past if advice.ended_at is not None]
        return advised

    async def force(self, request: Request) -> dict[str, Any]:
        """Recommend an action for a time, whatever the agent finds."""
        order = await _read(request, Force)
        scope = tuple(sorted(order.scope.items()))
        return await self._obey(
            lambda now: self._controller.force(
                order.action, scope, order.parameters, now + order.duration, now
            )
        )

    async def veto(self, request: Request) -> dict[str, Any]:
        """Rule out an action, or all of them, for a time."""
        order = await _read(request, Veto)
        return await self._obey(lambda now: self._controller.veto(order.action, now + order.duration, now))

    async def release(self, request: Request) -> dict[str, Any]:
        """End a force or a veto early."""
        order = await _read(request, Release)
        return await self._obey(lambda now: self._controller.release(order.action, now))

    async def _obey(self, order: Callable[[float], list[Advice]]) -> dict[str, Any]:
        def carry_out() -> dict[str, Any]:
            with self._engine.lock:
                now = self._engine.clock()
                try:
                    changes = order(now)
                except ValueError as error:
                    raise HTTPException(400, str(error)) from None
                self._advising.publish(changes, now)
                return self.advice()

        return await run_in_threadpool(carry_out)


def _documented(kind: type[Release], example: dict[str, Any]) -> dict[str, Any]:
    content = {"application/json": {"schema": kind.model_json_schema(), "example": example}}
    body = request_body(content, required=kind is not Release)
    return {"response_model": None, "responses": BODY_REFUSALS | _ADVISED, "openapi_extra": body}


async def _read(request: Request, kind: type[Order]) -> Order:
    """Read JSON whatever its Content-Type, since `curl -d` sends another."""
    try:
        return kind.model_validate_json(await read_body(request, _MAX_BODY_BYTES) or b"{}")
    except ValidationError as failure:
        error = failure.errors()[0]
        if not error["loc"]:
            raise HTTPException(400, 'send a JSON object, such as {"action": …, "duration": "30m"}') from None
        raise HTTPException(400, f"{error['loc'][0]}: {explain(error, kind)}") from None
