"""The ledger's counters as metrics. Nothing here writes."""

from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import Metric

from inferslo.catalogue import Spec
from inferslo.catalogue.advice import DEGRADED
from inferslo.catalogue.objectives import BAD, COUNTING_SINCE, JUDGED, UNMEASURED
from inferslo.catalogue.requests import REQUESTS, TOKENS
from inferslo.exporters.metrics.budgets import objective_labels
from inferslo.exporters.metrics.exposition import family
from inferslo.ledger.counters import COSTS, LATE_LABELS, OUTCOME_LABELS, Counters
from inferslo.ledger.sums import Sum
from inferslo.records import Labels
from inferslo.slo.objective import Objective

_NOTHING = Sum(0.0, 0)


def stored_counter(counters: Counters, spec: Spec) -> Metric:
    return family(spec, counters.totals(spec).items())


def counter_metrics(counters: Counters, service: str, objectives: Sequence[Objective]) -> Iterator[Metric]:
    """Yield the counters of requests, tokens, cost and each objective's verdicts."""
    # Series are shown from zero, since Prometheus cannot see the step with which a series appears.
    requests = counters.totals(REQUESTS)
    scopes = dict.fromkeys(key[:-1] for key in requests)
    keys = [(*scope, outcome) for scope in scopes for outcome in OUTCOME_LABELS]
    yield family(REQUESTS, ((key, requests.get(key, 0.0)) for key in keys))
    for spec in (*TOKENS.values(), DEGRADED, UNMEASURED, *COSTS):
        yield stored_counter(counters, spec)
    for name, started_at in counters.start_times().items():
        labels = (*objective_labels(service, name), ("counter_id", counters.ids[name]))
        yield family(COUNTING_SINCE, [(labels, started_at)])
    for objective in objectives:
        identity = ("counter_id", counters.ids[objective.name])
        counted = counters.verdicts(objective)
        groups: dict[Labels, None] = dict.fromkeys(key[:-1] for key in counted)
        series = [
            (
                (*objective_labels(service, objective.name, group), late, identity),
                counted.get((*group, late), _NOTHING),
            )
            for group in (groups if objective.group_by else [()])
            for late in LATE_LABELS
        ]
        yield family(JUDGED, ((labels, sums.requests) for labels, sums in series))
        yield family(BAD, ((labels, sums.value) for labels, sums in series))
