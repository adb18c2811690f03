"""PromQL for the agents that a dashboard's variables select.

Counts are summed before they are divided, so every expression is as right for a fleet as for one agent.
"""

from inferslo.catalogue import Spec
from inferslo.catalogue.self_health import INFO
from inferslo.exporters.promql import relabel, select

JOB, SERVICE, INSTANCE = 'job=~"$job"', 'slo_service=~"$service"', 'instance=~"$instance"'
AGENTS = select(INFO.name, JOB, INSTANCE, SERVICE)
UNREACHABLE = f"last_over_time({AGENTS}[1d]) and on (job, instance) {select('up', JOB, INSTANCE)} == 0"
"""A pod that was scaled down has no `up` at all, so it is not among these."""
RATE_INTERVAL = "$__rate_interval"
NOW = "5m"
"""The window of a headline figure, which must not change with the time range."""


def series(spec: Spec, *matchers: str, suffix: str = "") -> str:
    service = (SERVICE,) if "slo_service" in spec.labels else ()
    return select(spec.name + suffix, JOB, INSTANCE, *service, *matchers)


def gauge(spec: Spec, *matchers: str) -> str:
    return _of_service(spec, series(spec, *matchers))


def rate(spec: Spec, *matchers: str, over: str = RATE_INTERVAL, suffix: str = "") -> str:
    return _of_service(spec, f"rate({series(spec, *matchers, suffix=suffix)}[{over}])")


def in_range(spec: Spec, *matchers: str) -> str:
    """Return a counter's growth over the dashboard's time range, with agents that have since gone."""
    grown = f"increase({series(spec, *matchers)}[$__range])"
    return _of_service(spec, grown, f"last_over_time({AGENTS}[$__range])")


def events(spec: Spec, *matchers: str) -> str:
    """Return a rare counter's growth in one step, even where the first event is what created its series."""
    counter, earlier = series(spec, *matchers), "offset $__interval"
    born = f"({counter} unless {counter} {earlier}) and on (job, instance) {AGENTS} {earlier}"
    return f"(({born}) or {_of_service(spec, f'increase({counter}[$__interval])')})"


def total(expression: str, by: str = "") -> str:
    return aggregate("sum", expression, by)


def most(expression: str, by: str = "") -> str:
    return aggregate("max", expression, by)


def aggregate(operator: str, expression: str, by: str = "") -> str:
    return f"{operator} by ({by}) ({expression})" if by else f"{operator}({expression})"


def ratio(part: str, whole: str, by: str = "") -> str:
    """With nothing to divide by, the result is absent rather than zero or NaN."""
    return f"{total(part, by)} / ({total(whole, by)} > 0)"


def percentile(spec: Spec, share: float, by: str = "", over: str = RATE_INTERVAL) -> str:
    buckets = total(rate(spec, over=over, suffix="_bucket"), f"le, {by}" if by else "le")
    return f"(histogram_quantile({share}, {buckets}) >= 0)"  # The comparison drops an idle route's NaN.


def or_zero(expression: str, label: str = "", word: str = "none") -> str:
    """Show 0 where an agent answers and has no such series. With no agent there is still no data."""
    zero = f"0 * group({AGENTS})"
    return f"({expression}) or on () {relabel(zero, label, word) if label else f'({zero})'}"


def or_unnamed(expression: str, *labels: str) -> str:
    """Give words to labels that the log lacks."""
    for label in labels:
        expression = f'label_replace({expression}, "{label}", "(no {label})", "{label}", "")'
    return expression


def _of_service(spec: Spec, expression: str, agents: str = AGENTS) -> str:
    """Most metrics do not name their service, so they are matched to it through their agent."""
    if "slo_service" in spec.labels:
        return expression
    return f"({expression} and on (job, instance) {agents})"
