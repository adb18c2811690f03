"""The few kinds of panel that the dashboards use, so that all of them look and behave alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as ui
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat, QueryEditorMode

from inferslo.exporters.dashboards.queries import or_unnamed

DATASOURCE = ui.DataSourceRef("prometheus", "${datasource}")
NO_DATA = "No data"
UNKNOWN = "#6e7681"
"""Grey. Grafana would paint a missing value in the lowest threshold's colour, which is often green."""

Steps = Sequence[tuple[float | None, str]]
"""From which value each colour applies. The first has None."""


@dataclass(frozen=True, slots=True)
class Query:
    expression: str
    legend: str = "__auto"
    exemplars: bool = False


class State(NamedTuple):
    words: str
    colour: str
    holds: str
    """An expression that has series while this state holds."""


def rising(orange: float, red: float) -> Steps:
    return ((None, "green"), (orange, "orange"), (red, "red"))


def limit(value: float) -> Steps:
    return ((None, "transparent"), (value, "red"))


def target(query: Query, position: int = 0) -> prometheus.Dataquery:
    optional = (label for label in ("route", "model") if f"{{{{{label}}}}}" in query.legend)
    return (
        prometheus.Dataquery()
        .datasource(DATASOURCE)
        .ref_id(ascii_uppercase[position])
        .editor_mode(QueryEditorMode.CODE)
        .format(PromQueryFormat.TIME_SERIES)
        .expr(or_unnamed(query.expression, *optional))
        .legend_format(query.legend)
        .exemplar(query.exemplars)
    )


def thresholds(steps: Steps) -> dashboard.ThresholdsConfig:
    listed = [model.Threshold(value, colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(listed)


def missing(words: str) -> model.SpecialValueMap:
    result = model.ValueMappingResult(words, UNKNOWN)
    return model.SpecialValueMap(
        model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NULL_AND_NAN, result)
    )


def number(
    title: str, meaning: str, unit: str, query: Query, steps: Steps = ((None, "text"),), absent: str = NO_DATA
) -> stat.Panel:
    """A figure as it stands now. The last value of a range would go on showing after its agent had died."""
    named = query.legend != "__auto"
    return (
        stat.Panel()
        .title(title)
        .description(meaning)
        .datasource(DATASOURCE)
        .with_target(target(query).instant())
        .height(4)
        .unit(unit)
        .no_value(absent)
        .mappings([missing(absent)])
        .thresholds(thresholds(steps))
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .color_mode(ui.BigValueColorMode.VALUE)
        .graph_mode(ui.BigValueGraphMode.NONE)
        .text_mode(ui.BigValueTextMode.VALUE_AND_NAME if named else ui.BigValueTextMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]).values(False))
    )


def verdict(
    title: str, meaning: str, states: Sequence[State], absent: str = NO_DATA, per: str = ""
) -> stat.Panel:
    """The first of these states that holds, in words, with a tile for each value of the label `per`."""
    first = " or ".join(f"{n} * group by ({per}) ({state.holds})" for n, state in enumerate(states))
    words = {str(n): model.ValueMappingResult(s.words, s.colour, index=n) for n, s in enumerate(states)}
    query = Query(f"sort({first})", f"{{{{{per}}}}}") if per else Query(first)
    return (
        number(title, meaning, "none", query, ((None, UNKNOWN),), absent)
        .mappings([model.ValueMap(words), missing(absent)])
        .color_mode(ui.BigValueColorMode.BACKGROUND_SOLID)
    )


def graph(
    title: str,
    meaning: str,
    unit: str,
    *queries: Query,
    style: Literal["lines", "stacked", "events"] = "lines",
    lines_at: Steps = (),
    colours: Mapping[str, str] | None = None,
    dashed: str = "",
    calcs: Sequence[str] = ("last", "max"),
    absent: str = NO_DATA,
) -> timeseries.Panel:
    """`dashed` is a pattern for the legends of series that are limits. `events` suits `queries.events`."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(ui.LegendDisplayMode.TABLE)
    legend.placement(ui.LegendPlacement.BOTTOM).calcs(["sum"] if style == "events" else list(calcs))
    tooltip = common.VizTooltipOptions().mode(ui.TooltipDisplayMode.MULTI).sort(ui.SortOrder.DESCENDING)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(meaning)
        .datasource(DATASOURCE)
        .targets([target(query, position).range() for position, query in enumerate(queries)])
        .height(9)
        .unit(unit)
        .no_value(absent)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend)
        .tooltip(tooltip)
        .axis_soft_min(0)
        .span_nulls(False)
        .show_points(ui.VisibilityMode.AUTO)
        .fill_opacity({"lines": 0, "stacked": 35, "events": 80}[style])
    )
    if style != "lines":
        panel.stacking(common.StackingConfig().mode(ui.StackingMode.NORMAL).group("A"))
    if style == "events":
        # A step must hold two scrapes, and some scrape only once a minute.
        panel.draw_style(ui.GraphDrawStyle.BARS).interval("2m").axis_soft_max(1).decimals(0)
    if lines_at:
        line = common.GraphThresholdsStyleConfig().mode(ui.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(thresholds(lines_at)).thresholds_style(line).axis_soft_max(lines_at[-1][0] or 0)
    for name, colour in (colours or {}).items():
        fixed = model.FieldColor(model.FieldColorModeId.FIXED, colour)
        panel.override_by_name(name, [model.DynamicConfigValue("color", fixed)])
    if dashed:
        dashes = ui.LineStyle("dash", [10, 10])
        panel.override_by_regexp(dashed, [model.DynamicConfigValue("custom.lineStyle", dashes)])
    return panel


def annotation(name: str, colour: str, expression: str, title: str, tags: str) -> dashboard.AnnotationQuery:
    """A region for as long as each series of `expression` lasts."""
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color(colour)
        .expr(expression)
        .step("30s")
        .title_format(title)
        .text_format("{{slo_service}}")
        .tag_keys(tags)
    )
