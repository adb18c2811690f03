"""What the agents have diagnosed and recommend, and how much of it is being applied."""

from grafana_foundation_sdk.builders import dashboard, stat, timeseries
from grafana_foundation_sdk.builders import table as table_builder
from grafana_foundation_sdk.models import common as ui

from inferslo.catalogue import Spec
from inferslo.catalogue.advice import ACTIVE, AFFECTED, CAUSE, DEGRADED, ESTIMATED_P95
from inferslo.catalogue.requests import REQUESTS
from inferslo.exporters.dashboards.panels import UNKNOWN, Query, State, annotation, graph, number, verdict
from inferslo.exporters.dashboards.queries import (
    AGENTS,
    NOW,
    aggregate,
    most,
    or_zero,
    rate,
    ratio,
    series,
    total,
)
from inferslo.exporters.dashboards.tables import Column, table

COLOUR = "purple"
RECOMMENDED = series(ACTIVE, 'action!="none"')
_ADVICE = "slo_service, action, cause, scope"


def _scoped(expression: str) -> str:
    return f'label_replace({expression}, "scope", "all", "scope", "")'


def advice_verdict() -> stat.Panel:
    ignored = f"{RECOMMENDED} unless on (job, instance) {rate(DEGRADED, over=NOW)} > 0"
    return verdict(
        "Advice",
        "Whether a degraded mode is recommended now. Applied means that every agent which recommends one saw "
        "requests marked degraded in the last 5 minutes. Advice stands until the cause has gone, which is "
        "later than the symptoms.",
        [
            State("Not applied", "orange", ignored),
            State("Applied", COLOUR, RECOMMENDED),
            State("No mode helps", "orange", series(ACTIVE)),
            State("None stands", UNKNOWN, AGENTS),
        ],
        absent="No agent",
        per="slo_service",
    )


def cause() -> stat.Panel:
    found = aggregate("group", _scoped(series(CAUSE)), "slo_service, cause, scope")
    # A mode that works hides its cause from diagnosis, but the advice remembers it.
    hidden = aggregate("group", _scoped(series(ACTIVE)), "slo_service, cause, scope")
    return (
        number(
            "Cause",
            "What the agents find wrong now, or what standing advice is for, and which requests carry it. "
            "`inferslo advice` gives the evidence and example requests.",
            "none",
            Query(
                or_zero(f"{found} or {hidden}", "cause", "None found"), "{{cause}} {{scope}} {{slo_service}}"
            ),
            ((None, UNKNOWN), (1, "orange")),
            absent="No agent",
        )
        .text_mode(ui.BigValueTextMode.NAME)
        .color_mode(ui.BigValueColorMode.BACKGROUND_SOLID)
    )


def degraded_now() -> stat.Panel:
    return number(
        "Served degraded",
        "Of the last 5 minutes' requests. They may meet every objective, and their users still got less.",
        "percentunit",
        Query(ratio(rate(DEGRADED, over=NOW), rate(REQUESTS, over=NOW))),
        ((None, "text"), (1e-6, COLOUR)),
    ).decimals(0)


def recommendations() -> table_builder.Panel:
    def worst(spec: Spec) -> str:
        return most(_scoped(series(spec)), _ADVICE)

    agents = or_zero(total(_scoped(series(ACTIVE)), _ADVICE), "action", "No advice stands")
    return table(
        "Recommendations",
        "Estimates come from a model of recent requests, and the worst agent's is shown. The p95 is of the "
        "measure whose limit is missed. The action none says that no allowed mode would help. "
        "`inferslo advice` gives the parameters, such as the cap.",
        {"action": "Action", "slo_service": "Service", "scope": "Requests", "cause": "Cause"},
        [
            Column("Agents", agents),
            Column("Estimated p95", worst(ESTIMATED_P95), "s", 1, absent="-"),
            Column("Affected", worst(AFFECTED), "percentunit", 0, absent="-"),
        ],
        order=("Agents", "descending"),
        absent="No agent answers, so advice is unknown",
    ).height(5)


def over_time() -> list[timeseries.Panel]:
    causes = or_zero(total(series(CAUSE), "cause"), "cause")
    return [
        graph(
            "Share served degraded",
            "If it stays at 0 while advice stands, nothing applies the advice. If it stays up after the "
            "advice has lifted, the application has a limit of its own.",
            "percentunit",
            Query(ratio(rate(DEGRADED), rate(REQUESTS), "route"), "{{route}}"),
        ).axis_soft_max(1),
        graph(
            "Causes found",
            "How often each is found, over all agents and scopes. A cause leaves this graph as soon as a "
            "degraded mode hides its symptoms.",
            "short",
            Query(causes, "{{cause}}"),
            style="stacked",
        ).axis_soft_max(1),
    ]


def annotations() -> dashboard.AnnotationQuery:
    standing = aggregate("group", _scoped(RECOMMENDED), _ADVICE)
    return annotation("Advice", COLOUR, standing, "Advice: {{action}}", "cause,scope")
