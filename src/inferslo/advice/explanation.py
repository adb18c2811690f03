"""What an alert says of its cause and of what to do."""

from collections.abc import Sequence

from inferslo.advice.advice import Advice
from inferslo.advice.evidence import Finding
from inferslo.advice.policy import overlap
from inferslo.slo.alerts import AlertKey


def explain(key: AlertKey, findings: Sequence[Finding], active: Sequence[Advice]) -> dict[str, str]:
    """Return details for an alert: nothing if no finding is about it."""
    about = [finding for finding in findings if _concerns(finding, key)]
    if not about:
        return {}
    causes = {finding.cause for finding in about}
    if key.kind == "spend":  # Other groups have advice of their own.
        active = [advice for advice in active if overlap(advice.scope, about[0].scope) is not None]
    details = {
        "cause": about[0].cause,
        "diagnosis": " ".join(finding.summary for finding in about[:2]),
        "example_requests": ", ".join(about[0].examples),
        "advice": " ".join(advice.offer for advice in active if advice.action and advice.cause in causes),
    }
    return {name: text for name, text in details.items() if text}


def _concerns(finding: Finding, key: AlertKey) -> bool:
    if finding.alert is not None and key.kind == finding.alert.kind:
        return (finding.alert.objective, finding.alert.group) == (key.objective, key.group)
    if key.kind != "burn" or finding.cause == "spend":
        return finding.cause == key.kind
    group = dict(key.group)
    same_group = all(group.get(label, value) == value for label, value in finding.scope)
    return same_group and (not finding.objectives or key.objective in finding.objectives)
