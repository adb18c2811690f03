"""Chooses an incident's remedies, and revises them as it goes on."""

from collections.abc import Sequence
from dataclasses import replace

from inferslo.advice.control.state import Incident, Remedy
from inferslo.advice.evidence import Finding, Observation
from inferslo.advice.policy import Rule, covers
from inferslo.advice.remedies.forecast import Step
from inferslo.advice.remedies.plan import Choice, extend, next_lower, relied_on, retuned
from inferslo.advice.remedies.rows import refused, share
from inferslo.advice.remedies.situation import Situation
from inferslo.advice.remedies.wording import advise
from inferslo.advice.rows import inside
from inferslo.advice.sample import Sampled, percentile
from inferslo.units import MINUTE

_PLAN_SECONDS = 30
_EARLY_SECONDS = MINUTE
"""This early in an incident every evaluation plans again, since each adds much to the load estimate."""
_PROOF_SECONDS = 2 * MINUTE
"""How long an action gets to show that it works."""
_RELAX_SECONDS = 5 * MINUTE
_SPARE_LOAD = 0.2
"""How far the load may seem to move before a cap follows, since each reading of it is rough."""
_MIN_BAD_ROWS, _MIN_BAD_SHARE = 5, 0.15
_DRAINING_RATIO = 0.75
"""A backlog is draining if median latency fell below this share of what it was 45 seconds ago."""


def steer(
    incident: Incident, observation: Observation, findings: Sequence[Finding], rules: Sequence[Rule]
) -> None:
    now, named = observation.now, {each.cause for each in incident.findings}
    # An early `unknown` is answered by the cause that is found next.
    earlier = [each for each in incident.findings if each.cause != "unknown"]
    incident.findings = list({each.cause: each for each in (*earlier, *findings)}.values())
    due = now - incident.planned_at >= _PLAN_SECONDS or now - incident.started_at <= _EARLY_SECONDS
    for finding in findings:
        if finding.cause not in named or (due and finding is findings[0]):
            _plan(incident, observation, finding, rules, new=finding.cause not in named)
            incident.planned_at = now


def relax(incident: Incident, observation: Observation) -> None:
    """Raise a cap that a lighter load no longer calls for."""
    now = observation.now
    if incident.family == "spend":
        return
    if incident.escalated or now - incident.changed_at < _RELAX_SECONDS or now - incident.planned_at < MINUTE:
        return
    incident.planned_at = now
    for choice in incident.choices:
        if choice.step.action == "cap_output_tokens":
            finding = next(each for each in incident.findings if each.cause == choice.cause)
            situation = Situation(observation, incident.memory, choice.cause)
            situation.assume_highest_load()
            step = retuned(situation, finding, choice, incident.choices) if situation.fresh_server else None
            if step and _size(step) > _size(choice.step):
                choices = [replace(each, step=step) if each is choice else each for each in incident.choices]
                _adopt(incident, situation, finding, choices)


def _plan(
    incident: Incident, observation: Observation, finding: Finding, rules: Sequence[Rule], *, new: bool
) -> None:
    if incident.family == "spend" and not covers(incident.scope, finding.scope):
        wider = tuple(pair for pair in incident.scope if pair in finding.scope)
        incident.scope = incident.memory.served = wider
        incident.memory.trouble_load = 0.0
        incident.remedies = [each for each in incident.remedies if not _inside(each, finding)]
    elif incident.family == "spend" and incident.applied and relied_on(incident.choices):
        return  # The requests no longer show what they would cost without it.
    elif _has_spread(incident, observation, finding):
        incident.scope, incident.memory.served, incident.remedies = finding.scope, (), []
    situation = Situation(observation, incident.memory, finding.cause)
    if not (incident.applied or finding.unit):
        situation.note_symptoms()
    if not incident.applied or incident.memory.server is None:
        situation.fit()
    held = incident.choices
    failed = incident.applied and incident.family != "spend" and _has_failed(incident, situation)
    if failed:
        incident.escalated = True
        situation.assume_full(relied_on(held))
    choices = [_tightened(situation, finding, each, held, failed) for each in held]
    # Advice that nobody applies cannot have proved too little.
    if incident.applied or new or not relied_on(held):
        choices += extend(situation, finding, rules, choices, failed=failed and choices == held)
    _adopt(incident, situation, finding, choices)


def _inside(remedy: Remedy, finding: Finding) -> bool:
    return all(covers(finding.scope, scope) for scope in remedy.choice.step.scopes)


def _tightened(
    situation: Situation, finding: Finding, choice: Choice, held: Sequence[Choice], failed: bool
) -> Choice:
    forecaster = situation.forecaster
    if choice.step.action == "limit_concurrency" and failed:
        most = max(_size(choice.step) * 3 // 4, 1)
        parameters = {"max_concurrency": most, **choice.rule.parameters}
        return replace(choice, step=replace(choice.step, parameters=parameters))
    if choice.step.action != "cap_output_tokens" or forecaster is None:
        return choice
    forecast = forecaster.under(relied_on(held))
    drains = forecast.refused_share or forecast.load <= situation.load_that_drains(forecaster) + _SPARE_LOAD
    if not failed and forecast.worth_trying and drains:
        return choice
    step = retuned(situation, finding, choice, held)
    if step is None or _size(step) >= _size(choice.step):
        step = next_lower(choice) if failed else None
    return replace(choice, step=step) if step else choice


def _size(step: Step) -> int:
    return int(step.parameters.get("max_output_tokens") or step.parameters.get("max_concurrency") or 0)


def _has_failed(incident: Incident, situation: Situation) -> bool:
    """Whether many requests are still bad well after the last change, and no backlog is draining."""
    now = situation.now
    if now - incident.changed_at < _PROOF_SECONDS or not incident.remedies:
        return False
    rows = situation.rows.where(~refused(situation.rows.batch))
    earlier, last = (rows.between(stop - 30, stop) for stop in (now - 45, now))
    was, seconds = (percentile(each.batch.latency_seconds, each.weight, 50) or 0 for each in (earlier, last))
    return _many_bad(last) and seconds >= _DRAINING_RATIO * was


def _has_spread(incident: Incident, observation: Observation, finding: Finding) -> bool:
    """Whether requests outside the incident's scope are bad too, so that a wider finding is no mere noise."""
    now = observation.now
    if covers(incident.scope, finding.scope) or now - incident.changed_at < _PROOF_SECONDS:
        return False
    last = observation.recent.between(now - 30, now)
    return incident.applied and _many_bad(last.where(~inside(last.batch, incident.scope)))


def _many_bad(rows: Sampled) -> bool:
    return bool(rows.bad.sum() >= _MIN_BAD_ROWS) and share(rows.weight, rows.bad) > _MIN_BAD_SHARE


def _adopt(incident: Incident, situation: Situation, finding: Finding, choices: list[Choice]) -> None:
    if choices != incident.choices:
        incident.changed_at = situation.now
    # Budgets share a cause, and one's figures must not replace those that another's remedy was chosen for.
    kept = [each for each in incident.remedies if finding.unit or each.choice.cause != finding.cause]
    incident.remedies = [
        next((remedy for remedy in kept if remedy.choice == choice), None)
        or Remedy(choice=choice, advice=advise(situation, finding, choice, choices))
        for choice in choices
    ]
