"""Spend budgets: how much is gone, where the period will end, and how fast it goes now."""

from inferslo.catalogue import spend as names
from inferslo.exporters import recorded
from inferslo.exporters.dashboards.budgets import named_groups
from inferslo.exporters.dashboards.frame import Line
from inferslo.exporters.dashboards.panels import Query, graph, limit, rising
from inferslo.exporters.dashboards.queries import SERVICE, most, series, total
from inferslo.exporters.dashboards.tables import Column, table
from inferslo.exporters.promql import select

_BUDGET = "slo_service, budget, unit"
_GROUP = f"{_BUDGET}, group"
_NONE = "No spend budget, or nothing that it can count"
_LEGEND = "{{budget}} {{group}}"


def lines() -> list[Line]:
    def summed(expression: str) -> str:
        return total(named_groups(expression), _GROUP)

    # The rules remember pods that have gone, and the agents are ahead of rules that were just loaded.
    agents = f'label_replace({summed(series(names.USED))}, "from", "agents", "", "")'
    used = most(f"{agents} or {summed(select(recorded.SPEND_USED, SERVICE))}", _GROUP)
    limits = f"on ({_BUDGET}) group_left () {most(series(names.LIMIT), _BUDGET)}"
    forecast = f"""({used} + {summed(series(names.EXPECTED, 'estimate="likely"'))})"""
    uncounted = summed(series(names.UNCOUNTED))
    hourly = f"""4 * {summed(series(names.RECENT, 'window="15m"'))}"""
    budgets = table(
        "Spend budgets",
        "For the present calendar period, in each budget's unit. The forecast repeats the last week. "
        "Requests that have no price or token count are not in the amount spent.",
        {"slo_service": "Service", "budget": "Budget", "group": "Group", "unit": "Unit"},
        [
            Column("Spent", used, decimals=2),
            Column("Limit", f"0 * {uncounted} + {limits}", decimals=2),
            Column("Share spent", f"{used} / {limits}", "percentunit", 0, rising(0.8, 1)),
            Column("Forecast", forecast, decimals=2),
            Column("Forecast share", f"{forecast} / {limits}", "percentunit", 0, rising(0.9, 1)),
            Column("Uncounted requests", uncounted, decimals=0, steps=((None, "text"), (1, "orange"))),
        ],
        order=("Share spent", "descending"),
        absent=_NONE,
    )
    return [
        [budgets],
        [
            graph(
                "Share of the limit spent",
                "It starts from zero in each period. A bend upwards is where the spending changed.",
                "percentunit",
                Query(f"{used} / {limits}", _LEGEND),
                lines_at=limit(1),
                absent=_NONE,
            ),
            graph(
                "Share of the limit spent an hour",
                "At the pace of the last 15 minutes, without hardware. An even pace is 4.2% for a day, "
                "0.6% for a week and 0.14% for a month.",
                "percentunit",
                Query(f"{hourly} / {limits}", _LEGEND),
                absent=_NONE,
            ),
        ],
    ]
