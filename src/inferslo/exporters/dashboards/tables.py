"""Tables with a row for each set of labels, and a column for each query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal, cast

from grafana_foundation_sdk.builders import common
from grafana_foundation_sdk.builders import table as builder
from grafana_foundation_sdk.models import common as ui
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.table import Options

from inferslo.exporters.dashboards.panels import (
    DATASOURCE,
    NO_DATA,
    Query,
    Steps,
    missing,
    target,
    thresholds,
)

COLOURED = {"custom.cellOptions": {"type": "color-text"}}


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    """Empty for a query whose labels are all that matters."""
    expression: str
    unit: str = "short"
    decimals: int | None = None
    steps: Steps = ()
    absent: str = NO_DATA


def table(
    title: str,
    meaning: str,
    labels: Mapping[str, str],
    columns: Sequence[Column],
    order: tuple[str, Literal["ascending", "descending"]],
    absent: str = NO_DATA,
) -> builder.Panel:
    """`labels` gives the heading of each label. Every query must have all of them, or rows would not join."""
    # Grafana names a value after its query only when there are several.
    fields = [f"Value #{letter}" for letter in ascii_uppercase] if len(columns) > 1 else ["Value"]
    headings = {**labels, **{field: column.heading for field, column in zip(fields, columns, strict=False)}}
    arrangement = {
        "excludeByName": {"Time": True} | {field: True for field, words in headings.items() if not words},
        "indexByName": {field: position for position, field in enumerate(headings)},
        "renameByName": {field: words for field, words in headings.items() if words},
    }
    targets = [target(Query(column.expression), position) for position, column in enumerate(columns)]
    panel = (
        builder.Panel()
        .title(title)
        .description(meaning)
        .datasource(DATASOURCE)
        .targets([one.instant().format(PromQueryFormat.TABLE) for one in targets])
        .height(7)
        .unit("short")
        .no_value(absent)
        .show_header(True)
        .sort_by([common.TableSortByFieldState().display_name(order[0]).desc(order[1] == "descending")])
        .cell_height(ui.TableCellHeight.SM)
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=arrangement))
    )
    cast(Options, panel.build().options).footer = None  # The SDK's default, which the schema has dropped.
    for heading in labels.values():
        restyle(panel, heading, {"noValue": "-"})
    for column in (column for column in columns if column.heading):
        style = {"unit": column.unit, "decimals": column.decimals, "mappings": [missing(column.absent)]}
        restyle(panel, column.heading, style)
        if column.steps:
            restyle(panel, column.heading, {"thresholds": thresholds(column.steps).build(), **COLOURED})
    return panel


def restyle(panel: builder.Panel, heading: str, properties: Mapping[str, object]) -> None:
    given = [model.DynamicConfigValue(name, value) for name, value in properties.items() if value is not None]
    panel.override_by_name(heading, given)
