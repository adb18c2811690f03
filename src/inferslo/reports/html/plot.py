"""Where things go in a chart.

Only the lines are drawn in a stretched box. The rest is placed in percentages, so that text keeps its size
at any width without a script.
"""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from inferslo.reports.content.chart import Chart, Line, Mark

BOX = 1000

_MIN_BAND_WIDTH = 0.005
_MAX_TOOLTIPS = 120
_LABEL_HEIGHT = 0.1


class Stroke(NamedTuple):
    path: str
    area: str
    dots: str
    """The points that have no neighbour to be joined to."""


class Strip(NamedTuple):
    x: str
    width: str
    label: str = ""


def across(chart: Chart, x: float) -> str:
    return _percent(chart.x.place(x))


def down(chart: Chart, y: float) -> str:
    return _percent(1 - chart.y.place(y))


def stroke(chart: Chart, line: Line) -> Stroke:
    floor = round((1 - chart.y.place(0)) * BOX)
    path = area = dots = ""
    for known, run in groupby(line.points, lambda point: _known(point[1])):
        if not known:
            continue
        points = [(round(chart.x.place(x) * BOX), round((1 - chart.y.place(y or 0)) * BOX)) for x, y in run]
        joined = " ".join(f"{x},{y}" for x, y in points)
        if len(set(points)) == 1:
            dots += f"M{joined}h.01"
        else:
            path += f"M{joined}"
            area += f"M{points[0][0]},{floor} {joined} {points[-1][0]},{floor}z"
    return Stroke(path, area, dots)


def is_empty(chart: Chart) -> bool:
    return not any(_known(y) for line in chart.lines for _, y in line.points)


def bands(chart: Chart) -> list[Strip]:
    """Return the incidents, merged where they overlap and wide enough to be seen."""
    merged: list[list[float]] = []
    for start, end in sorted(chart.incidents):
        if end < chart.x.low or start > chart.x.high:
            continue
        left = min(chart.x.place(start), 1 - _MIN_BAND_WIDTH)
        right = max(chart.x.place(end), left + _MIN_BAND_WIDTH)
        if merged and left <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], right)
        else:
            merged.append([left, right])
    return [Strip(_percent(left), _percent(right - left)) for left, right in merged]


def labelled_limits(chart: Chart) -> Iterator[Mark]:
    """Yield the limits, without the label of one that would print over its neighbour's."""
    last = -math.inf
    for limit in sorted(chart.limits, key=lambda limit: limit.at):
        if chart.y.place(limit.at) - last < _LABEL_HEIGHT:
            yield Mark("", limit.at)
        else:
            last = chart.y.place(limit.at)
            yield limit


def tooltips(chart: Chart) -> Iterator[Strip]:
    """Yield vertical strips whose tooltips give the values.

    Of several points in a strip, the highest shows.
    """
    values: dict[float, list[tuple[str, float]]] = {}
    for line in chart.lines:
        for x, y in line.points:
            if y is not None and _known(y):
                values.setdefault(x, []).append((line.name, y))
    crowds = groupby(sorted(values), lambda x: int(chart.x.place(x) * _MAX_TOOLTIPS))
    chosen = [max(crowd, key=lambda x: values[x][0][1]) for _, crowd in crowds]
    edges = [0, *((chart.x.place(a) + chart.x.place(b)) / 2 for a, b in pairwise(chosen)), 1]
    for x, (left, right) in zip(chosen, pairwise(edges), strict=False):
        figures = ", ".join(f"{name} {chart.y.spell(y)}" for name, y in values[x])
        yield Strip(_percent(left), _percent(right - left), f"{chart.x.spell(x)}: {figures}")


def _known(y: float | None) -> bool:
    return y is not None and math.isfinite(y)


def _percent(share: float) -> str:
    return f"{round(share * 100, 2):g}%"
