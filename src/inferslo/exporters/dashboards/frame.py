"""What every dashboard has around its panels: variables, links, annotations and the grid."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from inferslo.catalogue.self_health import INFO
from inferslo.exporters.dashboards import advice, alerts
from inferslo.exporters.dashboards.panels import DATASOURCE
from inferslo.exporters.dashboards.queries import JOB, SERVICE
from inferslo.exporters.promql import select

_TAG = "inferslo"
_COLUMNS = 24
_SCHEMA_VERSION = 39  # Grafana upgrades an older dashboard as it loads it, but never a newer one.

Line = Sequence[Builder[model.Panel]]
"""Panels that stand side by side and share the width equally."""


@dataclass(frozen=True, slots=True)
class Board:
    name: str
    """Its file's name and the end of its uid, which users' links depend on."""
    title: str
    description: str
    top: Sequence[Line]
    sections: Mapping[str, Sequence[Line]]
    since: str = "now-3h"


def as_json(board: Board) -> str:
    built = (
        dashboard.Dashboard(f"inferslo: {board.title}")
        .uid(f"inferslo-{board.name}")
        .description(board.description)
        .tags([_TAG])
        .readonly()
        .time(board.since, "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .variables(list(_variables()))
        .annotations([*alerts.annotations(), advice.annotations()])
        .links(_links())
        .build()
    )
    built.schema_version, built.panels = _SCHEMA_VERSION, list(_laid_out(board))
    document: dict[str, Any] = json.loads(json.dumps(built, cls=JSONEncoder))
    for variable in document["templating"]["list"]:
        for key in ("auto", "auto_min", "auto_count"):  # The SDK gives every variable an interval's keys.
            variable.pop(key, None)
    return json.dumps(document | {"id": None}, indent=2, sort_keys=True) + "\n"


def _variables() -> Iterator[Builder[model.VariableModel]]:
    yield dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    for name, label, matchers in (
        ("job", "job", ()),
        ("service", "slo_service", (JOB,)),
        ("instance", "instance", (JOB, SERVICE)),
    ):
        yield (
            dashboard.QueryVariable(name)
            .label(name.title())
            .datasource(DATASOURCE)
            .query(f"label_values({select(INFO.name, *matchers) if matchers else INFO.name}, {label})")
            .multi(True)
            .include_all(True)
            .all_value(".+")
            .current(model.VariableOption(True, ["All"], ["$__all"]))
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(model.VariableSort.ALPHABETICAL_ASC)
        )


def _links() -> list[Builder[model.DashboardLink]]:
    others = dashboard.DashboardLink("inferslo").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    runbooks = dashboard.DashboardLink("Runbooks").type(model.DashboardLinkType.LINK).icon("doc")
    return [link.include_vars(True).keep_time(True) for link in (others, runbooks.url(alerts.RUNBOOKS_URL))]


def _laid_out(board: Board) -> Iterator[model.Panel | model.RowPanel]:
    ids, y = count(1), 0
    for title, lines in {"": board.top, **board.sections}.items():
        if title:
            yield dashboard.Row(title).id(next(ids)).grid_pos(model.GridPos(1, _COLUMNS, 0, y)).build()
            y += 1
        for line in lines:
            panels, width = [builder.build() for builder in line], _COLUMNS // len(line)
            height = max(panel.grid_pos.h for panel in panels if panel.grid_pos)
            for position, panel in enumerate(panels):
                panel.id_val = panel.id_val or next(ids)
                panel.grid_pos = model.GridPos(height, width, position * width, y)
                yield panel
            y += height
