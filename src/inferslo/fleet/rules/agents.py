"""Alerts about the agents: that they are gone, and whatever else they raise themselves."""

from collections.abc import Iterator

from inferslo import runbooks
from inferslo.catalogue.objectives import FIRING
from inferslo.catalogue.self_health import INFO, LAST_REQUEST, STARTED
from inferslo.cost.spend.budget import KIND, UNCOUNTED
from inferslo.exporters import recorded
from inferslo.exporters.promql import one_of, relabel
from inferslo.fleet.rules import spend
from inferslo.fleet.rules.scope import Rule, Scope, lines, wrap
from inferslo.slo.traffic import refused, stopped
from inferslo.units import MINUTE

_FLEET_KINDS = (
    "burn",
    "no_data",
    "rejected_lines",
    "spend",
    "agent_gone",
    "agent_alert",
    stopped.KIND,
    refused.KIND,
)
_TARGET = "on (job, instance)"
_GONE_AFTER = "5m"
_FORGOTTEN_AFTER = "1d"
_PAGE_BEFORE_NO_DATA = "7m"
_NEW_AGENT_SECONDS = 15 * MINUTE


def presence_rules(scope: Scope, all_gone_severity: str) -> Iterator[Rule]:
    yield scope.record(recorded.AGENTS, f"count({scope.scraped(INFO)}) or vector(0)")
    yield from _gone(scope, all_gone_severity)


def relay_rules(scope: Scope) -> Iterator[Rule]:
    yield _no_data(scope)
    yield scope.alert(
        "rejected_lines",
        wrap(f"count {scope.by('severity')}", _firing(scope, 'kind="rejected_lines"')),
        "{{ $value }} of the agents cannot read many of their log lines, so no budget counts them; "
        "`inferslo inspect` on the log says why",
    )
    blind = _firing(scope, f'kind="{KIND}"', f'trigger="{UNCOUNTED}"')
    yield scope.alert(
        KIND,
        wrap(f"count {scope.by('severity', 'objective', 'trigger')}", blind),
        "on {{ $value }} of the agents, most requests have no price or token count, "
        "so {{ $labels.objective }} cannot tell what is spent",
    )
    yield from spend.alert_rules(scope)
    yield from _relayed(scope)


def _gone(scope: Scope, all_gone_severity: str) -> Iterator[Rule]:
    live = scope.scraped(INFO)
    known = f"last_over_time({live}[{_FORGOTTEN_AFTER}])"
    # A pod that was scaled down leaves service discovery, and so has no `up` at all.
    unreachable = lines(
        f"group {scope.by('job', 'instance')} ({known})", f"and {_TARGET} up == 0", f"and on () {live}"
    )
    yield scope.alert(
        "agent_gone",
        unreachable,
        f"the agent at {{{{ $labels.instance }}}} has not answered Prometheus for {_GONE_AFTER}, "
        "so the fleet's budgets and alerts lack its requests",
        wait=_GONE_AFTER,
        severity="ticket",
        extent="one",
    )
    yield scope.alert(
        "agent_gone",
        lines(f"group {scope.by()} ({known})", f"unless on () {live}"),
        f"no agent of {{{{ $labels.slo_service }}}} has answered Prometheus for {_GONE_AFTER}, "
        "so nothing is watching its objectives",
        wait=_GONE_AFTER,
        severity=all_gone_severity,
        extent="all",
    )


def _firing(scope: Scope, *matchers: str) -> str:
    """The agents' open alerts, which a restart or a failed scrape does not end."""
    series = scope.scraped(FIRING, *matchers)
    return lines(
        series, f"or (last_over_time({series}[{_GONE_AFTER}]) unless {_TARGET} {scope.scraped(INFO)})"
    )


def _no_data(scope: Scope) -> Rule:
    """The fleet has no data when every agent says so. One idle replica raises no alert."""
    service, objective = (_firing(scope, 'kind="no_data"', m) for m in ('objective=""', 'objective!=""'))
    # An agent's stopped-traffic page replaces its no-data alert, so it counts here. The fleet's history may
    # show that silence to be usual.
    paging = f"{scope.scraped(FIRING, kind=stopped.KIND)} offset {_PAGE_BEFORE_NO_DATA}"
    paging = relabel(f"({scope.scraped(FIRING, kind=stopped.KIND)} and {paging})", "severity", "ticket")
    service = lines(service, f"or {paging}")
    # An agent that has only just joined a silent fleet has not had time to agree.
    settling = (
        f"{scope.scraped(STARTED)} > time() - {_NEW_AGENT_SECONDS} unless {scope.scraped(LAST_REQUEST)}"
    )
    hearing = lines(scope.scraped(INFO), f"unless {_TARGET} ({settling})", wrap(f"unless {_TARGET}", service))
    by = scope.by("severity", "objective")
    unjudged = wrap(f"count {by}", wrap("", objective), wrap(f"unless {_TARGET}", service))
    expression = lines(
        wrap(f"count {by}", service),
        wrap("unless on ()", hearing),
        f"or {unjudged} >= on () group_left () {wrap('count', hearing)}",
    )
    return scope.alert(
        "no_data",
        lines(wrap("", expression), f"unless on () {scope.firing(stopped.KIND)}"),
        "{{ with $labels.objective }}{{ . }} has judged no request on any agent, though requests are arriving"
        "{{ else }}no agent has read a request for unusually long: "
        "the service is idle or down, or its log is not arriving{{ end }}",
    )


def _relayed(scope: Scope) -> Iterator[Rule]:
    summary = (
        "the agent at {{ $labels.instance }} reports {{ $labels.kind }}"
        "{{ with $labels.objective }} for {{ . }}{{ end }}{{ with $labels.group }} ({{ . }}){{ end }}; "
        "its status page has the figures"
    )
    kinds = [kind for kind in runbooks.kinds() if kind not in _FLEET_KINDS]
    for kind in kinds:
        yield scope.alert(kind, _firing(scope, f'kind="{kind}"'), summary)
    # An alert's name cannot come from a label, so the kinds that a newer agent adds share one.
    unknown = _firing(scope, one_of("kind", (*_FLEET_KINDS, *kinds)).replace("=~", "!~"))
    yield scope.alert("agent_alert", unknown, summary, agent_kind="{{ $labels.kind }}")
