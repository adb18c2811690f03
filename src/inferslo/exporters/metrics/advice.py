"""Gauges for the causes that are found and the advice that stands."""

from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import Metric

from inferslo.advice.advice import Advice
from inferslo.advice.evidence import Cause, Finding
from inferslo.catalogue import advice as names
from inferslo.exporters.metrics.exposition import family
from inferslo.records import Labels
from inferslo.slo.alerts import group_text


def advice_metrics(service: str, findings: Sequence[Finding], active: Sequence[Advice]) -> Iterator[Metric]:
    def labels(cause: Cause, scope: Labels, action: str = "") -> Labels:
        named = {"slo_service": service, "action": action, "cause": cause, "scope": group_text(scope)}
        return tuple((name, value) for name, value in named.items() if value)

    yield family(names.CAUSE, {labels(finding.cause, finding.scope): 1 for finding in findings}.items())
    estimates = {labels(one.cause, one.scope, one.action or "none"): one.estimate for one in active}
    yield family(names.ACTIVE, ((key, 1) for key in estimates))
    yield family(names.ESTIMATED_P95, ((key, one.p95_after_seconds) for key, one in estimates.items() if one))
    yield family(names.AFFECTED, ((key, one.affected_share) for key, one in estimates.items() if one))
