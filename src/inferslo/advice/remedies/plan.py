"""Chooses the gentlest actions that are enough."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from inferslo.advice.advice import Action
from inferslo.advice.evidence import Cause, Finding
from inferslo.advice.policy import Rule, covers, overlap
from inferslo.advice.remedies.forecast import Step
from inferslo.advice.remedies.rows import meant_for
from inferslo.advice.remedies.situation import Situation
from inferslo.advice.remedies.tuning import TUNERS, Option, caps
from inferslo.records import Labels

_SLOW: tuple[Action, ...] = ("cap_output_tokens", "smaller_model", "fail_over", "limit_concurrency")

ACTIONS_BY_CAUSE: Mapping[Cause, tuple[Action, ...]] = {
    # Failing over comes last for overload: it moves every request, and the fallback may be the weaker.
    "queueing": ("queue_noncritical", "cap_output_tokens", "smaller_model", "limit_concurrency", "fail_over"),
    "long_prompts": ("isolate_long_prompts", "cap_output_tokens", "smaller_model", "limit_concurrency"),
    "slow_decode": _SLOW,
    "gpu_throttled": _SLOW,
    "cpu_throttled": ("disable_streaming", *_SLOW),
    "memory_pressure": ("isolate_long_prompts", "cap_output_tokens", "limit_concurrency", "fail_over"),
    "cold_start": ("fail_over",),
    "gpu_fault": ("fail_over",),
    "hung": ("fail_over",),
    "provider_errors": ("fail_over",),
    "spend": ("smaller_model", "cap_output_tokens"),
    "unknown": (),
}
"""For each cause, the actions that can help, the gentlest first."""


@dataclass(frozen=True, slots=True)
class Choice:
    rule: Rule
    step: Step
    cause: Cause

    @property
    def dependable(self) -> bool:
        """Whether an application that follows advice can be counted on to act on it."""
        action, parameters = self.step.action, self.step.parameters
        if action in ("queue_noncritical", "disable_streaming"):
            return self.rule.configured
        return any(value is not None for name, value in parameters.items() if name != "min_input_tokens")


def relied_on(choices: Sequence[Choice]) -> list[Step]:
    return [choice.step for choice in choices if choice.dependable]


def extend(
    situation: Situation, finding: Finding, rules: Sequence[Rule], held: Sequence[Choice], *, failed: bool
) -> list[Choice]:
    """Return what to add to the choices that are `held`, which may have `failed` in practice."""
    added: list[Choice] = []
    suggestions: list[Choice] = []
    for rule, scopes in _candidates(situation, finding, rules):
        chosen = [*held, *added]
        taken = [scope for each in chosen if each.step.action == rule.action for scope in each.step.scopes]
        scopes = tuple(s for s in scopes if all(overlap(s, other) is None for other in taken))
        first = rule.action == ACTIONS_BY_CAUSE[finding.cause][0] and all(
            each.cause != finding.cause for each in held
        )
        unfinished = (failed and not relied_on(added)) or not _is_enough(situation, finding, chosen)
        if not scopes or not (unfinished or (first and not relied_on(chosen))):
            continue
        if step := TUNERS[rule.action](Option(situation, finding, rule, scopes, relied_on(chosen))):
            choice = Choice(rule, step, finding.cause)
            (added if choice.dependable or first else suggestions).append(choice)
    return added if held or added else suggestions[:1]


def retuned(situation: Situation, finding: Finding, choice: Choice, held: Sequence[Choice]) -> Step | None:
    others = relied_on(
        [each for each in held if each is not choice and each.step.action != "limit_concurrency"]
    )
    return TUNERS[choice.step.action](Option(situation, finding, choice.rule, choice.step.scopes, others))


def next_lower(choice: Choice) -> Step | None:
    cap = choice.step.parameters.get("max_output_tokens", 0)
    lower = [each for each in caps(choice.rule) if each < cap]
    return replace(choice.step, parameters={"max_output_tokens": lower[0]}) if lower else None


def _is_enough(situation: Situation, finding: Finding, chosen: Sequence[Choice]) -> bool:
    steps = [step for step in relied_on(chosen) if step.action in ACTIONS_BY_CAUSE[finding.cause]]
    if finding.unit == "tokens":
        return any(step.action == "cap_output_tokens" for step in steps)
    if not steps:
        return False
    if situation.forecaster is None or steps[-1].action == "disable_streaming":
        return True
    return situation.forecaster.under(steps).worth_trying


def _candidates(
    situation: Situation, finding: Finding, rules: Sequence[Rule]
) -> list[tuple[Rule, tuple[Labels, ...]]]:
    """Return the rules in order of preference. Those that differ only in scope are tuned as one."""
    actions, batch = ACTIONS_BY_CAUSE[finding.cause], situation.rows.batch
    usable = [r for r in rules if r.action in actions and (not r.causes or finding.cause in r.causes)]
    groups: list[tuple[Rule, tuple[Labels, ...]]] = []
    for rule in sorted(usable, key=lambda rule: (not rule.causes, actions.index(rule.action))):
        scope = overlap(rule.scope, finding.scope)
        # A server that hangs logs nothing, so the lack of requests says nothing then.
        if scope is None or not (
            covers(scope, finding.scope) or finding.cause == "hung" or meant_for(batch, scope).any()
        ):
            continue
        plain = replace(rule, scope=())
        if groups and groups[-1][0] == plain:
            groups[-1] = (plain, (*groups[-1][1], scope))
        else:
            groups.append((plain, (scope,)))
    return groups
