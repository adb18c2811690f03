"""Follows each incident from its first finding to its end."""

from collections.abc import Sequence

from inferslo.advice.control.state import Incident, State, family_of
from inferslo.advice.evidence import Finding, Observation
from inferslo.advice.policy import Rule, overlap


def follow(
    state: State, observation: Observation, findings: Sequence[Finding], rules: Sequence[Rule]
) -> None:
    now = observation.now
    for finding in findings:
        family = family_of(finding.cause)
        same = [
            i for i in state.incidents if i.family == family and overlap(i.scope, finding.scope) is not None
        ]
        if not same:
            same = [
                Incident(
                    family=family,
                    scope=finding.scope,
                    since=finding.since,
                    started_at=now,
                    found_at=now,
                    changed_at=now,
                )
            ]
            state.incidents += same
        same[0].found_at = now
        same[0].findings = list({each.cause: each for each in (*same[0].findings, finding)}.values())
    state.incidents = [each for each in state.incidents if now - each.found_at < 180]
