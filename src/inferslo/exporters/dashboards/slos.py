"""SLOs and budgets: is anything wrong, how fast is the budget going, and where."""

from inferslo.catalogue.objectives import BAD, BLIND, JUDGED
from inferslo.catalogue.requests import REQUESTS
from inferslo.exporters.dashboards import advice, alerts
from inferslo.exporters.dashboards.budgets import OBJECTIVE, ON_TIME, TARGET, Budgets, named_groups
from inferslo.exporters.dashboards.frame import Board, Line
from inferslo.exporters.dashboards.inference import FAILED
from inferslo.exporters.dashboards.panels import Query, Steps, graph, limit, number, rising
from inferslo.exporters.dashboards.queries import NOW, RATE_INTERVAL, rate, ratio, series, total
from inferslo.exporters.dashboards.tables import Column, table
from inferslo.units import DAY, HOUR

_NAME = "{{objective}} ({{slo_service}})"
_LEFT: Steps = ((None, "red"), (0, "orange"), (0.25, "green"))
_BURN = rising(1, 6)
_WHOLE, _GROUPED = Budgets(), Budgets(groups=True)
_UNSEEN = f"{total(named_groups(series(BLIND)), f'{OBJECTIVE}, group')} or 0 * {_GROUPED.judged}"


def board() -> Board:
    return Board(
        "slos",
        "SLOs and budgets",
        "Start here: what is firing and why, how much of each error budget is left, and where it is going.",
        [_headline(), [alerts.open_alerts()], _budgets()],
        {
            "How fast is the budget going?": _burning(),
            "Where are the bad requests?": _breakdowns(),
            "What to do": [[alerts.runbook_pages()]],
        },
        since="now-6h",
    )


def _headline() -> Line:
    return [
        alerts.service_verdict().height(5),
        advice.cause(),
        number(
            "Budget left",
            "Of the bad requests that the target allows in its window. Below 0, the objective is missed.",
            "percentunit",
            Query(f"sort({_WHOLE.remaining})", _NAME),
            _LEFT,
        ).decimals(1),
        number(
            "Burn rate, last 5 minutes",
            "At 1 the budget lasts exactly its window; at 30 a month's goes in a day. "
            "Below 1 while a page is open, the incident is ending.",
            "suffix:x",
            Query(f"sort_desc({_WHOLE.burn_rate(NOW)})", _NAME),
            _BURN,
        ).decimals(1),
    ]


def _budgets() -> Line:
    def burn(over: str) -> Column:
        return Column(f"Burn, {over}", _GROUPED.burn_rate(over), "suffix:x", 1, _BURN)

    soon: Steps = ((None, "red"), (6 * HOUR, "orange"), (3 * DAY, "text"))
    columns = [
        Column("Target", _GROUPED.target, "percentunit", 3),
        Column("Achieved", _GROUPED.good_share, "percentunit", 3),
        Column("Budget left", _GROUPED.remaining, "percentunit", 1, _LEFT),
        Column("Bad", _GROUPED.bad, "locale", 0),
        Column("Judged", _GROUPED.judged, "locale", 0),
        Column("Unmeasurable", _UNSEEN, "locale", 0, ((None, "text"), (1, "orange"))),
        burn("1h"),
        burn("6h"),
        Column("Empty in", _GROUPED.seconds_left("1h"), "dtdurations", steps=soon, absent="-"),
    ]
    meaning = (
        "Each objective and group over its own window, whatever the time range. One group can be spent while "
        "the whole is not. Empty in assumes the last hour's pace, and is blank unless that burns faster than "
        "1. Without the generated Prometheus rules, a replaced pod's requests are missing. Unmeasurable "
        "requests are in no budget, since their source cannot show them bad: the status page says why."
    )
    labels = {"slo_service": "Service", "objective": "Objective", "group": "Group"}
    return [table("Objectives", meaning, labels, columns, order=("Budget left", "ascending"))]


def _burning() -> list[Line]:
    return [
        [
            graph(
                "Burn rate",
                "Both lines above the dashed 1: it is burning now. The hour high and the 5 minutes low: "
                "it has stopped, and the hour will follow.",
                "suffix:x",
                *(Query(_WHOLE.burn_rate(over), f"{_NAME}, {over}") for over in (NOW, "1h")),
                lines_at=limit(1),
            ),
            graph(
                "Budget left over time",
                "A cliff is an incident, and a steady slope a service that is a little too bad all the time. "
                "A step up is an old incident leaving the window, a new period, or a replaced pod.",
                "percentunit",
                Query(_WHOLE.remaining, _NAME),
                lines_at=limit(0),
                calcs=("last", "min"),
            ).axis_soft_max(1),
        ],
        [
            graph(
                "Bad share against the allowance",
                "The budget shrinks while an objective is above its dashed line. A gap is no traffic.",
                "percentunit",
                Query(_WHOLE.bad_share(RATE_INTERVAL), _NAME),
                Query(f"1 - {TARGET}", f"{_NAME}, allowed"),
                dashed="/, allowed$/",
            ),
            graph(
                "Requests judged",
                "With few requests, one failure is a large share. If one objective falls to 0 alone, its "
                "match no longer fits the log, its measure is missing, or it is in maintenance.",
                "reqps",
                Query(total(rate(JUDGED, ON_TIME), OBJECTIVE), _NAME),
            ),
        ],
    ]


def _breakdowns() -> list[Line]:
    return [
        [
            graph(
                "Bad share by agent",
                "One line apart from the rest is a bad replica: take it out. All together is load, a deploy "
                "or a provider.",
                "percentunit",
                Query(
                    ratio(rate(BAD, ON_TIME), rate(JUDGED, ON_TIME), "instance, objective"),
                    "{{objective}} on {{instance}}",
                ),
            ),
            graph(
                "Failures by route and model",
                "Where failed requests are. If there are none while a budget burns, requests are slow "
                "instead: the Inference dashboard shows which part.",
                "reqps",
                Query(total(rate(REQUESTS, FAILED), "route, model"), "{{route}} {{model}}"),
                style="stacked",
            ),
        ]
    ]
