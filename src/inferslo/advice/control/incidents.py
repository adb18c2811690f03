"""Follows each incident from its first finding to its end."""

from collections.abc import Sequence

from inferslo.advice.control.recovery import is_over
from inferslo.advice.control.state import Departure, Incident, State, family_of
from inferslo.advice.control.steering import relax, steer
from inferslo.advice.evidence import Finding, Observation
from inferslo.advice.policy import Rule, overlap
from inferslo.advice.remedies.rows import meant_for, refused, share
from inferslo.advice.remedies.situation import Memory
from inferslo.advice.rows import arrivals, inside
from inferslo.units import MINUTE

_MAX_GAP_SECONDS = 6 * MINUTE
"""A longer gap between evaluations means that the agent was away. A backtest never leaves one."""
_RELAPSE_SECONDS = 10 * MINUTE
"""An incident that returns within this long was ended too soon."""
_MAX_OTHER_BAD_SHARE = 0.1


def follow(
    state: State, observation: Observation, findings: Sequence[Finding], rules: Sequence[Rule]
) -> None:
    now = observation.now
    if not 0 <= now - state.looked_at <= _MAX_GAP_SECONDS:
        state.watching_since = now
        for incident in state.incidents:
            incident.clear_since, incident.planned_at = None, 0.0
            incident.found_at, incident.changed_at = min(incident.found_at, now), now
    state.looked_at = now
    state.departures = [each for each in state.departures if now - each.at <= _RELAPSE_SECONDS]
    found = [
        (_incident_of(state, observation, each), each)
        for each in findings
        if not _caused_by_advice(state, observation, each)
    ]
    for incident in list(state.incidents):
        incident.applied = incident.applied or _is_applied(incident, observation)
        near = [each for each in state.published if overlap(each.scope, incident.scope) is not None]
        incident.memory.note(near, applied=incident.applied)
        if current := [finding for owner, finding in found if owner is incident]:
            incident.found_at, incident.clear_since = now, None
            steer(incident, observation, current, rules)
        elif is_over(incident, observation, state.watching_since):
            state.incidents.remove(incident)
            if incident.applied:
                state.departures.append(Departure(incident.family, incident.scope, now, incident.strikes))
        elif incident.applied and incident.clear_since is None:
            relax(incident, observation)


def _incident_of(state: State, observation: Observation, finding: Finding) -> Incident:
    def is_same(earlier: Incident | Departure) -> bool:
        return (
            earlier.family == family_of(finding.cause) and overlap(earlier.scope, finding.scope) is not None
        )

    incident = next(filter(is_same, state.incidents), None)
    if incident is None:
        incident = Incident(
            family=family_of(finding.cause),
            scope=finding.scope,
            memory=Memory.at_onset(observation, finding),
            started_at=observation.now,
            found_at=observation.now,
            changed_at=observation.now,
            strikes=max((each.strikes + 1 for each in state.departures if is_same(each)), default=0),
        )
        state.incidents.append(incident)
    return incident


def _is_applied(incident: Incident, observation: Observation) -> bool:
    batch = observation.recent.batch
    altered = batch.flag("degraded") & (arrivals(batch) >= incident.started_at)
    scopes = (scope for choice in incident.choices for scope in choice.step.scopes)
    return any((altered & meant_for(batch, scope)).any() for scope in scopes)


def _caused_by_advice(state: State, observation: Observation, finding: Finding) -> bool:
    """Whether the bad requests are just those that the advised concurrency limit refused."""
    limiting = any(each.action == "limit_concurrency" for each in state.published)
    alerted = any(key.kind == finding.cause for key in observation.alerts)
    if alerted or family_of(finding.cause) == "spend" or not (limiting or state.departures):
        return False
    rows = observation.recent.between(observation.now - 2 * MINUTE, observation.now)
    weight, ours = rows.weight * inside(rows.batch, finding.scope), refused(rows.batch)
    others = weight * ~ours * (rows.batch.ts > observation.now - MINUTE)
    return (
        bool(weight[ours].sum() > others[rows.bad].sum()) and share(others, rows.bad) < _MAX_OTHER_BAD_SHARE
    )
