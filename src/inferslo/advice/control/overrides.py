"""An operator's overrides: an action forced or vetoed for a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from inferslo.advice.advice import Action
from inferslo.advice.policy import ACTIONS, PARAMETERS, USUAL_CAP, Policy, Rule, covers, overlap
from inferslo.records import LABELS, Labels
from inferslo.units import rfc3339

_DESTINATIONS = ("fallback", "model")


@dataclass(frozen=True, slots=True, kw_only=True)
class Override:
    kind: Literal["force", "veto"]
    action: Action | None
    """None vetoes every action."""
    scope: Labels = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    until: float

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "action": self.action,
            "scope": dict(self.scope),
            "parameters": dict(self.parameters),
            "until": rfc3339(self.until),
        }


def check_action(action: object) -> None:
    if action not in ACTIONS:
        raise ValueError(f"{action} is not an action; use one of: {', '.join(ACTIONS)}")


def check_until(until: float, now: float) -> None:
    if not (math.isfinite(until) and until > now):
        raise ValueError("the override would already be over; give a time that lies ahead")


def forces(
    policy: Policy, action: Action, scope: Labels, parameters: Mapping[str, Any], until: float
) -> list[Override]:
    """Return an override that forces the action, for each part of the scope where the policy allows it."""
    check_action(action)
    if not policy.enabled:
        raise ValueError("advice is switched off; set advice.enabled to true in the configuration")
    for label, value in scope:
        if label not in LABELS or not (isinstance(value, str) and value):
            raise ValueError(f"the scope cannot use {label}; give text for any of: {', '.join(LABELS)}")
    rules = [rule for rule in policy.rules if rule.action == action]
    if not rules:
        raise ValueError(f"{action} is not allowed; add it to advice.actions in the configuration")
    here = [(rule, shared) for rule in rules if (shared := overlap(rule.scope, scope)) is not None]
    if not here:
        raise ValueError(f"{action} is not allowed in that scope; widen its match in the configuration")
    given = _checked(action, parameters)
    found: dict[Labels, Override] = {}
    for rule, shared in here:
        if shared not in found and _names_destinations(rule, given):
            complete = _completed(action, {**rule.parameters, **given})
            found[shared] = Override(
                kind="force", action=action, scope=shared, parameters=complete, until=until
            )
    if not found:
        asked = " with ".join(f"{name} {given[name]}" for name in _DESTINATIONS if name in given)
        raise ValueError(f"the configuration does not name {asked} for {action}; add it to advice.actions")
    return list(found.values())


def allowed(policy: Policy, action: Action | None, scope: Labels, parameters: Mapping[str, Any]) -> bool:
    """Return whether the policy, which may have changed in a restart, still allows this."""
    return policy.enabled and any(
        rule.action == action and covers(rule.scope, scope) and _names_destinations(rule, parameters)
        for rule in policy.rules
    )


def _names_destinations(rule: Rule, parameters: Mapping[str, Any]) -> bool:
    return all(parameters.get(name) in (None, rule.parameters.get(name)) for name in _DESTINATIONS)


def _checked(action: Action, parameters: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in parameters.items() if value is not None}
    for name, value in given.items():
        if name not in PARAMETERS[action]:
            fix = f"it takes {' and '.join(PARAMETERS[action])}" if PARAMETERS[action] else "leave it out"
            raise ValueError(f"{action} has no parameter {name}; {fix}")
        if name == "priorities":
            if not (isinstance(value, list) and value and all(isinstance(v, str) and v for v in value)):
                raise ValueError('priorities is not a list of names; write ["low"], for example')
        elif name not in _DESTINATIONS and not (type(value) is int and 0 < value < 2**31):
            raise ValueError(f"{name} is not a whole number above zero; write 64, for example")
    return given


def _completed(action: Action, known: Mapping[str, Any]) -> dict[str, Any]:
    known = {"max_output_tokens": USUAL_CAP, **dict.fromkeys(_DESTINATIONS), **known}
    for name in PARAMETERS[action]:
        if name not in known:
            raise ValueError(f"{action} needs {name}; give it among the parameters, or in the configuration")
    return {name: known[name] for name in PARAMETERS[action]}
