"""Turns findings and an operator's overrides into episodes of advice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from inferslo.advice.advice import Action, Advice
from inferslo.advice.control import overrides
from inferslo.advice.control.incidents import follow
from inferslo.advice.control.overrides import Override
from inferslo.advice.control.state import State
from inferslo.advice.evidence import HARDWARE_COST_KEY, Cause, Finding, Observation
from inferslo.advice.policy import Policy, overlap
from inferslo.records import Labels
from inferslo.units import rfc3339

Key = tuple[Action | Cause, Labels]


class Controller:
    """Each method that changes the advice returns the episodes that end, then those that start."""

    def __init__(self, policy: Policy, state: bytes | None = None) -> None:
        self._policy = policy
        self._state = State.decoded(state)

    @property
    def active(self) -> Sequence[Advice]:
        return tuple(self._state.published)

    @property
    def engaged(self) -> bool:
        """Whether `update` must be called even though nothing is found."""
        return bool(self._state.incidents or self._state.overrides or self._state.published)

    @property
    def has_service_incident(self) -> bool:
        """Like `engaged`, but ignoring spend incidents, which may last for weeks of good service."""
        state = self._state
        return (
            self.may_hide_symptoms
            or bool(state.overrides)
            or any(i.family != "spend" for i in state.incidents)
        )

    @property
    def may_hide_symptoms(self) -> bool:
        """Whether a degraded mode may be why the requests look good."""
        return any(advice.cause != "spend" for advice in self._state.published)

    @property
    def findings(self) -> list[Finding]:
        """Each incident's latest findings. They survive a restart."""
        return [finding for incident in self._state.incidents for finding in incident.findings]

    @property
    def overrides(self) -> list[dict[str, Any]]:
        return [override.as_json() for override in self._state.overrides]

    def state(self) -> bytes:
        return self._state.encoded()

    def shift(self, seconds: float) -> None:
        """Follow a step of the clock, which must neither cut an override short nor prolong it."""
        state = self._state
        state.overrides = [replace(each, until=each.until + seconds) for each in state.overrides]
        state.departures = [replace(each, at=each.at + seconds) for each in state.departures]
        for incident in state.incidents:
            incident.started_at += seconds
            incident.found_at += seconds

    def update(self, observation: Observation, findings: Sequence[Finding]) -> list[Advice]:
        self._prune(observation.now)
        if self._policy.enabled:
            rules = [rule for rule in self._policy.rules if not self._vetoed(rule.action)]
            follow(self._state, observation, findings, rules)
        return self._publish(observation.now)

    def force(
        self, action: Action, scope: Labels, parameters: Mapping[str, Any], until: float, now: float
    ) -> list[Advice]:
        overrides.check_until(until, now)
        new = overrides.forces(self._policy, action, scope, parameters, until)
        self._state.overrides = [
            old
            for old in self._state.overrides
            if old.action != action or (old.kind == "force" and all(old.scope != n.scope for n in new))
        ] + new
        return self._apply_overrides(now)

    def veto(self, action: Action | None, until: float, now: float) -> list[Advice]:
        """Stop recommending an action, or with None every action. Causes are still reported."""
        overrides.check_until(until, now)
        self._withdraw(action)
        self._state.overrides.append(Override(kind="veto", action=action, until=until))
        return self._apply_overrides(now)

    def release(self, action: Action | None, now: float) -> list[Advice]:
        """End the overrides of an action, or with None all of them."""
        self._withdraw(action)
        return self._apply_overrides(now)

    def _withdraw(self, action: Action | None) -> None:
        if action is not None:
            overrides.check_action(action)
        self._state.overrides = [each for each in self._state.overrides if action not in (None, each.action)]

    def _vetoed(self, action: Action | None) -> bool:
        return any(each.kind == "veto" and each.action in (None, action) for each in self._state.overrides)

    def _allowed(self, wanted: Advice | Override) -> bool:
        return overrides.allowed(self._policy, wanted.action, wanted.scope, wanted.parameters)

    def _apply_overrides(self, now: float) -> list[Advice]:
        self._prune(now)
        for incident in self._state.incidents:
            incident.planned_at = 0.0
        return self._publish(now)

    def _prune(self, now: float) -> None:
        state = self._state
        state.overrides = [
            each
            for each in state.overrides
            if each.until > now and (each.kind == "veto" or self._allowed(each))
        ]
        if not self._policy.enabled:
            state.incidents.clear()
        for incident in state.incidents:
            incident.remedies = [
                remedy
                for remedy in incident.remedies
                if all(self._allowed(each) and not self._vetoed(each.action) for each in remedy.advice)
            ]

    def _publish(self, now: float) -> list[Advice]:
        before = {_key(advice): advice for advice in self._state.published}
        after = {
            key: replace(advice, started_at=before[key].started_at if key in before else now)
            for key, advice in self._wanted(now).items()
        }
        self._state.published = list(after.values())
        ended = [replace(advice, ended_at=now) for key, advice in before.items() if key not in after]
        return ended + [advice for key, advice in after.items() if key not in before]

    def _wanted(self, now: float) -> dict[Key, Advice]:
        wanted: dict[Key, Advice] = {}
        for incident in self._state.incidents:
            for advice in chain.from_iterable(remedy.advice for remedy in incident.remedies):
                wanted.setdefault(_key(advice), advice)
        for override in self._state.overrides:
            if override.kind == "force" and override.action is not None:
                own = wanted.get((override.action, override.scope))
                wanted[override.action, override.scope] = Advice(
                    action=override.action,
                    cause=own.cause if own else "unknown",
                    scope=override.scope,
                    parameters=override.parameters,
                    reason="An operator, or an alert that names it, forced it.",
                    exit_condition=f"Ends at {rfc3339(override.until)}, or when an operator releases it.",
                    forced=True,
                    started_at=now,
                )
        actions = list(wanted.values())
        for incident in self._state.incidents:
            near = [each for each in actions if overlap(each.scope, incident.scope) is not None]
            for finding in incident.findings:
                if all(each.cause != finding.cause for each in near):
                    wanted[finding.cause, incident.scope] = Advice(
                        action=None,
                        cause=finding.cause,
                        scope=incident.scope,
                        reason=f"{finding.summary} {_why_nothing(finding, near)}",
                        exit_condition="Ends with the incident.",
                        started_at=now,
                    )
        return wanted


def _why_nothing(finding: Finding, in_force: Sequence[Advice]) -> str:
    if finding.cause == "unknown":
        return "Without a cause, no action is advised."
    if HARDWARE_COST_KEY in finding.evidence:
        return "Only a higher limit or less hardware would help."
    return f"No allowed action would {'add to the advice in force' if in_force else 'help'}."


def _key(advice: Advice) -> Key:
    return advice.action or advice.cause, advice.scope
