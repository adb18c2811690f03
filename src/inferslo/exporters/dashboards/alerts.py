"""Alerts as the dashboards show them: the verdict, the list, the annotations and the runbooks."""

from grafana_foundation_sdk.builders import stat, text
from grafana_foundation_sdk.builders import table as table_builder
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.text import TextMode

from inferslo import runbooks
from inferslo.catalogue.objectives import FIRING, JUDGED, MAINTENANCE, STATE
from inferslo.exporters.dashboards import advice
from inferslo.exporters.dashboards.budgets import ON_TIME, Budgets, named_groups
from inferslo.exporters.dashboards.panels import UNKNOWN, State, annotation, verdict
from inferslo.exporters.dashboards.queries import (
    AGENTS,
    SERVICE,
    UNREACHABLE,
    aggregate,
    or_zero,
    rate,
    series,
)
from inferslo.exporters.dashboards.tables import COLOURED, Column, restyle, table
from inferslo.exporters.promql import select

_RUNBOOKS_ID = 1000
RUNBOOKS_URL = f"/d/inferslo-slos?viewPanel={_RUNBOOKS_ID}"

_COLOURS = {"page": "red", "ticket": "orange"}
_UNMEASURABLE = 'state="unmeasurable"'
_NOT_ADVICE = 'kind!="advice"'
"""Advice has a verdict and annotations of its own, which show even where it raises no alert."""
_HEADINGS = {
    "severity": "Severity",
    "kind": "Alert",
    "trigger": "Trigger",
    "slo_service": "Service",
    "objective": "Objective",
    "group": "Group",
    "instance": "Agent",
    "action": "First action",
}


def firing(*matchers: str) -> str:
    """Return the agents' open alerts, and those of the fleet rules that are not copies of them."""
    own = ('kind=~"burn|spend|agent_gone"', 'trigger!="uncounted"')
    fleet = select("ALERTS", SERVICE, *own, *matchers, alertstate="firing")
    both = named_groups(f"{series(FIRING, *matchers)} or {fleet}")
    placed = f'label_replace({both}, "instance", "fleet", "instance", "")'
    return aggregate("group", placed, "slo_service, kind, trigger, severity, objective, group, instance")


def service_verdict() -> stat.Panel:
    gone = f"last_over_time({AGENTS}[$__range]) unless on (slo_service) {AGENTS}"
    return verdict(
        "Verdict",
        "The worst thing that is true of each service now. Healthy means that requests were judged in the "
        "last 15 minutes, every agent answers, no alert or advice stands, no budget is spent "
        "and every objective can be measured. "
        "No traffic proves nothing.",
        [
            State("Paging", "red", firing('severity="page"')),
            State("Agent down", "orange", f"({UNREACHABLE}) or ({gone})"),
            State("Ticket open", "orange", firing(_NOT_ADVICE)),
            State("Advice stands", advice.COLOUR, advice.RECOMMENDED),
            State("Budget spent", "orange", f"{Budgets(groups=True).remaining} < -1e-9"),
            State("Unmeasurable", "orange", f"{series(STATE, _UNMEASURABLE)} == 1"),
            State("Maintenance", "blue", f"{series(MAINTENANCE)} == 1"),
            State("Healthy", "green", f"{rate(JUDGED, ON_TIME, over='15m')} > 0"),
            State("No traffic", UNKNOWN, AGENTS),
        ],
        absent="No agent",
        per="slo_service",
    )


def open_alerts() -> table_builder.Panel:
    listed = f'label_replace({or_zero(firing(), "kind")}, "action", "$1", "kind", "(.+)")'
    panel = table(
        "Open alerts",
        "Take the first action. An alert's name leads to the runbooks, and its agent to that agent's own "
        "copy. Alerts of the agent `fleet` come from the generated Prometheus rules.",
        _HEADINGS,
        [Column("", listed)],
        order=("Severity", "ascending"),
        absent="No agent answers, so alerts are unknown",
    )
    severities = {word: model.ValueMappingResult(word, colour) for word, colour in _COLOURS.items()}
    actions = {
        kind: model.ValueMappingResult(runbooks.first_action(kind).replace("`", ""))
        for kind in runbooks.kinds()
    }
    actions["none"] = model.ValueMappingResult("No alert is open.")
    here = f"{RUNBOOKS_URL}&${{__url_time_range}}&${{__all_variables}}"
    pages = {"Its status page": "", "Its runbook": "runbooks/${__data.fields.kind}"}
    # No label says whether an agent has TLS.
    there = [
        {"title": title + note, "url": f"{scheme}://${{__value.raw}}/{path}", "targetBlank": True}
        for scheme, note in (("http", ""), ("https", ", with TLS"))
        for title, path in pages.items()
    ]
    restyle(panel, "Severity", {"mappings": [model.ValueMap(severities)], "custom.width": 90, **COLOURED})
    restyle(panel, "Alert", {"links": [{"title": "Runbooks", "url": here}], "custom.width": 150})
    restyle(panel, "Trigger", {"custom.width": 90})
    restyle(panel, "Agent", {"links": there})
    for heading in ("Service", "Objective", "Group", "Agent"):
        restyle(panel, heading, {"custom.width": 150})
    restyle(panel, "First action", {"mappings": [model.ValueMap(actions)], "custom.wrapText": True})
    return panel.height(6)


def annotations() -> list[Builder[model.AnnotationQuery]]:
    def regions(severity: str) -> str:
        """One for an incident, however many agents see it."""
        alerts = firing(f'severity="{severity}"', _NOT_ADVICE)
        return aggregate("group", alerts, "slo_service, kind, objective, group")

    return [
        annotation(f"{word.title()}s", colour, regions(word), word.title() + ": {{kind}}", "objective,group")
        for word, colour in _COLOURS.items()
    ]


def runbook_pages() -> text.Panel:
    """Return a copy of the runbooks, since people often cannot reach the address that Prometheus scrapes."""
    return (
        text.Panel()
        .id(_RUNBOOKS_ID)
        .title("Runbooks")
        .description("What to do about each kind of alert.")
        .mode(TextMode.MARKDOWN)
        .content("\n".join(f"##{runbooks.as_markdown(kind)}" for kind in runbooks.kinds()))
        .height(14)
    )
