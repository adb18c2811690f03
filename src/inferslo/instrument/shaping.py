"""Decides what becomes of a request, under the fixed limits and the advice that the application allows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from inferslo.instrument.advice import Advice, Applicable
from inferslo.instrument.advice_client import AdviceClient
from inferslo.instrument.drafts import Draft, library_of
from inferslo.instrument.exchange import Exchange
from inferslo.instrument.fallbacks import Fallback
from inferslo.instrument.limits import Limits, deadline, retries_left, too_large, waits
from inferslo.instrument.providers import provider_of
from inferslo.instrument.safety import warn
from inferslo.instrument.scopes import as_agent_sees

_APPLICABLE = get_args(Applicable)
# Both SDKs obey it. Retrying a refusal would add to the load that caused it.
NO_RETRY = {"x-should-retry": "false"}


@dataclass(slots=True)
class Plan:
    request: Any
    fallback: Fallback | None = None
    refusal: Any = None
    """The response to give without sending anything."""
    is_last_attempt: bool = False
    check_deadline: Callable[[], None] | None = None


class Shaping:
    def __init__(
        self,
        advice: AdviceClient | None,
        apply: Iterable[Applicable],
        fallbacks: Mapping[str, Fallback] | None,
        limits: Limits | None,
    ) -> None:
        self._actions = frozenset([apply] if isinstance(apply, str) else apply)
        self._advice, self._fallbacks, self._limits = advice, dict(fallbacks or {}), limits or Limits()
        if wrong := self._actions.difference(_APPLICABLE):
            raise ValueError(f"the transport cannot apply {min(wrong)}; it applies {', '.join(_APPLICABLE)}")
        if isinstance(advice, AdviceClient) != bool(self._actions):
            raise TypeError("give advice=AdviceClient() and apply=[…] together, or neither")
        if not all(isinstance(fallback, Fallback) for fallback in self._fallbacks.values()):
            raise TypeError('fallbacks maps names to Fallbacks, as in {"cpu": Fallback("http://…/v1")}')
        if self._fallbacks and "fail_over" not in self._actions:
            raise TypeError('fallbacks are used only by fail_over; add "fail_over" to apply')

    def plan(self, request: Any, exchange: Exchange) -> Plan:
        limits, measurement = self._limits, exchange.measurement
        retries = retries_left(limits, request)
        if retries is not None and retries < 0:
            exchange.discard()  # The attempt that failed has its line.
            return _refuse(
                request, 503, "api_error", "the last attempt failed, and max_retries allows no more"
            )
        if retries == 0 and exchange.attempt:
            exchange.attempt.is_last = True
        if too_large(limits, request):
            why = f"the request is over max_prompt_bytes ({limits.max_prompt_bytes:,}); shorten the prompt"
            return _refuse(request, 413, "request_too_large", why)

        draft, labels = Draft(request), self._labels(exchange)
        advice = self._allowed(labels)
        rerouted = self._reroute(draft, advice)
        if limits.max_output_tokens:
            draft.cap(limits.max_output_tokens)
        caps = [one.parameters["max_output_tokens"] for one in advice if one.action == "cap_output_tokens"]
        capped = bool(caps) and draft.cap(min(caps))
        shaped = draft.finish(waits(limits, request))

        if capped or rerouted:
            measurement.degraded = True
        if rerouted:
            measurement.model = draft.new_model or measurement.model
            if draft.fallback:
                measurement.provider = draft.fallback.provider or provider_of(draft.url)
            labels = self._labels(exchange)
        if not self._admit(labels, exchange):
            measurement.degraded, measurement.status = True, "overloaded"
            return _refuse(request, 429, "rate_limit_error", "the service is overloaded; try again later")
        check_deadline = deadline(limits, request, library_of(request))
        return Plan(shaped, draft.fallback, None, retries == 0, check_deadline)

    def _labels(self, exchange: Exchange) -> dict[str, str]:
        return as_agent_sees(exchange.asked()) if self._advice else {}

    def _allowed(self, labels: Mapping[str, str]) -> list[Advice]:
        advice = self._advice._for(labels) if self._advice else ()
        return [one for one in advice if one.action in self._actions]

    def _reroute(self, draft: Draft, advice: list[Advice]) -> bool:
        """Another endpoint comes first, since it may not have the primary's smaller model."""
        choices = [one for action in ("fail_over", "smaller_model") for one in advice if one.action == action]
        for one in choices:
            name = one.parameters["fallback"] if one.action == "fail_over" else None
            model = one.parameters["model"]
            if fallback := self._fallbacks.get(name or ""):
                if draft.send_to(fallback, model or fallback.model):
                    return True
            elif name:
                warn("the advice to fail over to %r is not applied; add that name to fallbacks", name)
            elif not model:
                warn(
                    "the advice %s is not applied; name its model or fallback in the agent's `advice:`",
                    one.action,
                )
            elif draft.use_model(model):
                return True
        return False

    def _admit(self, labels: Mapping[str, str], exchange: Exchange) -> bool:
        if not self._advice or "limit_concurrency" not in self._actions:
            return True
        limits = [one for one in self._allowed(labels) if one.action == "limit_concurrency"]
        exchange.on_end = self._advice._in_flight.admit(labels, limits)
        return exchange.on_end is not None


def _refuse(request: Any, code: int, kind: str, why: str) -> Plan:
    """The body suits both OpenAI's and Anthropic's form of an error."""
    body = {"type": "error", "error": {"type": kind, "message": f"inferslo: {why}"}}
    return Plan(request, refusal=library_of(request).Response(code, headers=NO_RETRY, json=body))
